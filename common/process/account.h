/* A user whom children run as. */
#pragma once

#include "support/error.h"
#include "support/list.h"

#include <sys/types.h>

/* A zeroed one is safe to free, and stands for the server's own. */
struct account {
    char *name;
    char *home;
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
    struct list variables; /* HOME, USER and LOGNAME */
};

static inline bool account_is_other(const struct account *account)
{
    return account != NULL && account->groups != NULL;
}

/* By name or number. Only root can have another user's. */
MUST_USE bool account_find(const char *name, struct account *account, struct error *err);

/* Until account_restore_thread, this thread alone has the rights of that account and no more. */
MUST_USE bool account_switch_thread(const struct account *account, struct error *err);
void account_restore_thread(void);

/* For good, and for this thread alone. On failure, errno says why. */
MUST_USE bool account_drop_privileges(const struct account *account);

void account_free(struct account *account);
