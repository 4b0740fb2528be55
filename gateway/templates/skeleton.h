/* The files that every sandbox of one blueprint starts with. They are made once, at start-up. */
#pragma once

#include "gateway/isolation/host.h"
#include "gateway/templates/template.h"

/* Inside a sandbox. */
#define INSIDE_HOME "/home/user"
#define INSIDE_VENV "/opt/sandbox/venv"
#define INSIDE_ID "1000" /* of its user and its group */

/* A zeroed one is safe to free. */
struct seed {
    char *tree;     /* to be copied over the sandbox's root */
    char *settings; /* holds those of seed_settings */

    /* Of the blueprint's Python, all without links. */
    struct list prefixes; /* the environment's first */
    struct list needed;   /* the interpreter and its packages, which may lie elsewhere */
};

/* The files of /etc that a sandbox has its own of: a name and a text each. Ends with NULLs. */
extern const char *const seed_settings[][2];

/* Runs programs and waits for them. */
MUST_USE bool seed_make(const struct premises *premises, const struct blueprint *blueprint,
                        struct seed *seed, struct error *err);

void seed_free(struct seed *seed);
