#include "gateway/guest/steps.h"

#include "gateway/guest/commands.h"
#include "gateway/guest/copy.h"
#include "gateway/guest/users.h"
#include "gateway/isolation/paths.h"
#include "support/memory.h"
#include "support/system.h"

#include <grp.h>
#include <libgen.h>
#include <sys/stat.h>

static const char *user_or_current(const struct guest *guest, const char *name)
{
    return name[0] != '\0' ? name : guest->user;
}

static bool parse_id(const char *text, unsigned *id)
{
    char *end;
    *id = (unsigned)strtoul(text, &end, 10);
    return end != text && *end == '\0';
}

/* `owner` is USER, USER:GROUP or "". Each may be a number, which needs no entry in /etc. */
static bool find_owner(const struct guest *guest, const char *owner, struct copy_spec *spec,
                       struct error *err)
{
    AUTO(freep) char *user = text_copy(owner);
    char *group_name = user;
    strsep(&group_name, ":");
    AUTO(account_free) struct account account = {0};
    if (users_find(user_or_current(guest, user), &account, err))
        *spec = (struct copy_spec){.uid = account.uid, .gid = account.gid};
    else if (parse_id(user, &spec->uid))
        spec->gid = spec->uid;
    else
        return false;

    const struct group *group = group_name != NULL ? getgrnam(group_name) : NULL;
    if (group != NULL)
        spec->gid = group->gr_gid;
    else if (group_name != NULL && group_name[0] != '\0' && !parse_id(group_name, &spec->gid))
        return error_set(err, ERROR_INVALID, "there is no group %s", group_name);
    if (account_has_one_id())
        *spec = (struct copy_spec){0};
    return true;
}

/*
 * Returns where a COPY's source is. For a glob, returns the directory before it, since the upload
 * holds only the matches.
 */
static char *locate_source(const char *pattern)
{
    size_t size = strcspn(pattern, "*?[{");
    if (pattern[size] != '\0')
        while (size > 0 && pattern[size - 1] != '/')
            size--;
    char *path = text_format(IMAGE_FILES_PATH "/%s", pattern);
    if (access(path, F_OK) < 0) /* else the name only looks like a glob */
        path[strlen(IMAGE_FILES_PATH "/") + size] = '\0';
    for (size_t end = strlen(path); path[end - 1] == '/'; end--)
        path[end - 1] = '\0';
    return path;
}

static bool run_copy(const struct guest *guest, struct error *err)
{
    char *const *args = guest->args.items;
    struct copy_spec spec = {0};
    AUTO(account_free) struct account current = {0};
    if (!find_owner(guest, args[2], &spec, err) || !users_find(guest->user, &current, err))
        return false;
    spec.mode = (mode_t)strtoul(args[3], NULL, 8);

    AUTO(freep) char *source = locate_source(args[0]);
    struct stat info;
    if (lstat(source, &info) < 0)
        return error_set(err, ERROR_NOT_FOUND, "the uploaded files have no %s", args[0]);
    AUTO(freep)
    char *given =
        system_absolute_path(args[1], guest->workdir != NULL ? guest->workdir : current.home);
    bool goes_inside =
        !S_ISDIR(info.st_mode) && (given[strlen(given) - 1] == '/' || system_can_enter(given));
    AUTO(freep)
    char *target =
        goes_inside ? text_format("%s%s", given, strrchr(source, '/')) : text_copy(given);
    AUTO(freep) char *copy = text_copy(target);
    return copy_make_directory(dirname(copy), spec, err) && copy_tree(source, target, spec, err);
}

static bool make_workdir(const struct guest *guest, struct error *err)
{
    struct copy_spec spec = {0};
    return find_owner(guest, "", &spec, err) &&
           copy_make_directory(guest->args.items[0], spec, err);
}

bool steps_run(const struct guest *guest, int *status, struct error *err)
{
    char *const *args = guest->args.items;
    if (strcmp(guest->action, "RUN") == 0)
        return commands_run(guest, user_or_current(guest, args[1]), args[0], status, err);
    if (strcmp(guest->action, "COPY") == 0)
        return run_copy(guest, err);
    if (strcmp(guest->action, "USER") == 0)
        return users_create(args[0], err);
    return make_workdir(guest, err);
}
