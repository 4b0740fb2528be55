#include "server/workspace/entry.h"

#include "protocol/emit.h"
#include "server/workspace/metadata.h"
#include "server/workspace/paths.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>

static const char *name_of(id_t id, bool is_group, struct known_name *known)
{
    if (known->text[0] != '\0' && known->id == id)
        return known->text;
    char room[16384];
    struct passwd user;
    struct passwd *found_user = NULL;
    struct group group;
    struct group *found_group = NULL;
    if (is_group)
        getgrgid_r(id, &group, room, sizeof room, &found_group);
    else
        getpwuid_r(id, &user, room, sizeof room, &found_user);

    known->id = id;
    if (found_group != NULL || found_user != NULL)
        snprintf(known->text, sizeof known->text, "%s", is_group ? group.gr_name : user.pw_name);
    else
        snprintf(known->text, sizeof known->text, "%u", id);
    return known->text;
}

/* With Go's letters for the kinds, since envd is written in Go. */
static void add_permissions(struct buffer *json, mode_t mode)
{
    static const char *const kinds[] = {
        [S_IFDIR >> 12] = "d",  [S_IFLNK >> 12] = "L", [S_IFIFO >> 12] = "p",
        [S_IFREG >> 12] = "-",  [S_IFBLK >> 12] = "D", [S_IFCHR >> 12] = "Dc",
        [S_IFSOCK >> 12] = "S", [S_IFMT >> 12] = NULL,
    };
    const char *kind = kinds[(mode & S_IFMT) >> 12];
    char rights[] = "rwxrwxrwx";
    for (size_t i = 0; i < sizeof rights - 1; i++)
        if ((mode & (S_IRUSR >> i)) == 0)
            rights[i] = '-';
    buffer_printf(json, ",\"permissions\":\"%s%s\"", kind != NULL ? kind : "?", rights);
}

void entry_render(struct buffer *json, const char *path, const struct stat *info,
                  struct entry_names *names)
{
    buffer_add_text(json, "{\"name\":");
    emit_string(json, span_of(path_name(path)));
    emit_text_member(json, "path", path);

    struct stat target = *info;
    if (S_ISLNK(info->st_mode)) {
        AUTO(freep) char *resolved = realpath(path, NULL);
        if (resolved == NULL || stat(resolved, &target) < 0)
            target.st_mode = 0;
        emit_text_member(json, "symlinkTarget", resolved != NULL ? resolved : path);
        buffer_add_text(json, ",\"isSymlink\":true");
    }
    if (S_ISREG(target.st_mode) || S_ISDIR(target.st_mode))
        emit_text_member(json, "type",
                         S_ISDIR(target.st_mode) ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE");
    buffer_printf(json, ",\"size\":\"%lld\",\"mode\":%u", (long long)info->st_size,
                  target.st_mode & ACCESSPERMS);
    add_permissions(json, info->st_mode);
    emit_text_member(json, "owner", name_of(info->st_uid, false, &names->owner));
    emit_text_member(json, "group", name_of(info->st_gid, true, &names->group));
    buffer_add_text(json, ",\"modifiedTime\":");
    emit_time(json, info->st_mtim);
    metadata_render(json, path);
    buffer_add_text(json, "}");
}
