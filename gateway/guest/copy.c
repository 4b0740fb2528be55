#include "gateway/guest/copy.h"

#include "support/files.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <fts.h>
#include <libgen.h>
#include <sys/stat.h>

/* NOLINTNEXTLINE(misc-no-recursion): once for each directory in the path */
bool copy_make_directory(const char *path, struct copy_spec spec, struct error *err)
{
    if (system_can_enter(path))
        return true;
    AUTO(freep) char *copy = text_copy(path);
    if (errno == ENOENT && !copy_make_directory(dirname(copy), spec, err))
        return false;
    if (system_can_enter(path)) /* it ends in "." or ".." */
        return true;
    if (mkdir(path, 0755) < 0 || chown(path, spec.uid, spec.gid) < 0)
        return error_errno(err, "cannot make the directory %s", path);
    return true;
}

/* On failure, errno says why. */
static bool copy_entry(const char *source, const struct stat *info, const char *target,
                       struct copy_spec spec)
{
    if (S_ISDIR(info->st_mode) && system_can_enter(target))
        return true;
    if (unlink(target) < 0 && errno != ENOENT)
        return false;
    if (!files_copy_entry(source, target, info->st_mode) || lchown(target, spec.uid, spec.gid) < 0)
        return false;
    if (S_ISLNK(info->st_mode))
        return true;
    utimensat(AT_FDCWD, target, (struct timespec[]){info->st_mtim, info->st_mtim}, 0);
    return chmod(target, spec.mode != 0 ? spec.mode : info->st_mode & ALLPERMS) == 0;
}

static void close_walk(FTS **walk)
{
    fts_close(*walk);
}

bool copy_tree(const char *source, const char *target, struct copy_spec spec, struct error *err)
{
    AUTO(close_walk)
    FTS *walk =
        memory_check(fts_open((char *[]){(char *)source, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL));
    for (FTSENT *entry; (entry = fts_read(walk)) != NULL;) {
        if (entry->fts_info == FTS_DP)
            continue;
        AUTO(freep) char *path = text_format("%s%s", target, entry->fts_path + strlen(source));
        errno = entry->fts_errno;
        if (errno != 0 || !copy_entry(entry->fts_path, entry->fts_statp, path, spec))
            return error_errno(err, "cannot copy to %s", path);
    }
    return true;
}
