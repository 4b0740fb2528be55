/*
 * Stock kernels' quirks, and how to give one a cell's variables: by silent code before the cell and
 * after it, in the kernel's language. Names and values go in as escaped literals. Our own kernels
 * need none of this; they take variables as data.
 */
#pragma once

#include "support/buffer.h"

#include <jansson.h>

struct dialect {
    const char *language; /* as kernelspecs name it, in lower case */
    void (*set_variables)(struct buffer *code, json_t *variables);
    const char *restore_variables;
    const char *end_of_input; /* the answer to a prompt that says so; or NULL */
    const char *vague_error;  /* the name of one whose value does not say what is wrong; or NULL */
    bool refuses_crlf;        /* in a cell, though a script file may have it */
};

/* NULL for a language without a row. */
const struct dialect *dialect_find(const char *language);
