#include "gateway/storage/volume_entry.h"

#include "protocol/emit.h"
#include "support/memory.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define OWNER_ATTRIBUTE "user.cellrun.owner" /* UID:GID */

enum {
    MAX_OWNER_SIZE = 32
};

struct owner {
    long uid;
    long gid;
};

static long id_in_sandbox(unsigned id, unsigned first_id)
{
    return id - first_id < ID_MAP_SIZE ? id - first_id : ID_MAP_SIZE - 2; /* nobody */
}

/* `recorded` is the value of OWNER_ATTRIBUTE, or "". Without root, our own id is 0 here. */
static struct owner owner_of(struct id_map map, const struct stat *info, const char *recorded)
{
    if (map.kind == ID_MAP_OF_ROOT)
        return (struct owner){id_in_sandbox(info->st_uid, map.first_uid),
                              id_in_sandbox(info->st_gid, map.first_gid)};
    const char *colon = strchr(recorded, ':');
    if (colon != NULL)
        return (struct owner){strtol(recorded, NULL, 10), strtol(colon + 1, NULL, 10)};
    return (struct owner){info->st_uid != 0 ? info->st_uid : ID_MAP_USER_ID,
                          info->st_gid != 0 ? info->st_gid : ID_MAP_USER_ID};
}

static struct owner owner_of_path(struct id_map map, const char *path, const struct stat *info)
{
    char recorded[MAX_OWNER_SIZE] = "";
    lgetxattr(path, OWNER_ATTRIBUTE, recorded, sizeof recorded - 1);
    return owner_of(map, info, recorded);
}

static bool set_owner(struct id_map map, int fd, const struct volume_call *call)
{
    struct stat info;
    char recorded[MAX_OWNER_SIZE] = "";
    if (fstat(fd, &info) < 0)
        return false;
    fgetxattr(fd, OWNER_ATTRIBUTE, recorded, sizeof recorded - 1);
    const struct owner present = owner_of(map, &info, recorded);
    const struct owner wanted = {call->uid != VOLUME_NOT_GIVEN ? call->uid : present.uid,
                                 call->gid != VOLUME_NOT_GIVEN ? call->gid : present.gid};
    if (wanted.uid == present.uid && wanted.gid == present.gid)
        return true;
    if (map.kind == ID_MAP_OF_ROOT)
        return fchown(fd, map.first_uid + (uid_t)wanted.uid, map.first_gid + (gid_t)wanted.gid) ==
               0;
    AUTO(freep) char *text = text_format("%ld:%ld", wanted.uid, wanted.gid);
    return fsetxattr(fd, OWNER_ATTRIBUTE, text, strlen(text), 0) == 0;
}

bool volume_entry_update(struct id_map map, int fd, const struct volume_call *call)
{
    if (!set_owner(map, fd, call))
        return false;
    if (call->mode != VOLUME_NOT_GIVEN && fchmod(fd, (mode_t)call->mode) < 0)
        return false;
    return fsync(fd) == 0 || errno == EINVAL; /* a FIFO has nothing to sync */
}

void volume_entry_inherit(struct id_map map, const char *path, struct volume_call *call)
{
    struct stat info;
    if (lstat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return;
    const struct owner owner = owner_of_path(map, path, &info);
    call->uid = call->uid != VOLUME_NOT_GIVEN ? call->uid : owner.uid;
    call->gid = call->gid != VOLUME_NOT_GIVEN ? call->gid : owner.gid;
    call->mode = call->mode != VOLUME_NOT_GIVEN ? call->mode : info.st_mode & ACCESSPERMS;
}

static const char *type_name(mode_t mode)
{
    if (S_ISREG(mode))
        return "file";
    if (S_ISDIR(mode))
        return "directory";
    return S_ISLNK(mode) ? "symlink" : "unknown";
}

static void emit_time_member(struct buffer *json, const char *name, struct timespec time)
{
    emit_key(json, name);
    emit_time(json, time);
}

bool volume_entry_emit(struct id_map map, const char *path, struct buffer *json)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return false;
    const struct owner owner = owner_of_path(map, path, &info);

    emit_begin_object(json);
    emit_text_member(json, "name", path[1] != '\0' ? strrchr(path, '/') + 1 : path);
    emit_text_member(json, "path", path);
    emit_text_member(json, "type", type_name(info.st_mode));
    emit_integer_member(json, "size", info.st_size);
    emit_integer_member(json, "mode", info.st_mode & ALLPERMS);
    emit_integer_member(json, "uid", owner.uid);
    emit_integer_member(json, "gid", owner.gid);
    emit_time_member(json, "atime", info.st_atim);
    emit_time_member(json, "mtime", info.st_mtim);
    emit_time_member(json, "ctime", info.st_ctim);
    char target[PATH_MAX] = "";
    if (S_ISLNK(info.st_mode) && readlink(path, target, sizeof target - 1) >= 0)
        emit_text_member(json, "target", target);
    emit_end_object(json);
    return true;
}
