#include "gateway/storage/tree_copy.h"

#include "gateway/storage/fingerprints.h"
#include "protocol/random.h"
#include "support/buffer.h"
#include "support/list.h"
#include "support/memory.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

/* What all directories of one copy share. */
struct copy {
    struct tree_copy_spec spec;
    dev_t target_device;

    /* A temporary index holds only the files that have several links, by inode number. */
    bool has_temporary_index;
    struct list temporary_names;
};

struct target_directory {
    struct copy *copy;
    int fd;
};

static bool fail(const struct tree_entry *entry, struct error *err)
{
    return error_set(err, errno == ENOSPC || errno == EDQUOT ? ERROR_NO_SPACE : ERROR_SYSTEM,
                     "cannot copy %.1000s: %s", entry->path[0] != '\0' ? entry->path : "/",
                     strerror(errno));
}

/* The functions below that take no `err` leave the cause of a failure in errno. */

/* An attribute that the target's file system has no place for is left out. */
static bool copy_extended_attributes(int source_fd, int target_fd)
{
    char names[XATTR_LIST_MAX];
    char value[XATTR_SIZE_MAX];
    ssize_t names_size = flistxattr(source_fd, names, sizeof names);
    for (ssize_t at = 0; at < names_size; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t size = fgetxattr(source_fd, names + at, value, sizeof value);
        if (size >= 0 && fsetxattr(target_fd, names + at, value, (size_t)size, 0) < 0 &&
            strstr(names + at, ".overlay.") != NULL)
            return false;
    }
    return true;
}

/* The owner comes first, because changing it clears set-user-id bits and file capabilities. */
static bool copy_attributes(const struct copy *copy, const struct stat *info, int source_fd,
                            int target_fd)
{
    if (copy->spec.keeps_owners && fchown(target_fd, info->st_uid, info->st_gid) < 0)
        return false;
    return fchmod(target_fd, info->st_mode & ALLPERMS) == 0 &&
           copy_extended_attributes(source_fd, target_fd) &&
           futimens(target_fd, (struct timespec[]){info->st_atim, info->st_mtim}) == 0;
}

static bool copy_data(int source_fd, int target_fd, off_t size)
{
    for (off_t offset = 0; (offset = lseek(source_fd, offset, SEEK_DATA)) >= 0;) {
        off_t end = lseek(source_fd, offset, SEEK_HOLE);
        if (end < 0 || lseek(target_fd, offset, SEEK_SET) < 0)
            return false;
        while (offset < end)
            if (sendfile(target_fd, source_fd, &offset, (size_t)(end - offset)) <= 0)
                return false;
    }
    return errno == ENXIO && ftruncate(target_fd, size) == 0;
}

static bool write_file(const struct tree_entry *entry, int source_fd,
                       struct target_directory target)
{
    AUTO(closep)
    int fd = openat(target.fd, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 && copy_data(source_fd, fd, entry->info.st_size) &&
           copy_attributes(target.copy, &entry->info, source_fd, fd);
}

static bool copy_file(const struct tree_entry *entry, struct target_directory target,
                      struct error *err)
{
    struct copy *copy = target.copy;
    AUTO(closep) int source_fd = tree_open(entry);
    if (source_fd < 0)
        return fail(entry, err);
    if (copy->has_temporary_index && entry->info.st_nlink == 1)
        return write_file(entry, source_fd, target) ? true : fail(entry, err);

    AUTO(freep) char *fingerprint = NULL;
    if (copy->has_temporary_index)
        fingerprint = text_format("%lu", (unsigned long)entry->info.st_ino);
    else if (!fingerprint_of_file(entry, source_fd, &fingerprint, err))
        return false;
    if (linkat(copy->spec.index_fd, fingerprint, target.fd, entry->name, 0) == 0)
        return true;
    if (linkat(copy->spec.earlier_index_fd, fingerprint, target.fd, entry->name, 0) < 0 &&
        !write_file(entry, source_fd, target))
        return fail(entry, err);
    if (linkat(target.fd, entry->name, copy->spec.index_fd, fingerprint, 0) == 0 &&
        copy->has_temporary_index)
        LIST_ADD(&copy->temporary_names, fingerprint);
    return true;
}

/* A symbolic link, a FIFO, or a whiteout, which is a device. */
static bool copy_special(const struct tree_entry *entry, struct target_directory target)
{
    const struct stat *info = &entry->info;
    char destination[PATH_MAX + 1] = "";
    if (!S_ISLNK(info->st_mode)) {
        if (mknodat(target.fd, entry->name, info->st_mode, info->st_rdev) < 0)
            return false;
    } else if (readlinkat(entry->directory_fd, entry->name, destination, PATH_MAX) < 0 ||
               symlinkat(destination, target.fd, entry->name) < 0) {
        return false;
    }
    if (target.copy->spec.keeps_owners &&
        fchownat(target.fd, entry->name, info->st_uid, info->st_gid, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    return utimensat(target.fd, entry->name, (struct timespec[]){info->st_atim, info->st_mtim},
                     AT_SYMLINK_NOFOLLOW) == 0;
}

static bool finish_directory(const struct tree_entry *entry, struct target_directory own,
                             struct error *err)
{
    AUTO(closep) int source_fd = tree_open(entry);
    if (source_fd < 0 || !copy_attributes(own.copy, &entry->info, source_fd, own.fd))
        return fail(entry, err);
    return true;
}

static bool copy_entry(const struct tree_entry *entry, void *arg, struct error *err)
{
    const struct target_directory target = *(const struct target_directory *)arg;
    struct stat present;
    bool exists = fstatat(target.fd, entry->name, &present, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && (!S_ISDIR(present.st_mode) || !S_ISDIR(entry->info.st_mode) ||
                   present.st_dev != target.copy->target_device))
        return true;
    if (S_ISREG(entry->info.st_mode))
        return copy_file(entry, target, err);
    if (!S_ISDIR(entry->info.st_mode))
        return copy_special(entry, target) ? true : fail(entry, err);

    if (!exists && mkdirat(target.fd, entry->name, 0700) < 0)
        return fail(entry, err);
    AUTO(closep)
    int fd = openat(target.fd, entry->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return fail(entry, err);
    struct target_directory own = {target.copy, fd};
    return tree_visit_children(entry, copy_entry, &own, err) && finish_directory(entry, own, err);
}

static bool copy_with_temporary_index(const struct tree_entry *root, struct target_directory target,
                                      struct error *err)
{
    struct copy *copy = target.copy;
    char name[RANDOM_KEY_SIZE];
    random_key(name);
    if (mkdirat(target.fd, name, 0700) < 0)
        return fail(root, err);
    AUTO(closep) int index_fd = openat(target.fd, name, O_PATH | O_CLOEXEC);
    copy->spec.index_fd = index_fd;
    copy->has_temporary_index = true;
    bool is_copied = tree_visit_children(root, copy_entry, &target, err);
    for (size_t i = 0; i < copy->temporary_names.count; i++)
        unlinkat(index_fd, copy->temporary_names.items[i], 0);
    list_free(&copy->temporary_names);
    unlinkat(target.fd, name, AT_REMOVEDIR);
    return is_copied;
}

bool tree_copy(const struct tree_entry *root, struct tree_copy_spec spec, struct error *err)
{
    struct stat info;
    if (fstat(spec.target_fd, &info) < 0)
        return fail(root, err);
    struct copy copy = {.spec = spec, .target_device = info.st_dev};
    struct target_directory target = {&copy, spec.target_fd};
    mode_t earlier_mask = umask(0);
    bool is_copied = spec.index_fd >= 0 ? tree_visit_children(root, copy_entry, &target, err)
                                        : copy_with_temporary_index(root, target, err);
    umask(earlier_mask);
    return is_copied && finish_directory(root, target, err);
}
