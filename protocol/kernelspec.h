/* A kernelspec: the kernel.json file that says how to start a kernel. */
#pragma once

#include "support/error.h"
#include "support/list.h"

/* Owns all that it points to. A zeroed one is safe to free. */
struct kernelspec {
    char *directory;
    char *language; /* in lower case; may be empty */
    struct list argv;
    struct list variables; /* NAME=value, with references to our own variables expanded */
    bool interrupt_by_message;
};

MUST_USE bool kernelspec_load(const char *directory, struct kernelspec *spec, struct error *err);

/* Writes its command, language and interrupt mode to `directory`, which is made if need be. */
MUST_USE bool kernelspec_save(const struct kernelspec *spec, const char *display_name,
                              const char *directory, struct error *err);

/* The command with its placeholders filled in. The caller frees the list. */
struct list kernelspec_command(const struct kernelspec *spec, const char *connection_file);

void kernelspec_free(struct kernelspec *spec);
