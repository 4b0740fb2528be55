#include "server/workspace/entry.h"

#include "protocol/emit.h"
#include "server/workspace/metadata.h"
#include "server/workspace/paths.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>

enum {
    LOOKUP_BUFFER_SIZE = 16384 /* for the strings of one passwd or group entry */
};

static bool is_cached(const struct cached_name *cache, id_t id)
{
    return cache->text[0] != '\0' && cache->id == id;
}

/* Stores the name of `id`. If `name` is NULL, the id in decimal serves as the name. */
static void cache_name(struct cached_name *cache, id_t id, const char *name)
{
    cache->id = id;
    if (name != NULL)
        snprintf(cache->text, sizeof cache->text, "%s", name);
    else
        snprintf(cache->text, sizeof cache->text, "%u", id);
}

static const char *user_name(uid_t uid, struct cached_name *cache)
{
    if (!is_cached(cache, uid)) {
        char strings[LOOKUP_BUFFER_SIZE];
        struct passwd user;
        struct passwd *found = NULL;
        getpwuid_r(uid, &user, strings, sizeof strings, &found);
        cache_name(cache, uid, found != NULL ? found->pw_name : NULL);
    }
    return cache->text;
}

static const char *group_name(gid_t gid, struct cached_name *cache)
{
    if (!is_cached(cache, gid)) {
        char strings[LOOKUP_BUFFER_SIZE];
        struct group group;
        struct group *found = NULL;
        getgrgid_r(gid, &group, strings, sizeof strings, &found);
        cache_name(cache, gid, found != NULL ? found->gr_name : NULL);
    }
    return cache->text;
}

/* Returns the letters that Go prints for a file's type, because E2B's envd is written in Go. */
static const char *type_letters(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFREG:
        return "-";
    case S_IFDIR:
        return "d";
    case S_IFLNK:
        return "L";
    case S_IFIFO:
        return "p";
    case S_IFBLK:
        return "D";
    case S_IFCHR:
        return "Dc";
    case S_IFSOCK:
        return "S";
    default:
        return "?";
    }
}

/* Appends the member "permissions", with a value such as "drwxr-xr-x". */
static void emit_permissions(struct buffer *json, mode_t mode)
{
    char bits[] = "rwxrwxrwx";
    for (size_t i = 0; i < sizeof bits - 1; i++)
        if ((mode & (S_IRUSR >> i)) == 0)
            bits[i] = '-';
    char permissions[16];
    snprintf(permissions, sizeof permissions, "%s%s", type_letters(mode), bits);
    emit_text_member(json, "permissions", permissions);
}

/* Appends the member "size". Protobuf's JSON form writes a 64-bit integer as a string. */
static void emit_size(struct buffer *json, off_t size)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)size);
    emit_text_member(json, "size", digits);
}

void entry_emit(struct buffer *json, const char *path, const struct stat *info,
                struct entry_name_cache *cache)
{
    emit_begin_object(json);
    emit_text_member(json, "name", path_basename(path));
    emit_text_member(json, "path", path);

    /* For a symbolic link, "type" and "mode" describe the target. A dangling link has no type. */
    struct stat target = *info;
    if (S_ISLNK(info->st_mode)) {
        AUTO(freep) char *resolved = realpath(path, NULL);
        if (resolved == NULL || stat(resolved, &target) < 0)
            target.st_mode = 0;
        emit_text_member(json, "symlinkTarget", resolved != NULL ? resolved : path);
        emit_bool_member(json, "isSymlink", true);
    }
    if (S_ISDIR(target.st_mode))
        emit_text_member(json, "type", "FILE_TYPE_DIRECTORY");
    else if (S_ISREG(target.st_mode))
        emit_text_member(json, "type", "FILE_TYPE_FILE");
    emit_size(json, info->st_size);
    emit_integer_member(json, "mode", target.st_mode & ACCESSPERMS);
    emit_permissions(json, info->st_mode);
    emit_text_member(json, "owner", user_name(info->st_uid, &cache->owner));
    emit_text_member(json, "group", group_name(info->st_gid, &cache->group));
    emit_key(json, "modifiedTime");
    emit_time(json, info->st_mtim);
    metadata_emit_member(json, path);
    emit_end_object(json);
}
