#include "gateway/storage/saved_files.h"

#include "gateway/storage/file_error.h"
#include "gateway/storage/fingerprints.h"
#include "gateway/storage/store.h"
#include "gateway/storage/tree_copy.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Returns -1 with errno set on failure. */
static int open_part(const char *directory, const char *name)
{
    AUTO(freep) char *path = system_absolute_path(name, directory);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Saving. */

/* Remounts the sandbox's root, as fingerprints.h needs. A failure only makes the next save slow. */
static void record_every_access(int mount_namespace_fd)
{
    pid_t child = fork();
    if (child == 0) {
        if (setns(ioctl(mount_namespace_fd, NS_GET_USERNS), CLONE_NEWUSER) == 0 &&
            setns(mount_namespace_fd, CLONE_NEWNS) == 0)
            mount(NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_NOSUID | MS_NODEV | MS_STRICTATIME,
                  NULL);
        _exit(EXIT_SUCCESS);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
}

static bool is_up_to_date(const char *directory, const struct tree_summary *summary)
{
    AUTO(freep) char *path = system_absolute_path("fingerprint", directory);
    AUTO(buffer_free) struct buffer saved = {0};
    return system_read_file(path, SMALL_FILE_SIZE, &saved) &&
           strcmp(buffer_text(&saved), summary->fingerprint) == 0;
}

static bool write_directory(struct save_spec spec, const struct tree_entry *root,
                            const struct tree_summary *summary, struct error *err)
{
    if (mkdir(spec.directory, 0755) < 0 || chdir(spec.directory) < 0 || mkdir("root", 0700) < 0)
        return file_error(err, "cannot make %s", spec.directory);
    if (spec.keeps_index && (mkdir("index", 0700) < 0 ||
                             !files_write("fingerprint", span_of(summary->fingerprint), 0600)))
        return file_error(err, "cannot write in %s", spec.directory);
    AUTO(closep) int target_fd = open_part(".", "root");
    AUTO(closep) int index_fd = open_part(".", "index");
    AUTO(closep)
    int earlier_index_fd =
        spec.earlier_directory[0] != '\0' ? open_part(spec.earlier_directory, "index") : -1;
    const struct tree_copy_spec copy = {
        .target_fd = target_fd,
        .keeps_owners = true,
        .index_fd = index_fd,
        .earlier_index_fd = earlier_index_fd,
    };
    return tree_copy(root, copy, err);
}

bool saved_files_save(struct save_spec spec, long long *size_bytes, struct error *err)
{
    signal(SIGIO, SIG_IGN); /* sent if a lease of fingerprints.c is broken */
    if (spec.keeps_index && spec.mount_namespace_fd >= 0 &&
        !fingerprints_are_reliable(spec.source_fd))
        record_every_access(spec.mount_namespace_fd);
    spec.keeps_index &= fingerprints_are_reliable(spec.source_fd);

    struct tree_entry root;
    struct tree_summary summary;
    if (!id_map_gain_rights(err) || !tree_root(spec.source_fd, spec.excluded, &root, err) ||
        !fingerprint_of_tree(&root, &summary, err))
        return false;
    if (spec.earlier_directory[0] != '\0' && is_up_to_date(spec.earlier_directory, &summary)) {
        *size_bytes = SAVED_FILES_UNCHANGED;
        return true;
    }
    if (summary.size_bytes > spec.max_bytes)
        return error_set(err, ERROR_NO_SPACE, STORE_FULL_MESSAGE);
    *size_bytes = summary.size_bytes;
    return write_directory(spec, &root, &summary, err);
}

/* Copying back. */

static bool copy_back(const char *directory, int target_path_fd, bool keeps_owners,
                      struct error *err)
{
    AUTO(closep) int source_fd = open_part(directory, "root");
    AUTO(closep) int target_fd = openat(target_path_fd, ".", O_RDONLY | O_CLOEXEC);
    if (source_fd < 0 || target_fd < 0)
        return error_errno(err, "cannot open the saved files in %s", directory);
    const struct tree_copy_spec spec = {.target_fd = target_fd,
                                        .keeps_owners = keeps_owners,
                                        .index_fd = -1,
                                        .earlier_index_fd = -1};
    struct tree_entry root;
    return tree_root(source_fd, (const char *const[]){NULL}, &root, err) &&
           tree_copy(&root, spec, err);
}

bool saved_files_copy(const char *directory, int target_fd, struct error *err)
{
    return copy_back(directory, target_fd, true, err);
}

/* A sandbox's tmpfs takes new files only from an id that the sandbox has, and root's is not one. */
bool saved_files_restore(const char *directory, int target_fd, struct error *err)
{
    if (!id_map_gain_rights(err))
        return false;
    struct stat owner;
    if (fstat(target_fd, &owner) < 0 || prctl(PR_SET_SECUREBITS, (long)SECBIT_NO_SETUID_FIXUP) < 0)
        return error_errno(err, "cannot act as the sandbox's user");
    setfsgid(owner.st_gid);
    setfsuid(owner.st_uid);
    return copy_back(directory, target_fd, false, err);
}
