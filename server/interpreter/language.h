/* From the name that a request gives to the kernel that serves it: our own, or a kernelspec. */
#pragma once

#include "server/interpreter/dialect.h"
#include "server/pool/pool.h"

#define DEFAULT_LANGUAGE "python"

/* Owns its name and its spec. A zeroed one is safe to free. */
struct language {
    char *name;
    struct pool *pool; /* borrowed; where its kernels come from, or NULL if from `spec` */
    struct kernelspec spec;
    struct kernel_options options;
    const struct dialect *dialect; /* may be NULL */
};

/* Trimmed, in lower case, with aliases resolved; NULL or blank is the default. The caller frees it.
 */
char *language_canonical_name(const char *given);

/* What the choice depends on. Borrows both. */
struct installation {
    struct pool *pool;
    const char *python; /* whose environment may hold kernelspecs */
};

/* An unknown name is ERROR_INVALID. */
MUST_USE bool language_find(const char *name, struct installation installation,
                            struct language *language, struct error *err);

/* Gives a kernel, whose `ready` or `died` follows. `again` says that the last one failed to start.
 */
MUST_USE bool language_start_kernel(const struct language *language,
                                    const struct supervisor *supervisor, const char *cwd,
                                    bool again, const struct kernel_observer *observer, void *arg,
                                    struct kernel **kernel, struct error *err);

void language_free(struct language *language);
