#include "server/process/account.h"

#include "support/memory.h"

#include <grp.h>
#include <pwd.h>

static const struct passwd *look_up(const char *name)
{
    char *end;
    unsigned long number = strtoul(name, &end, 10);
    const struct passwd *entry = getpwnam(name);
    return entry == NULL && end != name && *end == '\0' && number == (uid_t)number
               ? getpwuid((uid_t)number)
               : entry;
}

bool account_find(const char *name, struct account *account, struct error *err)
{
    const struct passwd *entry = look_up(name);
    if (entry == NULL)
        return error_set(err, ERROR_INVALID, "there is no user %s", name);
    *account = (struct account){0};
    if (entry->pw_uid == geteuid())
        return true;
    if (geteuid() != 0)
        return error_set(err, ERROR_INVALID, "only root can run kernels as %s", name);

    account->uid = entry->pw_uid;
    account->gid = entry->pw_gid;
    list_add(&account->variables, text_format("HOME=%s", entry->pw_dir));
    list_add(&account->variables, text_format("USER=%s", entry->pw_name));
    list_add(&account->variables, text_format("LOGNAME=%s", entry->pw_name));
    getgrouplist(entry->pw_name, entry->pw_gid, NULL, &account->group_count);
    account->groups = memory_check(calloc((size_t)account->group_count, sizeof(gid_t)));
    return getgrouplist(entry->pw_name, entry->pw_gid, account->groups, &account->group_count) >=
               0 ||
           error_set(err, ERROR_SYSTEM, "cannot list the groups of %s", name);
}

void account_free(struct account *account)
{
    free(account->groups);
    list_free(&account->variables);
}
