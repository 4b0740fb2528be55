/* The bodies of the control plane's requests. */
#pragma once

#include "gateway/sandboxes/sandbox.h"

/* Of a create. The caller frees the order, also on failure. */
MUST_USE bool order_read(struct span body, const struct blueprints *blueprints, struct order *order,
                         struct error *err);

/* Of a connect, or of a change of the timeout, which must give one. */
MUST_USE bool order_read_timeout(struct span body, bool is_required, long *seconds,
                                 struct error *err);
