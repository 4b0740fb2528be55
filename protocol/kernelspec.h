/*
 * Reads and writes kernelspecs. A kernelspec is a directory with a kernel.json file, which tells a
 * Jupyter client how to start a kernel. The supervisor starts every kernel from a struct
 * kernelspec; for cellrun's own kernels, the struct is filled in by code instead of from a file.
 */
#pragma once

#include "support/error.h"
#include "support/list.h"

/* The struct owns everything that it points to. A zeroed struct is safe to free. */
struct kernelspec {
    char *directory;           /* where kernel.json is; replaces {resource_dir} in the command */
    char *prefix;              /* replaces {prefix} in the command; NULL leaves it as it is */
    char *language;            /* in lower case; may be empty */
    struct list argv;          /* the command, with its placeholders not yet replaced */
    struct list variables;     /* NAME=value, with $NAME expanded from this process's environment */
    bool interrupt_by_message; /* interrupt_mode is "message" rather than "signal" */
};

/*
 * Reads DIRECTORY/kernel.json into *spec, which the caller frees with kernelspec_free. Any failure
 * is ERROR_INVALID, and leaves *spec zeroed.
 */
MUST_USE bool kernelspec_load(const char *directory, struct kernelspec *spec, struct error *err);

/*
 * Writes DIRECTORY/kernel.json, with `display_name` and the spec's command, language and interrupt
 * mode. The spec's variables are not written. Creates the directory and its parents if necessary.
 */
MUST_USE bool kernelspec_save(const struct kernelspec *spec, const char *display_name,
                              const char *directory, struct error *err);

/* Returns the command, with its placeholders replaced. The caller frees it. */
struct list kernelspec_command(const struct kernelspec *spec, const char *connection_file);

/* Frees the spec's contents, and leaves the struct zeroed. */
void kernelspec_free(struct kernelspec *spec);
