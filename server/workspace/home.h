/*
 * Sets up the home directory and the PATH that kernels, commands and file calls share, so that a
 * file or program that one of them creates is found by the others. The server calls this module
 * when it starts.
 */
#pragma once

#include "common/process/account.h"

/* The home directory in E2B's own sandboxes, which many programs written for E2B hard-code. */
#define SANDBOX_HOME "/home/user"

/*
 * Returns NULL if the calling thread can create files in SANDBOX_HOME. Otherwise returns a message
 * that tells the user how to create that directory. The caller frees the message.
 */
char *home_advice(void);

/*
 * Returns the environment variables, as NAME=value, for kernels and commands that run as `account`.
 * HOME is `home`, and PATH starts with the directory of the executable `python`. Further variables
 * keep the settings and caches of common tools in the account's real home. A zeroed account stands
 * for the server's own. The caller frees the list.
 */
struct list home_variables(const char *home, const char *python, const struct account *account);
