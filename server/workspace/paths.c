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

    AUTO(freep) char *whole = text_format("%s/%s", given[0] == '/' ? "" : home, given + has_tilde);
    struct buffer clean = {0};
    for (char *rest = whole, *name; (name = strsep(&rest, "/")) != NULL;) {
        if (strcmp(name, "..") == 0)
            while (clean.size > 0 && clean.data[--clean.size] != '/')
                continue;
        else if (name[0] != '\0' && strcmp(name, ".") != 0)
            buffer_printf(&clean, "/%s", name);
    }
    if (clean.size == 0)
        buffer_add_text(&clean, "/");
    *path = buffer_text(&clean);
    return true;
}

const char *path_name(const char *path)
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

static bool make_directory(const char *path, const struct account *owner)
{
    if (mkdir(path, 0755) < 0) {
        if (errno != EEXIST)
            return false;
        bool is_there = path_exists(path); /* a dangling link is not */
        errno = EEXIST;
        return is_there;
    }
    return owner->uid == geteuid() || lchown(path, owner->uid, owner->gid) == 0;
}

bool path_make_directories(const char *path, const struct account *owner, struct error *err)
{
    if (path_exists(path))
        return true;
    for (const char *end = path; *end != '\0';) {
        end = strchrnul(end + 1, '/');
        AUTO(freep) char *step = memory_check(strndup(path, (size_t)(end - path)));
        if (!make_directory(step, owner))
            return path_failure(err, "make the directory", step);
    }
    return true;
}

static enum error_kind kind_of(int errnum)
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

void path_explain(struct error *err, int errnum, const char *verb, const char *path)
{
    AUTO(freep) char *advice = system_is_within(path, SANDBOX_HOME) ? home_advice() : NULL;
    error_set(err, kind_of(errnum), "cannot %s %.1500s: %s%s%s", verb, path, strerror(errnum),
              advice != NULL ? "; " : "", advice != NULL ? advice : "");
}
