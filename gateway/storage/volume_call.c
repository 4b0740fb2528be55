#include "gateway/storage/volume_call.h"

#include "gateway/storage/file_error.h"
#include "gateway/storage/volume_entry.h"
#include "protocol/emit.h"
#include "support/memory.h"
#include "support/packet.h"
#include "support/system.h"

#include <fcntl.h>
#include <fts.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

/* By default, any user of a sandbox may change what a client has made. */
enum {
    DEFAULT_FILE_MODE = 0666,
    DEFAULT_DIRECTORY_MODE = 0777,
    MAX_LISTED_ENTRIES = 100000,
    RESULT_SOCKET_FD = 3,
};

struct run {
    struct volume_call call;
    struct id_map id_map;
    int upload_directory_fd;
    long long size_change_bytes;
    struct buffer json;
};

static bool fail(const struct run *run, struct error *err)
{
    return file_error(err, "%.1000s", run->call.path);
}

static int open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static bool sync_parent(const char *path)
{
    AUTO(freep) char *copy = text_copy(path);
    AUTO(closep) int fd = open_to_read(dirname(copy));
    return fd >= 0 && fsync(fd) == 0;
}

static bool run_stat(struct run *run, struct error *err)
{
    if (!volume_entry_emit(run->id_map, run->call.path, &run->json))
        return fail(run, err);
    return true;
}

/* Reading. */

static bool run_read(struct run *run, struct error *err)
{
    AUTO(closep) int fd = open_to_read(run->call.path);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return fail(run, err);
    if (!S_ISREG(info.st_mode))
        return error_set(err, ERROR_INVALID, "%.1000s is not a file", run->call.path);
    if (!packet_send(RESULT_SOCKET_FD, span_of("\n"), (struct packet_fds){{fd}, 1}))
        return error_errno(err, "cannot pass on %.1000s", run->call.path);
    return true;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static FTS *open_walk(const char *path, int options)
{
    return memory_check(fts_open((char *[]){(char *)path, NULL},
                                 FTS_PHYSICAL | FTS_NOCHDIR | options, compare_names));
}

static void close_walk(FTS **walk)
{
    fts_close(*walk);
}

/* An entry that a sandbox removes meanwhile is left out. */
static bool run_list(struct run *run, struct error *err)
{
    if (!system_can_enter(run->call.path))
        return fail(run, err);
    AUTO(close_walk) FTS *walk = open_walk(run->call.path, FTS_COMFOLLOW);
    int count = 0;
    emit_begin_array(&run->json);
    for (FTSENT *entry; (entry = fts_read(walk)) != NULL;) {
        if (entry->fts_level == run->call.depth)
            fts_set(walk, entry, FTS_SKIP);
        AUTO(buffer_free) struct buffer item = {0};
        if (entry->fts_level == 0 || entry->fts_info == FTS_DP ||
            !volume_entry_emit(run->id_map, entry->fts_path, &item))
            continue;
        if (++count > MAX_LISTED_ENTRIES)
            return error_set(err, ERROR_INVALID, "%.1000s has over %d entries at that depth",
                             run->call.path, MAX_LISTED_ENTRIES);
        emit_item(&run->json);
        buffer_add(&run->json, item.data, item.size);
    }
    emit_end_array(&run->json);
    return true;
}

/* Writing. The functions that take no `err` leave the cause of a failure in errno. */

static bool set_up_new_entry(const struct run *run, int fd, long mode)
{
    struct volume_call call = run->call;
    call.uid = call.uid != VOLUME_NOT_GIVEN ? call.uid : ID_MAP_USER_ID;
    call.gid = call.gid != VOLUME_NOT_GIVEN ? call.gid : ID_MAP_USER_ID;
    call.mode = mode;
    return fd >= 0 && volume_entry_update(run->id_map, fd, &call);
}

static bool make_directory(const struct run *run, const char *path, long mode)
{
    if (mkdir(path, 0700) < 0)
        return false;
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return set_up_new_entry(run, fd, mode) && sync_parent(path);
}

static bool make_parents_if_forced(const struct run *run)
{
    const char *path = run->call.path;
    for (const char *slash = path;
         run->call.is_forced && (slash = strchr(slash + 1, '/')) != NULL;) {
        AUTO(freep) char *parent = memory_check(strndup(path, (size_t)(slash - path)));
        if (!make_directory(run, parent, DEFAULT_DIRECTORY_MODE) && errno != EEXIST)
            return false;
    }
    return true;
}

static bool run_update(struct run *run, struct error *err)
{
    AUTO(closep) int fd = open_to_read(run->call.path);
    if (fd < 0 || !volume_entry_update(run->id_map, fd, &run->call))
        return fail(run, err);
    return run_stat(run, err);
}

static bool run_make_directory(struct run *run, struct error *err)
{
    const struct volume_call *call = &run->call;
    if (call->is_forced && system_can_enter(call->path))
        return run_update(run, err);
    long mode = call->mode != VOLUME_NOT_GIVEN ? call->mode : DEFAULT_DIRECTORY_MODE;
    if (!make_parents_if_forced(run) || !make_directory(run, call->path, mode))
        return fail(run, err);
    return run_stat(run, err);
}

static long long size_on_disk(const struct stat *info)
{
    return info->st_blocks * 512LL;
}

/*
 * The file is whole and on the disk before it gets its name. A link leads to the file to replace.
 */
static bool run_write(struct run *run, struct error *err)
{
    const struct volume_call *call = &run->call;
    AUTO(freep) char *existing = realpath(call->path, NULL);
    const char *path = existing != NULL ? existing : call->path;
    volume_entry_inherit(run->id_map, path, &run->call);
    const char *upload_name = strrchr(call->upload_path, '/') + 1;
    AUTO(closep) int fd = openat(run->upload_directory_fd, upload_name, O_RDONLY | O_CLOEXEC);
    long mode = call->mode != VOLUME_NOT_GIVEN ? call->mode : DEFAULT_FILE_MODE;
    struct stat written;
    if (!set_up_new_entry(run, fd, mode) || fstat(fd, &written) < 0 || !make_parents_if_forced(run))
        return fail(run, err);
    struct stat replaced = {0};
    if (lstat(path, &replaced) == 0 && S_ISDIR(replaced.st_mode))
        return error_set(err, ERROR_CONFLICT, "%.1000s is a directory", call->path);
    if (renameat2(run->upload_directory_fd, upload_name, AT_FDCWD, path,
                  call->is_forced ? 0 : RENAME_NOREPLACE) < 0 ||
        !sync_parent(path))
        return fail(run, err);
    run->size_change_bytes = size_on_disk(&written) - size_on_disk(&replaced);
    return run_stat(run, err);
}

static bool run_remove(struct run *run, struct error *err)
{
    if (strcmp(run->call.path, "/") == 0)
        return error_set(err, ERROR_INVALID, "a volume's root cannot be removed");
    AUTO(close_walk) FTS *walk = open_walk(run->call.path, 0);
    for (const FTSENT *entry; (entry = fts_read(walk)) != NULL;) {
        if (entry->fts_info == FTS_D)
            continue;
        if (remove(entry->fts_path) < 0)
            return file_error(err, "%.1000s", entry->fts_path);
        if (entry->fts_info == FTS_F)
            run->size_change_bytes -= size_on_disk(entry->fts_statp);
    }
    if (!sync_parent(run->call.path))
        return fail(run, err);
    return true;
}

/* The call as a whole. */

static bool (*const runners[VOLUME_ACTION_COUNT])(struct run *run, struct error *err) = {
    [VOLUME_READ] = run_read,
    [VOLUME_WRITE] = run_write,
    [VOLUME_MAKE_DIRECTORY] = run_make_directory,
    [VOLUME_LIST] = run_list,
    [VOLUME_STAT] = run_stat,
    [VOLUME_UPDATE] = run_update,
    [VOLUME_REMOVE] = run_remove,
};

void volume_call_to_arguments(const struct volume_call *call, struct list *arguments)
{
    LIST_ADD(arguments, "volume", call->root, call->path, call->upload_path);
    const long numbers[] = {call->action, call->uid,   call->gid,
                            call->mode,   call->depth, call->is_forced};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        list_add(arguments, text_format("%ld", numbers[i]));
}

static struct volume_call read_call(char **arguments)
{
    return (struct volume_call){
        .root = arguments[0],
        .path = arguments[1],
        .upload_path = arguments[2],
        .action = (enum volume_action)(strtoul(arguments[3], NULL, 10) % VOLUME_ACTION_COUNT),
        .uid = strtol(arguments[4], NULL, 10),
        .gid = strtol(arguments[5], NULL, 10),
        .mode = strtol(arguments[6], NULL, 10),
        .depth = strtol(arguments[7], NULL, 10),
        .is_forced = strtol(arguments[8], NULL, 10) != 0,
    };
}

bool volume_call_run(char **arguments, struct error *err)
{
    struct run run = {.call = read_call(arguments), .id_map = id_map_of_host()};
    AUTO(freep) char *upload_path = text_copy(run.call.upload_path);
    run.upload_directory_fd = open(dirname(upload_path), O_PATH | O_CLOEXEC);
    tzset(); /* or else the first use of a time would read the volume's /etc/localtime */
    if (!id_map_gain_rights(err))
        return false;
    if (chroot(run.call.root) < 0 || chdir("/") < 0)
        return error_errno(err, "cannot enter the volume");
    if (!runners[run.call.action](&run, err))
        return false;
    dprintf(STDOUT_FILENO, "%lld\n", run.size_change_bytes);
    if (!system_write(STDOUT_FILENO, buffer_span(&run.json)))
        return error_errno(err, "cannot write the reply");
    return true;
}
