/* The one home and the one PATH that cells, commands and files share. */
#pragma once

#include "common/process/account.h"

/* Where E2B's sandboxes have it, and so where many programs look for it. */
#define SANDBOX_HOME "/home/user"

/* NULL if this thread can work in SANDBOX_HOME; else how to make it, for the caller to free. */
char *home_advice(void);

/* For kernels and commands that run as `account`, which may be a zeroed one. */
struct list home_variables(const char *home, const char *python, const struct account *account);

/* Makes a login shell, whose profile overwrites PATH, put that of `variables` back in front. */
void home_keep_path(struct list *variables);
