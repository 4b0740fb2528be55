/* Whom a request acts as, and what its paths mean. */
#pragma once

#include "server/workspace/internal.h"

/* A zeroed one is safe to free. It points into itself, so it must stay in place. */
struct visitor {
    const struct account *account; /* runs its commands and owns its new files */
    const struct account *rights;  /* for its chores */
    const char *home;
    struct account named; /* zeroed unless another user was named, and is honoured */
};

/* By the request's `username` parameter, or else its Authorization: Basic. */
MUST_USE bool visitor_identify(const struct workspace *workspace, struct evhttp_request *request,
                               struct visitor *visitor, struct error *err);

void visitor_free(struct visitor *visitor);
