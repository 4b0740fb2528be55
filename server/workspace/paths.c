#include "server/workspace/paths.h"

#include "server/workspace/home.h"
#include "support/buffer.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

bool path_resolve(const char *given, const char *home, char **path, struct error *err)
{
    bool has_tilde = given[0] == '~';
    if (strlen(given) >= PATH_MAX)
        return error_set(err, ERROR_INVALID, "a path must be shorter than %d bytes", PATH_MAX);
    if (has_tilde && given[1] != '\0' && given[1] != '/')
        return error_set(err, ERROR_INVALID,
                         "%s: only ~ and ~/ stand for a home; for a file of that name, write ./%s",
                         given, given);

    const char *base = given[0] == '/' ? "" : home;
    AUTO(freep) char *absolute = text_format("%s/%s", base, has_tilde ? given + 1 : given);
    *path = system_clean_path(absolute);
    return true;
}

const char *path_basename(const char *path)
{
    return path[1] != '\0' ? strrchr(path, '/') + 1 : path;
}

char *path_parent(const char *path)
{
    size_t size = (size_t)(strrchr(path, '/') - path);
    return memory_check(strndup(path, size > 0 ? size : 1));
}

bool path_exists(const char *path)
{
    return faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0;
}

/* Returns true if `file` describes the absolute `path`, or one of the paths that it starts with. */
static bool is_on_path(const struct stat *file, const char *path)
{
    AUTO(freep) char *prefix = text_copy(path);
    for (;;) {
        struct stat info;
        if (lstat(prefix[0] != '\0' ? prefix : "/", &info) == 0 && info.st_dev == file->st_dev &&
            info.st_ino == file->st_ino)
            return true;
        char *slash = strrchr(prefix, '/');
        if (slash == NULL)
            return false;
        *slash = '\0';
    }
}

bool path_leads_to(const char *path, const char *directory)
{
    struct stat file;
    if (lstat(path, &file) < 0)
        return false;
    AUTO(freep) char *real = realpath(directory, NULL);
    return is_on_path(&file, directory) || (real != NULL && is_on_path(&file, real));
}

/* Creates one directory for `owner`, unless the path exists. Sets errno on failure. */
static bool make_directory(const char *path, const struct account *owner)
{
    if (mkdir(path, 0755) < 0) {
        if (errno != EEXIST)
            return false;
        bool exists = path_exists(path); /* false for a dangling symbolic link */
        errno = EEXIST;
        return exists;
    }
    if (owner->uid == geteuid())
        return true;
    return lchown(path, owner->uid, owner->gid) == 0;
}

bool path_make_directories(const char *path, const struct account *owner, struct error *err)
{
    if (path_exists(path))
        return true;
    for (const char *end = path; *end != '\0';) {
        end = strchrnul(end + 1, '/');
        AUTO(freep) char *prefix = memory_check(strndup(path, (size_t)(end - path)));
        if (!make_directory(prefix, owner))
            return path_error(err, "make the directory", prefix);
    }
    return true;
}

static enum error_kind error_kind_from_errno(int errnum)
{
    switch (errnum) {
    case ENOENT:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERROR_FORBIDDEN;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return ERROR_NO_SPACE;
    case EEXIST:
    case EINVAL:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
    case ENOTEMPTY:
    case EXDEV:
        return ERROR_INVALID;
    default:
        return ERROR_SYSTEM;
    }
}

void path_error_fill(struct error *err, int errnum, const char *verb, const char *path)
{
    AUTO(freep) char *advice = system_is_within(path, SANDBOX_HOME) ? home_advice() : NULL;
    error_set(err, error_kind_from_errno(errnum), "cannot %s %.1500s: %s%s%s", verb, path,
              strerror(errnum), advice != NULL ? "; " : "", advice != NULL ? advice : "");
}
