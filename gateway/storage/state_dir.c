#include "gateway/storage/state_dir.h"

#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define FORMAT_VERSION "1"

char *state_dir_default_path(void)
{
    const char *state_home = system_variable("XDG_STATE_HOME", "");
    if (state_home[0] == '/')
        return system_absolute_path("cellrun", state_home);
    const char *home = system_variable("HOME", "");
    return home[0] == '/' ? system_absolute_path(".local/state/cellrun", home) : NULL;
}

bool state_dir_make_directories(const char *path, struct error *err)
{
    for (const char *end = path; *end != '\0';) {
        end = strchrnul(end + 1, '/');
        AUTO(freep) char *prefix = memory_check(strndup(path, (size_t)(end - path)));
        if (mkdir(prefix, 0700) < 0 && errno != EEXIST)
            return error_errno(err, "cannot make the directory %s", prefix);
    }
    return true;
}

static bool check_version(const char *root, struct error *err)
{
    AUTO(freep) char *path = system_absolute_path("version", root);
    AUTO(buffer_free) struct buffer text = {0};
    if (!system_read_file(path, SMALL_FILE_SIZE, &text)) {
        if (errno != ENOENT)
            return error_errno(err, "cannot read %s", path);
        return state_dir_write_file(path, span_of(FORMAT_VERSION "\n"), 0644, err);
    }
    if (!span_equals(span_trim(buffer_span(&text)), span_of(FORMAT_VERSION)))
        return error_set(err, ERROR_INVALID,
                         "%s has an unknown format version; a later release may have written it",
                         path);
    return true;
}

static bool check_is_private(const char *path, struct error *err)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return error_errno(err, "cannot open %s", path);
    if (info.st_uid != geteuid() || (info.st_mode & S_IWOTH) != 0)
        return error_set(err, ERROR_FORBIDDEN, "%s belongs to another user, or all may write to it",
                         path);
    return true;
}

bool state_dir_lock(const char *root, const char *name, int *lock_fd, struct error *err)
{
    if (!state_dir_make_directories(root, err))
        return false;
    AUTO(closep) int fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, "cannot open %s", root);

    /* With sudo's HOME, root would leave files there that the home's owner cannot read. */
    if (geteuid() == 0 && info.st_uid != 0)
        return error_set(err, ERROR_FORBIDDEN, "%s belongs to another user", root);
    if (flock(fd, LOCK_EX) < 0)
        return error_errno(err, "cannot lock %s", root);

    /* `root` itself may be open to others, as a container's volume often is. */
    AUTO(freep) char *directory = system_absolute_path(name, root);
    if (!check_version(root, err) || !state_dir_make_directories(directory, err) ||
        !check_is_private(directory, err))
        return false;
    *lock_fd = take_fd(&fd);
    return true;
}

bool state_dir_write_file(const char *path, struct span bytes, mode_t mode, struct error *err)
{
    AUTO(buffer_free) struct buffer present = {0};
    if (system_read_file(path, bytes.size, &present) && span_equals(buffer_span(&present), bytes))
        return true;

    AUTO(freep) char *temporary = text_format("%s.new", path);
    AUTO(closep)
    int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd >= 0 && fchmod(fd, mode) == 0 && system_write(fd, bytes) && fsync(fd) == 0 &&
        rename(temporary, path) == 0)
        return true;
    error_errno(err, "cannot write %s", path);
    unlink(temporary);
    return false;
}
