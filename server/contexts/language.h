/* From the name that a request gives to the kernel that serves it: our own, or a kernelspec. */
#pragma once

#include "server/contexts/kernel_quirks.h"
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

/*
 * Trimmed, in lower case, with aliases resolved;
 * NULL or blank is the default. The caller frees it.
 */
char *language_canonical_name(const char *given);

/* What the choice depends on. Borrows all. */
struct installation {
    struct pool *pool;
    const char *python; /* whose environment may hold kernelspecs */
    const char *node;   /* NULL for the link `node` beside the executable, or else PATH's */
};

/* The SDKs' six, and then the other kernelspecs. The caller frees the list. */
struct list language_names(struct installation installation);

/* How to install one of the six; NULL for another name. */
const char *language_fix(const char *name);

/* One that is unknown or not installed is ERROR_INVALID. The caller frees *language either way. */
MUST_USE bool language_find(const char *name, struct installation installation,
                            struct language *language, struct error *err);

/* Our program's name, or the kernelspec's. For one that was not found too. */
const char *language_kernel_name(const struct language *language);

/* Whether the value in the content of that error message fails to say what is wrong. */
bool language_finds_vague(const struct language *language, struct span error);

/*
 * Gives a kernel, whose `ready` or `died` follows.
 * `again` says that the last one failed to start.
 */
MUST_USE bool language_start_kernel(const struct language *language,
                                    const struct supervisor *supervisor, const char *cwd,
                                    bool again, const struct kernel_observer *observer, void *arg,
                                    struct kernel **kernel, struct error *err);

void language_free(struct language *language);
