#include "gateway/storage/tree_walk.h"

#include "support/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

enum {
    MAX_DEPTH = 250 /* a copy holds three descriptors for each level, of perhaps 1024 */
};

bool tree_root(int fd, const char *const *excluded, struct tree_entry *root, struct error *err)
{
    *root = (struct tree_entry){.directory_fd = fd, .name = ".", .path = "", .excluded = excluded};
    if (fstat(fd, &root->info) < 0)
        return error_errno(err, "cannot read the sandbox's files");
    return true;
}

int tree_open(const struct tree_entry *entry)
{
    return openat(entry->directory_fd, entry->name,
                  O_RDONLY | O_NOFOLLOW | O_NOATIME | O_NONBLOCK | O_CLOEXEC);
}

static bool is_excluded(const struct tree_entry *entry)
{
    for (const char *const *pattern = entry->excluded; *pattern != NULL; pattern++)
        if (fnmatch(*pattern, entry->path, FNM_PATHNAME) == 0)
            return true;
    return false;
}

static void close_stream(DIR **stream)
{
    if (*stream != NULL)
        closedir(*stream);
}

bool tree_visit_children(const struct tree_entry *directory, tree_visitor *visit, void *arg,
                         struct error *err)
{
    if (directory->depth > MAX_DEPTH)
        return error_set(err, ERROR_INVALID, "directories are nested over %d deep, at %.200s",
                         MAX_DEPTH, directory->path);
    int fd = tree_open(directory);
    AUTO(close_stream) DIR *stream = fd >= 0 ? fdopendir(fd) : NULL;
    if (stream == NULL)
        return error_errno(err, "cannot read %.1000s/", directory->path);

    const struct dirent *found;
    for (errno = 0; (found = readdir(stream)) != NULL; errno = 0) {
        if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0)
            continue;
        AUTO(freep) char *path = text_format("%s/%s", directory->path, found->d_name);
        struct tree_entry entry = {
            .directory_fd = fd,
            .name = found->d_name,
            .path = path,
            .depth = directory->depth + 1,
            .excluded = directory->excluded,
        };
        if (fstatat(fd, entry.name, &entry.info, AT_SYMLINK_NOFOLLOW) < 0)
            return error_errno(err, "cannot read %.1000s", path);
        if (entry.info.st_dev != directory->info.st_dev || S_ISSOCK(entry.info.st_mode) ||
            is_excluded(&entry))
            continue;
        if (!visit(&entry, arg, err))
            return false;
    }
    if (errno != 0)
        return error_errno(err, "cannot read %.1000s/", directory->path);
    return true;
}
