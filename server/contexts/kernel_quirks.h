/*
 * What the server must know about a language in order to drive a third-party kernel for it, which
 * means a Jupyter kernel from a third party, such as ipykernel or IRkernel. Our own kernels need
 * none of it.
 *
 * Jupyter has no message that sets environment variables. So a third-party kernel gets a cell's
 * variables from silent code in its own language, which runs before the cell; more silent code
 * restores the old values afterwards.
 */
#pragma once

#include "support/buffer.h"

#include <jansson.h>

struct kernel_quirks {
    const char *language; /* the `language` of a kernelspec, in lower case */

    /*
     * Appends code that saves the variables' old values and sets the new ones. Names and values go
     * into the code as escaped literals, so they cannot inject anything.
     */
    void (*write_set_variables)(struct buffer *code, json_t *variables);

    /* Code that restores the values that the latest setting saved. */
    const char *restore_variables_code;

    /* The answer to a prompt that the kernel takes as end of file, or NULL if there is none. */
    const char *end_of_input;

    /* The `ename` of an error whose `evalue` does not say what went wrong, or NULL. */
    const char *vague_error_name;

    /* True if the kernel rejects CRLF in a cell, even though a script file may have it. */
    bool rejects_crlf;
};

/* Returns the static table row for a language, or NULL if there is none. */
const struct kernel_quirks *kernel_quirks_find(const char *language);
