/*
 * cellrun-storage: the work on the store's files that takes long, or needs a user namespace.
 *
 *     unpack DIRECTORY MAX_MIB USED_BYTES         unpacks stdin, and prints the new USED_BYTES
 *     unpack-layer DIRECTORY MAX_MIB USED_BYTES   the same, for a layer of an OCI image
 *     remove PATH
 *     remove-when-unlocked DIRECTORY              outlives its parent, which holds the lock
 */
#include "gateway/storage/file_tree.h"
#include "gateway/storage/unpack.h"
#include "support/buffer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>

static bool unpack(char **operands, bool has_whiteouts, struct error *err)
{
    const struct unpack_spec spec = {
        .archive_fd = STDIN_FILENO,
        .directory = operands[0],
        .id_map = id_map_of_host(),
        .max_bytes = strtoll(operands[1], NULL, 10) << 20,
        .has_whiteouts = has_whiteouts,
    };
    long long size_bytes = strtoll(operands[2], NULL, 10);
    if (access(spec.directory, F_OK) < 0 &&
        !id_map_make_directory(spec.id_map, spec.directory, err))
        return false;
    if (!unpack_archive(spec, &size_bytes, err))
        return false;
    dprintf(STDOUT_FILENO, "%lld\n", size_bytes);
    return true;
}

static bool remove_path(const char *path, struct error *err)
{
    if (remove(path) == 0)
        return true;
    AUTO(closep) int namespace_fd = -1;
    if (geteuid() != 0 && !id_map_open_namespace(id_map_of_host(), &namespace_fd, err))
        return false;
    return file_tree_remove(path, geteuid() != 0 ? namespace_fd : 0, err);
}

static bool remove_when_unlocked(const char *path, struct error *err)
{
    prctl(PR_SET_PDEATHSIG, 0);
    prctl(PR_SET_NAME, "janitor"); /* so that `pkill -9 cellrun` leaves it to clean up */
    signal(SIGTERM, SIG_IGN);
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_SH) < 0)
        return error_errno(err, "cannot lock %s", path);
    return remove_path(path, err);
}

static bool run(int count, char **words, struct error *err)
{
    if (count == 4 && text_starts_with(words[0], "unpack"))
        return unpack(words + 1, strcmp(words[0], "unpack-layer") == 0, err);
    if (count == 2 && strcmp(words[0], "remove") == 0)
        return remove_path(words[1], err);
    if (count == 2 && strcmp(words[0], "remove-when-unlocked") == 0)
        return remove_when_unlocked(words[1], err);
    return error_set(err, ERROR_INVALID,
                     "cellrun-storage is a part of cellrun, and is not meant to be run by hand");
}

/* This ends with _exit, because a sanitizer's check at exit needs the /proc that a chroot lacks. */
int main(int argc, char **argv)
{
    struct error err;
    if (run(argc - 1, argv + 1, &err))
        _exit(EXIT_SUCCESS);
    fprintf(stderr, "%s\n", err.text);
    _exit(EXIT_FAILURE);
}
