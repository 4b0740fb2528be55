#include "common/process/account.h"

#include "support/memory.h"
#include "support/system.h"

#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <sys/syscall.h>

static const struct passwd *look_up(const char *name)
{
    char *end;
    unsigned long number = strtoul(name, &end, 10);
    const struct passwd *entry = getpwnam(name);
    bool is_uid = end != name && *end == '\0' && number == (uid_t)number;
    return entry == NULL && is_uid ? getpwuid((uid_t)number) : entry;
}

bool account_find(const char *name, struct account *account, struct error *err)
{
    const struct passwd *entry = look_up(name);
    if (entry == NULL)
        return error_set(err, ERROR_INVALID, "there is no user %s", name);
    if (entry->pw_uid != geteuid() && geteuid() != 0)
        return error_set(err, ERROR_INVALID, "only root can act as %s", name);
    *account = (struct account){
        .name = text_copy(entry->pw_name),
        .home = text_copy(entry->pw_dir),
        .uid = entry->pw_uid,
        .gid = entry->pw_gid,
    };
    if (entry->pw_uid == geteuid())
        return true;

    list_add(&account->variables, text_format("HOME=%s", entry->pw_dir));
    list_add(&account->variables, text_format("USER=%s", entry->pw_name));
    list_add(&account->variables, text_format("LOGNAME=%s", entry->pw_name));
    getgrouplist(entry->pw_name, entry->pw_gid, NULL, &account->group_count);
    account->groups = memory_check(calloc((size_t)account->group_count, sizeof(gid_t)));
    if (getgrouplist(entry->pw_name, entry->pw_gid, account->groups, &account->group_count) < 0)
        return error_set(err, ERROR_SYSTEM, "cannot list the groups of %s", name);
    return true;
}

bool account_has_one_id(void)
{
    AUTO(buffer_free) struct buffer policy = {0};
    return system_read_file("/proc/self/setgroups", SMALL_FILE_SIZE, &policy) &&
           text_starts_with(buffer_text(&policy), "deny");
}

void account_adapt_to_one_id(struct account *account)
{
    if (!account_has_one_id())
        return;
    free(account->groups);
    account->groups = NULL;
    account->uid = 0;
    account->gid = 0;
}

/* Uses raw system calls, because glibc's wrappers would change every thread of the process. */
static bool set_ids(const struct account *account, bool is_permanent)
{
    long gid = is_permanent ? (long)account->gid : -1;
    long uid = is_permanent ? (long)account->uid : -1;
    if (syscall(SYS_setgroups, account->group_count, account->groups) < 0)
        return false;
    if (syscall(SYS_setresgid, gid, account->gid, gid) < 0)
        return false;
    return syscall(SYS_setresuid, uid, account->uid, uid) == 0;
}

bool account_drop_privileges(const struct account *account)
{
    return set_ids(account, true);
}

bool account_switch_thread(const struct account *account, struct error *err)
{
    if (!set_ids(account, false))
        return error_errno(err, "cannot act as %s", account->name);
    return true;
}

/* Only root switches accounts, and root does not need its supplementary groups back. */
void account_restore_thread(void)
{
    syscall(SYS_setresuid, -1, getuid(), -1);
    syscall(SYS_setresgid, -1, getgid(), -1);
    syscall(SYS_setgroups, 0, NULL);
}

void account_use_only_files(void)
{
    static const char *const databases[] = {"passwd", "group", "initgroups"};
    for (size_t i = 0; i < COUNT_OF(databases); i++)
        __nss_configure_lookup(databases[i], "files");
}

void account_free(struct account *account)
{
    free(account->name);
    free(account->home);
    free(account->groups);
    list_free(&account->variables);
}
