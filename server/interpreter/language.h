/* From the name that a request gives to the kernel that serves it: our own, or a kernelspec. */
#pragma once

#include "server/interpreter/dialect.h"
#include "server/supervisor/kernel.h"

#define DEFAULT_LANGUAGE "python"

/* How Python contexts are set up. Borrows its text. */
struct python_settings {
    const char *path; /* of the interpreter; absolute */
    int max_data_mb;
};

/* Owns its name and its spec. A zeroed one is safe to free. */
struct language {
    char *name;
    struct kernelspec spec;
    struct kernel_options options;
    const struct dialect *dialect; /* may be NULL */
};

/* Trimmed, in lower case, with aliases resolved; NULL or blank is the default. The caller frees it.
 */
char *language_canonical_name(const char *given);

/* An unknown name is ERROR_INVALID. */
MUST_USE bool language_find(const char *name, const struct python_settings *python,
                            struct language *language, struct error *err);

void language_free(struct language *language);
