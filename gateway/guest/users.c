#include "gateway/guest/users.h"

#include "gateway/guest/copy.h"
#include "gateway/guest/system_files.h"
#include "gateway/storage/id_map.h"
#include "support/memory.h"
#include "support/system.h"

#include <grp.h>
#include <pwd.h>

bool users_find(const char *name, struct account *account, struct error *err)
{
    if (!account_find(name, account, err))
        return false;
    list_free(&account->variables);
    list_add(&account->variables, text_format("HOME=%s", account->home));
    list_add(&account->variables, text_format("USER=%s", account->name));
    list_add(&account->variables, text_format("LOGNAME=%s", account->name));
    account_adapt_to_one_id(account);
    return true;
}

static bool is_number(const char *text)
{
    return text[strspn(text, "0123456789")] == '\0';
}

/* A name that is a number asks for that id, as in a Dockerfile's USER. */
static unsigned choose_id(const char *name)
{
    if (is_number(name) || strcmp(name, "root") == 0)
        return (unsigned)strtoul(name, NULL, 10);
    unsigned id = ID_MAP_USER_ID;
    while (getpwuid(id) != NULL || getgrgid(id) != NULL)
        id++;
    return id;
}

static bool add_user(const char *given, struct error *err)
{
    unsigned id = choose_id(given);
    if (id >= ID_MAP_SIZE)
        return error_set(err, ERROR_INVALID, "a user's id must be under %d", ID_MAP_SIZE);
    AUTO(freep) char *name = text_format("%s%s", is_number(given) ? "user" : "", given);
    const struct group *group = getgrnam(name);
    unsigned group_id = group != NULL ? group->gr_gid : id;
    bool has_shadow = access("/etc/shadow", F_OK) == 0;

    AUTO(freep) char *group_line = text_format("%s:x:%u:", name, id);
    AUTO(freep) char *shadow_line = text_format("%s:*:::::::", name);
    AUTO(freep)
    char *line = text_format("%s:%s:%u:%u::%s%s:/bin/bash", name, has_shadow ? "x" : "*", id,
                             group_id, id == 0 ? "/" : "/home/", name);
    if (getgrgid(group_id) == NULL && !system_files_add_line("/etc/group", group_line, err))
        return false;
    if (has_shadow && !system_files_add_line("/etc/shadow", shadow_line, err))
        return false;
    return system_files_add_line("/etc/passwd", line, err);
}

static bool make_home(const struct account *account, struct error *err)
{
    const struct copy_spec spec = {.uid = account->uid, .gid = account->gid};
    if (access(account->home, F_OK) == 0)
        return true;
    if (!copy_make_directory(account->home, spec, err))
        return false;
    return !system_can_enter("/etc/skel") || copy_tree("/etc/skel", account->home, spec, err);
}

bool users_create(const char *name, struct error *err)
{
    AUTO(account_free) struct account account = {0};
    if (!users_find(name, &account, err) &&
        (!add_user(name, err) || !users_find(name, &account, err)))
        return error_wrap(err, "cannot add the user %s", name);
    return make_home(&account, err);
}
