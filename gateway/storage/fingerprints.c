#include "gateway/storage/fingerprints.h"

#include "support/buffer.h"
#include "support/memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sodium.h>
#include <sys/fsuid.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

enum {
    HASH_SIZE = (TREE_FINGERPRINT_SIZE - 1) / 2,
    DIRECTORY_SIZE = 4096,
};

static bool is_on_tmpfs(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

bool fingerprints_are_reliable(int fd)
{
    struct statvfs mount;
    return !is_on_tmpfs(fd) ||
           (fstatvfs(fd, &mount) == 0 && (mount.f_flag & (ST_RELATIME | ST_NOATIME)) == 0);
}

static void finish_hash(crypto_generichash_state *state, char digits[TREE_FINGERPRINT_SIZE])
{
    unsigned char hash[HASH_SIZE];
    crypto_generichash_final(state, hash, sizeof hash);
    sodium_bin2hex(digits, TREE_FINGERPRINT_SIZE, hash, sizeof hash);
}

/* One file. */

/*
 * Linux grants a read lease only while nobody has the file open for writing. Closing `fd` ends it.
 */
static bool may_be_open_for_writing(int fd, uid_t owner)
{
    if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
        return false;
    if (errno != EACCES)
        return true;

    /* In a user namespace, even root must be the file's owner. */
    uid_t own = (uid_t)setfsuid(owner);
    bool has_lease = fcntl(fd, F_SETLEASE, F_RDLCK) == 0;
    setfsuid(own);
    return !has_lease;
}

/* Skips the holes of a sparse file, which may have any size. */
static bool hash_contents(int fd, char digits[TREE_FINGERPRINT_SIZE])
{
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, HASH_SIZE);
    unsigned char bytes[65536];
    for (off_t offset = 0; (offset = lseek(fd, offset, SEEK_DATA)) >= 0;) {
        ssize_t size = pread(fd, bytes, sizeof bytes, offset);
        if (size <= 0)
            return false;
        crypto_generichash_update(&state, (const unsigned char *)&offset, sizeof offset);
        crypto_generichash_update(&state, bytes, (size_t)size);
        offset += size;
    }
    bool is_at_end = errno == ENXIO;
    finish_hash(&state, digits);
    return is_at_end;
}

static char *describe_inode(const struct stat *info)
{
    return text_format("%lx-%lx.%lx", (unsigned long)info->st_ino,
                       (unsigned long)info->st_ctim.tv_sec, (unsigned long)info->st_ctim.tv_nsec);
}

bool fingerprint_of_file(const struct tree_entry *entry, int fd, char **fingerprint,
                         struct error *err)
{
    char contents[TREE_FINGERPRINT_SIZE] = "";
    if (may_be_open_for_writing(fd, entry->info.st_uid) && !hash_contents(fd, contents))
        return error_errno(err, "cannot read %.1000s", entry->path);
    const struct timespec access = is_on_tmpfs(fd) ? entry->info.st_atim : (struct timespec){0};
    AUTO(freep) char *inode = describe_inode(&entry->info);
    *fingerprint = text_format("%s-%lx.%lx-%s", inode, (unsigned long)access.tv_sec,
                               (unsigned long)access.tv_nsec, contents);
    return true;
}

/* A tree. */

struct tree_hash {
    crypto_generichash_state state;
    long long size_bytes;
};

static void add_text(struct tree_hash *hash, const char *text)
{
    crypto_generichash_update(&hash->state, (const unsigned char *)text, strlen(text) + 1);
}

static bool add_entry(const struct tree_entry *entry, void *arg, struct error *err)
{
    struct tree_hash *hash = arg;
    AUTO(freep) char *fingerprint = NULL;
    if (S_ISREG(entry->info.st_mode)) {
        AUTO(closep) int fd = tree_open(entry);
        if (fd < 0)
            return error_errno(err, "cannot read %.1000s", entry->path);
        if (!fingerprint_of_file(entry, fd, &fingerprint, err))
            return false;
        hash->size_bytes += entry->info.st_blocks * 512 / (long long)entry->info.st_nlink;
    } else {
        fingerprint = describe_inode(&entry->info);
    }
    add_text(hash, entry->path);
    add_text(hash, fingerprint);
    if (!S_ISDIR(entry->info.st_mode))
        return true;
    hash->size_bytes += DIRECTORY_SIZE;
    return tree_visit_children(entry, add_entry, hash, err);
}

bool fingerprint_of_tree(const struct tree_entry *root, struct tree_summary *summary,
                         struct error *err)
{
    struct tree_hash hash = {0};
    crypto_generichash_init(&hash.state, NULL, 0, HASH_SIZE);
    if (!add_entry(root, &hash, err))
        return false;
    finish_hash(&hash.state, summary->fingerprint);
    summary->size_bytes = hash.size_bytes;
    return true;
}
