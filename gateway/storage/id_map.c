#include "gateway/storage/id_map.h"

#include "common/process/spawn.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    FIRST_ID_OF_ROOT = 0x70000000 /* above the ranges that useradd and systemd give out */
};

/* Returns the start of our first range in `path` that is large enough, or 0 if there is none. */
static unsigned find_subordinate_range(const char *path)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (!system_read_file(path, SMALL_FILE_SIZE, &text))
        return 0;
    const struct passwd *account = getpwuid(geteuid());
    AUTO(freep) char *uid = text_format("%u", geteuid());
    for (char *rest = buffer_text(&text), *line; (line = strsep(&rest, "\n")) != NULL;) {
        const char *owner = strsep(&line, ":");
        const char *first = strsep(&line, ":");
        bool is_ours =
            strcmp(owner, uid) == 0 || (account != NULL && strcmp(owner, account->pw_name) == 0);
        if (is_ours && line != NULL && strtoul(line, NULL, 10) >= ID_MAP_SIZE - 1)
            return (unsigned)strtoul(first, NULL, 10);
    }
    return 0;
}

struct id_map id_map_of_host(void)
{
    if (geteuid() == 0)
        return (struct id_map){
            .kind = ID_MAP_OF_ROOT, .first_uid = FIRST_ID_OF_ROOT, .first_gid = FIRST_ID_OF_ROOT};
    const struct id_map map = {.kind = ID_MAP_SUBORDINATE,
                               .first_uid = find_subordinate_range("/etc/subuid"),
                               .first_gid = find_subordinate_range("/etc/subgid")};
    AUTO(freep) char *newuidmap = system_find_program("newuidmap");
    if (map.first_uid == 0 || map.first_gid == 0 || newuidmap == NULL)
        return (struct id_map){.kind = ID_MAP_SINGLE};
    return map;
}

static bool write_proc_file(pid_t pid, const char *name, const char *text, struct error *err)
{
    AUTO(freep) char *path = text_format("/proc/%d/%s", pid, name);
    AUTO(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || !system_write(fd, span_of(text)))
        return error_errno(err, "cannot write \"%s\" to a user namespace's %s", text, name);
    return true;
}

/* Returns the text for a uid_map or a gid_map. The caller frees it. */
static char *format_map(enum id_map_kind kind, unsigned own_id, unsigned first_id)
{
    if (kind == ID_MAP_SINGLE)
        return text_format("0 %u 1", own_id);
    if (kind == ID_MAP_OF_ROOT)
        return text_format("0 %u %d", first_id, ID_MAP_SIZE);
    unsigned user_id = first_id + ID_MAP_USER_ID;
    return text_format("%u %u %d\n%u %u 1\n%u %u %d", first_id, first_id, ID_MAP_USER_ID, user_id,
                       own_id, user_id + 1, user_id + 1, ID_MAP_SIZE - ID_MAP_USER_ID - 1);
}

/* `type` is "uid" or "gid". */
static bool write_map(pid_t pid, enum id_map_kind kind, const char *type, unsigned own_id,
                      unsigned first_id, struct error *err)
{
    if (kind != ID_MAP_SUBORDINATE) {
        AUTO(freep) char *name = text_format("%s_map", type);
        AUTO(freep) char *line = format_map(kind, own_id, first_id);
        if (write_proc_file(pid, name, line, err))
            return true;
        if (kind == ID_MAP_OF_ROOT)
            error_prefix(
                err, "in a container that lacks these ids, run cellrun as another user than root");
        return false;
    }
    AUTO(list_free) struct list argv = {0};
    list_add(&argv, text_format("new%smap", type));
    const unsigned numbers[] = {(unsigned)pid, 0, own_id, 1, 1, first_id, ID_MAP_SIZE - 1};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        list_add(&argv, text_format("%u", numbers[i]));
    return spawn_and_wait(argv.items, NULL, err);
}

/* `socket_fd` leads to the child, which sends the errno of its unshare. */
static bool map_and_open(struct id_map map, pid_t child, int socket_fd, int *namespace_fd,
                         struct error *err)
{
    int errnum = EINTR;
    if (read(socket_fd, &errnum, sizeof errnum) != sizeof errnum || errnum != 0)
        return error_set(err, ERROR_FORBIDDEN, "cannot make a user namespace: %s",
                         strerror(errnum));
    if (map.kind == ID_MAP_SINGLE && !write_proc_file(child, "setgroups", "deny", err))
        return false;
    bool is_for_mount = map.kind == ID_MAP_OF_MOUNT;
    uid_t uid = is_for_mount ? map.account_uid : geteuid();
    gid_t gid = is_for_mount ? map.account_gid : getegid();
    if (!write_map(child, map.kind, "uid", uid, map.first_uid, err) ||
        !write_map(child, map.kind, "gid", gid, map.first_gid, err))
        return false;
    AUTO(freep) char *path = text_format("/proc/%d/ns/user", child);
    *namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (*namespace_fd < 0)
        return error_errno(err, "cannot open a user namespace");
    return true;
}

bool id_map_open_namespace(struct id_map map, int *namespace_fd, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");
    pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        int errnum = unshare(CLONE_NEWUSER) < 0 ? errno : 0;
        send(ends[1], &errnum, sizeof errnum, MSG_NOSIGNAL);
        recv(ends[1], &errnum, 1, 0); /* returns when the parent has closed its end */
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    AUTO(closep) int socket_fd = ends[0];
    if (child < 0)
        return error_errno(err, "cannot fork");
    bool is_open = map_and_open(map, child, socket_fd, namespace_fd, err);
    closep(&socket_fd);
    waitpid(child, NULL, 0);
    return is_open;
}

bool id_map_become_root(int namespace_fd, struct error *err)
{
    if (setns(namespace_fd, CLONE_NEWUSER) < 0 && errno != EINVAL) /* EINVAL: it is ours already */
        return error_errno(err, "cannot enter a user namespace");
    setgroups(0, NULL); /* not allowed with a single id */
    if (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return error_errno(err, "cannot become root in a user namespace");
    return true;
}

bool id_map_gain_rights(struct error *err)
{
    if (geteuid() == 0)
        return true;
    AUTO(closep) int namespace_fd = -1;
    return id_map_open_namespace(id_map_of_host(), &namespace_fd, err) &&
           id_map_become_root(namespace_fd, err);
}

bool id_map_unshare_mounts(int namespace_fd, struct error *err)
{
    if (geteuid() != 0 && !id_map_become_root(namespace_fd, err))
        return false;
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_errno(err, "cannot make a mount namespace");
    return true;
}

bool id_map_make_directory(struct id_map map, const char *path, struct error *err)
{
    if (mkdir(path, 0755) < 0 || chmod(path, 0755) < 0)
        return error_errno(err, "cannot make %s", path);
    if (map.kind == ID_MAP_OF_ROOT && chown(path, map.first_uid, map.first_gid) < 0)
        return error_errno(err, "cannot give %s to the user id %u", path, map.first_uid);
    return true;
}
