/*
 * Maps the language that a client names to the kernel that serves it, and starts that kernel.
 *
 * The six languages of E2B's SDKs are built in. Python, JavaScript, TypeScript and Bash run on
 * cellrun's own kernels. R and Java run on third-party kernels, which means third parties' kernels
 * that are found through Jupyter kernelspecs. Any other name is looked up as the name of a
 * kernelspec.
 */
#pragma once

#include "server/contexts/kernel_quirks.h"
#include "server/pool/pool.h"

#define DEFAULT_LANGUAGE "python"

/* How to start and drive a language's kernel. Owns `name` and `spec`. */
struct language {
    char *name;
    struct pool *pool; /* borrowed; kernels come from here, or are spawned from `spec` if NULL */
    struct kernelspec spec;
    struct kernel_options options;
    const struct kernel_quirks *quirks; /* NULL for our own kernels, and for unknown languages */
};

/* Where this machine's kernels and interpreters are found. Everything is borrowed. */
struct installation {
    struct pool *pool;  /* supplies Python kernels; if NULL, each one starts cold */
    const char *python; /* the interpreter's path; its environment is searched for kernelspecs */
    const char *node;   /* if NULL, the link `node` beside the executable, or else PATH's node */
};

/*
 * Returns a language's name trimmed, in lower case, and with an alias such as "js" resolved. NULL
 * or a blank name gives DEFAULT_LANGUAGE. The caller frees the result.
 */
char *language_canonical_name(const char *given);

/*
 * Returns the names of the built-in languages, installed or not, followed by those of the other
 * kernelspecs. The caller frees the list.
 */
struct list language_names(struct installation installation);

/* Returns a static sentence on how to install a built-in language, or NULL for any other name. */
const char *language_install_hint(const char *name);

/*
 * Fills in *language for a canonical name. Fails with ERROR_INVALID if the language is unknown or
 * not installed. The caller frees *language even on failure.
 */
MUST_USE bool language_find(const char *name, struct installation installation,
                            struct language *language, struct error *err);

/*
 * Returns the name of our kernel's program, or of the third-party kernel's kernelspec. This also
 * works after language_find has failed. The text lasts as long as the language.
 */
const char *language_kernel_name(const struct language *language);

/*
 * Returns true if the `evalue` in the content of an error message does not say what went wrong, so
 * that a line of the traceback should take its place. This happens only with third-party kernels.
 */
bool language_error_is_vague(const struct language *language, struct span content);

/*
 * Starts a kernel in `cwd`. On success, the observer's `ready` or `died` follows. With `cold`, a
 * Python kernel is a new process, rather than a spare or a child of the fork server. The caller
 * frees *kernel, which may have been set even on failure.
 */
MUST_USE bool language_start_kernel(const struct language *language,
                                    const struct supervisor *supervisor, const char *cwd, bool cold,
                                    const struct kernel_observer *observer, void *arg,
                                    struct kernel **kernel, struct error *err);

/* Frees the contents of *language and zeroes it. A zeroed language is safe to free. */
void language_free(struct language *language);
