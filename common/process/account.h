/* Unix accounts: looks one up, and lets a child process or a thread act as it. */
#pragma once

#include "support/error.h"
#include "support/list.h"

#include <sys/types.h>

/* A zeroed account stands for this process's own, and is safe to free. */
struct account {
    char *name;
    char *home;
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
    struct list variables; /* HOME, USER and LOGNAME */
};

/* Returns true if acting as `account` means changing user. Accepts NULL. */
static inline bool account_is_other(const struct account *account)
{
    return account != NULL && account->groups != NULL;
}

/*
 * Looks up a user by name or uid. Fails if the user is not the caller, unless the caller is root.
 * The caller frees *account with account_free.
 */
MUST_USE bool account_find(const char *name, struct account *account, struct error *err);

/*
 * Gives the calling thread the account's rights and no others, until account_restore_thread. Other
 * threads are not affected.
 */
MUST_USE bool account_switch_thread(const struct account *account, struct error *err);
void account_restore_thread(void);

/* Like account_switch_thread, but irreversible: for a child before exec. Sets errno on failure. */
MUST_USE bool account_drop_privileges(const struct account *account);

/*
 * Returns true in a user namespace that has no id but root's, so that no process can change user.
 */
bool account_has_one_id(void);

/* Where there is only one id, gives the account root's ids. It keeps its name and its home. */
void account_adapt_to_one_id(struct account *account);

/*
 * Makes this process look up users and groups only in /etc/passwd and /etc/group. In an image, the
 * other modules that nsswitch.conf names would be for another libc than ours.
 */
void account_use_only_files(void);

void account_free(struct account *account);
