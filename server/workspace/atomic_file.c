#include "server/workspace/atomic_file.h"

#include "protocol/random.h"
#include "server/workspace/paths.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define NEW_PREFIX ".cellrun-new-"
#define OLD_PREFIX ".cellrun-old-"

enum {
    MAX_LINKS = 40
};

enum draft_name draft_name_kind(const char *name)
{
    if (strlen(name) != strlen(NEW_PREFIX) + UUID_SIZE - 1)
        return DRAFT_NONE;
    return text_starts_with(name, NEW_PREFIX)   ? DRAFT_OF_NEW_FILE
           : text_starts_with(name, OLD_PREFIX) ? DRAFT_OF_OLD_FILE
                                                : DRAFT_NONE;
}

/* Unlike realpath, this follows a link to a file that is yet to be made. */
static char *follow_links(const char *path)
{
    char *current = text_copy(path);
    for (int i = 0; i < MAX_LINKS; i++) {
        char next[PATH_MAX] = "";
        if (readlink(current, next, sizeof next - 1) <= 0)
            break;
        AUTO(freep) char *parent = path_parent(current);
        free(current);
        current = system_absolute_path(next, parent);
    }
    return current;
}

static char *make_passing_name(const struct draft *draft)
{
    char id[UUID_SIZE];
    random_uuid(id);
    AUTO(freep) char *parent = path_parent(draft->target);
    return text_format("%s/%s%s", parent, draft->is_new ? NEW_PREFIX : OLD_PREFIX, id);
}

static bool open_unseen(struct draft *draft, const char *parent)
{
    draft->fd = open(parent, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (draft->fd < 0 && errno == EOPNOTSUPP) { /* as on NFS, and in some containers */
        draft->passing_name = make_passing_name(draft);
        draft->fd = open(draft->passing_name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    }
    return draft->fd >= 0;
}

/* Leaves `old` as it is if there is no file. */
static bool inspect(const char *path, struct stat *old, bool *is_new, struct error *err)
{
    *is_new = stat(path, old) < 0;
    if (*is_new)
        return errno == ENOENT || path_failure(err, "write", path);
    return S_ISREG(old->st_mode) ||
           error_set(err, ERROR_INVALID, "cannot write %s: it is %s", path,
                     S_ISDIR(old->st_mode) ? "a directory" : "not a regular file");
}

bool draft_check_target(const char *path, struct error *err)
{
    struct stat old;
    bool is_new;
    return inspect(path, &old, &is_new, err);
}

bool draft_begin(struct draft *draft, const char *path, const struct account *owner,
                 bool takes_ownership, struct error *err)
{
    draft->target = follow_links(path);
    struct stat old = {.st_mode = S_IFREG | 0644, .st_uid = owner->uid, .st_gid = owner->gid};
    if (!inspect(path, &old, &draft->is_new, err))
        return false;

    AUTO(freep) char *parent = path_parent(draft->target);
    if (draft->is_new && !path_make_directories(parent, owner, err))
        return false;
    if (!open_unseen(draft, parent))
        return path_failure(err, "write", path);

    /* Only root can give a file away. A file that changes hands loses its set-id bits. */
    uid_t uid = takes_ownership ? owner->uid : old.st_uid;
    gid_t gid = takes_ownership ? owner->gid : old.st_gid;
    bool has_old_owner = fchown(draft->fd, uid, gid) == 0 && uid == old.st_uid;
    draft->mode = old.st_mode & (has_old_owner ? ALLPERMS : ACCESSPERMS);
    return true;
}

bool draft_add(struct draft *draft, struct span bytes, struct error *err)
{
    return system_write(draft->fd, bytes) || path_failure(err, "write", draft->target);
}

static bool link_as(const struct draft *draft, const char *path)
{
    AUTO(freep) char *handle = text_format("/proc/self/fd/%d", draft->fd);
    return linkat(AT_FDCWD, handle, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* A link cannot replace a file, so that takes a name of its own and a rename. */
static bool take_place(struct draft *draft)
{
    if (draft->passing_name == NULL) {
        if (draft->is_new && link_as(draft, draft->target))
            return true;
        draft->passing_name = make_passing_name(draft);
        if (!link_as(draft, draft->passing_name))
            return false;
    }
    if (rename(draft->passing_name, draft->target) < 0)
        return false;
    free(draft->passing_name);
    draft->passing_name = NULL;
    return true;
}

bool draft_publish(struct draft *draft, struct error *err)
{
    fchmod(draft->fd, draft->mode);

    /* While it is open for writing, nobody could run it. */
    AUTO(freep) char *handle = text_format("/proc/self/fd/%d", draft->fd);
    int place_fd = open(handle, O_PATH | O_CLOEXEC);
    bool is_written = close(draft->fd) == 0;
    draft->fd = place_fd;
    if (!is_written || !take_place(draft))
        return path_failure(err, "write", draft->target);

    /* To inotify, a change of this time alone is a write. */
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}};
    utimensat(AT_FDCWD, draft->target, times, 0);
    return true;
}

void draft_close(struct draft *draft)
{
    if (draft->passing_name != NULL)
        unlink(draft->passing_name);
    closep(&draft->fd);
    free(draft->passing_name);
    free(draft->target);
    *draft = DRAFT_EMPTY;
}
