/* The execute_requests that we send. Each function sends one, as kernel_request does. */
#pragma once

#include "server/contexts/language.h"

/* Borrowed for the call. Only our own kernels take `variables` and `input` this way. */
struct execution {
    struct span code;
    json_t *variables; /* may be NULL */
    struct span input;
    bool may_ask;
};

void execution_run(struct kernel *kernel, struct execution execution);

/* Silently, and until they are restored. A stock kernel's language must have a dialect. */
void execution_set_variables(struct kernel *kernel, const struct language *language,
                             json_t *variables);

/* For a stock kernel. Undoes the latest setting. */
void execution_restore_variables(struct kernel *kernel, const struct language *language);
