/*
 * cellrun-storage: the work on the store's files that takes long, or needs a user namespace.
 *
 *     unpack DIRECTORY MAX_MIB USED_BYTES         unpacks stdin, and prints the new USED_BYTES
 *     unpack-layer DIRECTORY MAX_MIB USED_BYTES   the same, for a layer of an OCI image
 *     remove PATH
 *     remove-when-unlocked DIRECTORY              outlives its parent, which holds the lock
 *     measure PATH                                prints the bytes that it takes
 *     volume ...                                  see volume_call.h
 *
 * Two more work on a sandbox's files, as saved_files.h describes. Stdin is the directory of those:
 *
 *     save DIRECTORY EARLIER MAX_BYTES indexed|plain [EXCLUDED...]
 *         prints the size. Descriptor 3 may be the sandbox's mount namespace.
 *     restore DIRECTORY
 *         first applies the limits that it receives on descriptor 3 (confinement.h)
 *
 * On failure, it prints the error's text on stderr, and the number of its kind on stdout.
 */
#include "gateway/storage/file_tree.h"
#include "gateway/storage/saved_files.h"
#include "gateway/storage/unpack.h"
#include "gateway/storage/volume_call.h"
#include "support/confinement.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>

enum {
    EXTRA_FD = 3
};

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

static bool run_unpack(char **operands, struct error *err)
{
    return unpack(operands, false, err);
}

static bool run_unpack_layer(char **operands, struct error *err)
{
    return unpack(operands, true, err);
}

static bool run_remove(char **operands, struct error *err)
{
    return remove(operands[0]) == 0 ||
           (id_map_gain_rights(err) && file_tree_remove(operands[0], 0, err));
}

static bool run_remove_when_unlocked(char **operands, struct error *err)
{
    prctl(PR_SET_NAME, "janitor"); /* so that `pkill -9 cellrun` leaves it to clean up */
    signal(SIGTERM, SIG_IGN);
    AUTO(closep) int fd = open(operands[0], O_RDONLY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_SH) < 0)
        return error_errno(err, "cannot lock %s", operands[0]);
    return run_remove(operands, err);
}

static bool run_measure(char **operands, struct error *err)
{
    if (!id_map_gain_rights(err))
        return false;
    dprintf(STDOUT_FILENO, "%lld\n", file_tree_size_bytes(operands[0], 0));
    return true;
}

static bool run_save(char **operands, struct error *err)
{
    const struct save_spec spec = {
        .source_fd = STDIN_FILENO,
        .mount_namespace_fd = fcntl(EXTRA_FD, F_GETFD) >= 0 ? EXTRA_FD : -1,
        .directory = operands[0],
        .earlier_directory = operands[1],
        .max_bytes = strtoll(operands[2], NULL, 10),
        .keeps_index = strcmp(operands[3], "indexed") == 0,
        .excluded = (const char *const *)operands + 4,
    };
    if (sodium_init() < 0) /* it picks the fastest code for hashing */
        return error_set(err, ERROR_SYSTEM, "cannot start libsodium");
    long long size_bytes;
    if (!saved_files_save(spec, &size_bytes, err))
        return false;
    dprintf(STDOUT_FILENO, "%lld\n", size_bytes);
    return true;
}

/* Files in memory are charged to the cgroup of the process that writes them. */
static bool run_restore(char **operands, struct error *err)
{
    return confinement_apply_limits(EXTRA_FD, err) &&
           saved_files_restore(operands[0], STDIN_FILENO, err);
}

static const struct {
    const char *name;
    int min_operands;
    bool (*run)(char **operands, struct error *err);
} actions[] = {
    {"unpack", 3, run_unpack},   {"unpack-layer", 3, run_unpack_layer},
    {"remove", 1, run_remove},   {"remove-when-unlocked", 1, run_remove_when_unlocked},
    {"measure", 1, run_measure}, {"volume", VOLUME_CALL_ARGUMENT_COUNT, volume_call_run},
    {"save", 4, run_save},       {"restore", 1, run_restore},
};

static bool run(int count, char **words, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (count > actions[i].min_operands && strcmp(words[0], actions[i].name) == 0)
            return actions[i].run(words + 1, err);
    return error_set(err, ERROR_INVALID,
                     "cellrun-storage is a part of cellrun, and is not meant to be run by hand");
}

/* This ends with _exit, because a sanitizer's check at exit needs the /proc that a chroot lacks. */
int main(int argc, char **argv)
{
    struct error err;
    if (run(argc - 1, argv + 1, &err))
        _exit(EXIT_SUCCESS);
    dprintf(STDOUT_FILENO, "%d\n", err.kind);
    fprintf(stderr, "%s\n", err.text);
    _exit(EXIT_FAILURE);
}
