/*
 * A template's skeleton: the files that each of its sandboxes starts with, much as /etc/skel is for
 * a new user. They are a Python venv, and the template's `files` for the home directory.
 * mounts.c builds one skeleton for each template when the gateway starts. The files
 * lie in the gateway's private directory (isolation/host.h), and are removed with that directory.
 */
#pragma once

#include "gateway/isolation/host.h"
#include "gateway/isolation/paths.h"
#include "gateway/templates/template.h"

/* The home directory, as a path inside a sandbox. */
#define SANDBOX_HOME_PATH "/home/user"

/* The uid and the gid of the user, as seen inside a sandbox. */
#define SANDBOX_USER_ID "1000"

/* Where a skeleton's files are on the host, and which other paths its venv depends on. */
struct skeleton {
    char *root_directory; /* each sandbox copies this tree over its own root */

    /* Real paths on the host, which sandboxes must see for the template's Python to work. */
    struct list python_prefixes; /* sys.prefix, and then sys.base_prefix */
    struct list python_paths;    /* the interpreter and its packages, which may lie elsewhere */

    struct list missing_modules; /* the template's preloads that are not installed */
};

/*
 * Writes the template's skeleton, and describes it in the zeroed *skeleton. Blocks while it runs
 * the template's Python and other programs. Fails if that Python is too old or lacks IPython. The
 * caller calls skeleton_free, even after a failure.
 */
MUST_USE bool skeleton_build(const struct host *host, const struct sandbox_template *template,
                             struct skeleton *skeleton, struct error *err);

/*
 * Copies the contents of a template's `files` to the directory `target`, for all to read. Blocks.
 */
MUST_USE bool skeleton_copy_files(const char *files, const char *target, struct error *err);

/* Frees the struct's strings. The files stay on disk, for sandboxes to use. */
void skeleton_free(struct skeleton *skeleton);
