/* The users of an image sandbox. */
#pragma once

#include "common/process/account.h"

/*
 * Adds a user, with a group of the same name, unless it exists. Makes its home if that is missing.
 */
MUST_USE bool users_create(const char *name, struct error *err);

/*
 * Like account_find, but the account always has its variables, and is root's if there is only one
 * id.
 */
MUST_USE bool users_find(const char *name, struct account *account, struct error *err);
