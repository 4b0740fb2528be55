/* Prepares the environment of a bash login shell. */
#pragma once

#include "support/list.h"

/*
 * Adds variables that make a bash login shell put the PATH of `variables` back in front of its own.
 * A login shell needs this because its profile overwrites PATH.
 */
void login_shell_keep_path(struct list *variables);
