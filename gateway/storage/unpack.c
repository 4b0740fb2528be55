#include "gateway/storage/unpack.h"

#include "support/buffer.h"
#include "support/memory.h"

#include <archive.h>
#include <archive_entry.h>
#include <fts.h>
#include <search.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

enum {
    BLOCK_BYTES = 4096,
    READ_BYTES = 256 * 1024,
    NOBODY_ID = 65534,
};

struct unpacker {
    struct unpack_spec spec;
    struct archive *reader;
    struct archive *writer;
    void *own_inodes; /* a tsearch tree of what this archive has written */
};

static void unpacker_free(struct unpacker *unpacker)
{
    archive_read_free(unpacker->reader);
    archive_write_free(unpacker->writer);
    tdestroy(unpacker->own_inodes, free);
}

/*
 * After the chroot, no path or link leads outside. The mount is noexec so that libc cannot be made
 * to load a module from the archive.
 */
static bool confine(struct unpack_spec spec, struct error *err)
{
    AUTO(closep) int namespace_fd = -1;
    if (!id_map_open_namespace(spec.id_map, &namespace_fd, err) ||
        !id_map_unshare_mounts(namespace_fd, err))
        return false;
    const unsigned long flags = MS_BIND | MS_REMOUNT | MS_NOEXEC | MS_NOSUID | MS_NODEV;
    if (mount(spec.directory, spec.directory, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, spec.directory, NULL, flags, NULL) < 0)
        return error_errno(err, "cannot mount %s", spec.directory);
    if (chroot(spec.directory) < 0 || chdir("/") < 0)
        return error_errno(err, "cannot enter %s", spec.directory);
    umask(022);
    return id_map_become_root(namespace_fd, err);
}

/* Removing what earlier layers have written. */

static int compare_inodes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(ino_t));
}

static void record_own(struct unpacker *unpacker, const char *path)
{
    struct stat info;
    if (lstat(path, &info) < 0 ||
        tfind(&info.st_ino, &unpacker->own_inodes, compare_inodes) != NULL)
        return;
    ino_t *inode = NEW(ino_t);
    *inode = info.st_ino;
    memory_check(tsearch(inode, &unpacker->own_inodes, compare_inodes));
}

/* Removes what is at least `least_depth` below `path`, unless `spared_inodes` has it. */
static void remove_tree(const char *path, int least_depth, void *spared_inodes)
{
    FTS *walk = memory_check(fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL, NULL));
    for (FTSENT *entry; (entry = fts_read(walk)) != NULL;)
        if (entry->fts_info != FTS_D && entry->fts_level >= least_depth &&
            tfind(&entry->fts_statp->st_ino, &spared_inodes, compare_inodes) == NULL)
            remove(entry->fts_accpath);
    fts_close(walk);
}

/* Returns false if `path` is no whiteout. */
static bool apply_whiteout(const struct unpacker *unpacker, const char *path)
{
    const char *name = strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;
    if (!text_starts_with(name, ".wh."))
        return false;
    bool is_opaque = strcmp(name, ".wh..wh..opq") == 0; /* it empties its directory */
    AUTO(freep)
    char *target =
        text_format("%.*s%s", (int)(name - path), path, is_opaque ? "." : name + strlen(".wh."));
    remove_tree(target, is_opaque ? 1 : 0, unpacker->own_inodes);
    return true;
}

/* Entries. */

static la_int64_t mapped_id(struct id_map map, la_int64_t id)
{
    if (map.kind == ID_MAP_SINGLE)
        return 0;
    return id >= 0 && id < ID_MAP_SIZE ? id : NOBODY_ID;
}

static bool unpack_entry(struct unpacker *unpacker, struct archive_entry *entry,
                         long long *size_bytes, struct error *err)
{
    const struct unpack_spec *spec = &unpacker->spec;
    if (archive_entry_size(entry) > spec->max_bytes - *size_bytes - BLOCK_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the archive expands past the limit of %lld MiB",
                         spec->max_bytes >> 20);
    *size_bytes += archive_entry_size(entry) + BLOCK_BYTES;

    const char *given = archive_entry_pathname(entry);
    AUTO(freep) char *path = text_format("/%s", given != NULL ? given : "");
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/'; size--)
        path[size - 1] = '\0';
    mode_t type = archive_entry_filetype(entry);
    if (type == AE_IFCHR || type == AE_IFBLK ||
        (spec->has_whiteouts && apply_whiteout(unpacker, path)))
        return true;
    struct stat present;
    if (lstat(path, &present) == 0 && S_ISDIR(present.st_mode) != (type == AE_IFDIR))
        remove_tree(path, 0, NULL);

    archive_entry_copy_pathname(entry, path);
    archive_entry_set_uid(entry, mapped_id(spec->id_map, archive_entry_uid(entry)));
    archive_entry_set_gid(entry, mapped_id(spec->id_map, archive_entry_gid(entry)));
    if (archive_read_extract2(unpacker->reader, entry, unpacker->writer) != ARCHIVE_OK) {
        errno = archive_errno(unpacker->reader);
        return error_set(err, ERROR_INVALID, "cannot unpack %.500s: %s%s%s", path,
                         archive_error_string(unpacker->reader), errno > 0 ? ": " : "",
                         errno > 0 ? strerror(errno) : "");
    }
    if (spec->has_whiteouts)
        record_own(unpacker, path);
    return true;
}

static bool refuse_archive(struct archive *reader, struct error *err)
{
    return error_set(err, ERROR_INVALID, "cannot read it as a tar archive: %s",
                     archive_error_string(reader));
}

bool unpack_archive(struct unpack_spec spec, long long *size_bytes, struct error *err)
{
    AUTO(unpacker_free)
    struct unpacker unpacker = {
        .spec = spec,
        .reader = memory_check(archive_read_new()),
        .writer = memory_check(archive_write_disk_new()),
    };
    struct archive *reader = unpacker.reader;
    archive_read_support_format_tar(reader);
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_write_disk_set_options(unpacker.writer, ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM |
                                                        ARCHIVE_EXTRACT_TIME);
    if (!confine(spec, err))
        return false;
    if (archive_read_open_fd(reader, spec.archive_fd, READ_BYTES) != ARCHIVE_OK)
        return refuse_archive(reader, err);

    /* In the C locale a name that is not ASCII gives a warning, and keeps its bytes as they are. */
    struct archive_entry *entry;
    int status;
    while ((status = archive_read_next_header(reader, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN)
        if (!unpack_entry(&unpacker, entry, size_bytes, err))
            return false;
    if (status != ARCHIVE_EOF)
        return refuse_archive(reader, err);
    if (archive_write_close(unpacker.writer) != ARCHIVE_OK)
        return error_set(err, ERROR_SYSTEM, "%s", archive_error_string(unpacker.writer));
    return true;
}
