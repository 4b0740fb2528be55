#include "protocol/runtime_dir.h"

#include "protocol/random.h"
#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/un.h>

struct runtime_dir {
    struct connection connection;
    char *directory;
    char *file;                              /* the path of the connection file */
    int port_reservation_fds[CHANNEL_COUNT]; /* sockets that hold the TCP ports, or -1 */
};

static bool make_directory(struct runtime_dir *runtime_dir, struct error *err)
{
    /* The kernel starts in another directory, so the path must be absolute. */
    AUTO(freep) char *parent = realpath(system_temporary_directory(), NULL);
    AUTO(freep)
    char *path = parent != NULL ? text_format("%s/cellrun-kernel.XXXXXX", parent) : NULL;
    if (path == NULL || mkdtemp(path) == NULL)
        return error_errno(err, "cannot make a directory in %s (TMPDIR)",
                           system_temporary_directory());

    runtime_dir->directory = text_copy(path);
    runtime_dir->file = text_format("%s/connection.json", path);
    return true;
}

/* Sets the connection up for ipc. Returns false if the paths are too long for Unix sockets. */
static bool choose_socket_paths(struct runtime_dir *runtime_dir)
{
    struct connection *connection = &runtime_dir->connection;
    size_t size = (size_t)snprintf(connection->ip, sizeof connection->ip, "%s/socket",
                                   runtime_dir->directory);
    connection->transport = TRANSPORT_IPC;
    for (int i = 0; i < CHANNEL_COUNT; i++)
        connection->ports[i] = i + 1;
    return size + sizeof "-1" <= sizeof((struct sockaddr_un){0}.sun_path);
}

/* Binds `fd` to a free port on loopback, and sets *port. On failure, errno says why. */
static bool bind_free_port(int fd, int *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    if (bind(fd, (struct sockaddr *)&address, size) < 0)
        return false;
    if (getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return false;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0)
        return false;
    *port = ntohs(address.sin_port);
    return true;
}

/*
 * Sets the connection up for TCP, and reserves a free port for each channel by binding a socket
 * that never listens. Only sockets with SO_REUSEADDR, such as the kernel's, can bind the port.
 */
static bool reserve_tcp_ports(struct runtime_dir *runtime_dir, struct error *err)
{
    struct connection *connection = &runtime_dir->connection;
    connection->transport = TRANSPORT_TCP;
    snprintf(connection->ip, sizeof connection->ip, "127.0.0.1");

    for (int i = 0; i < CHANNEL_COUNT; i++) {
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        runtime_dir->port_reservation_fds[i] = fd;
        if (fd < 0 || !bind_free_port(fd, &connection->ports[i]))
            return error_errno(err, "cannot reserve a port on loopback");
    }
    return true;
}

static bool create_files(struct runtime_dir *runtime_dir, enum transport transport,
                         struct error *err)
{
    if (!make_directory(runtime_dir, err))
        return false;
    bool uses_ipc = false;
    if (transport == TRANSPORT_IPC)
        uses_ipc = choose_socket_paths(runtime_dir);
    if (!uses_ipc) {
        if (!reserve_tcp_ports(runtime_dir, err))
            return false;
    }
    return connection_save(&runtime_dir->connection, runtime_dir->file, err);
}

bool runtime_dir_create(enum transport transport, enum signature_scheme scheme,
                        struct runtime_dir **out, struct error *err)
{
    struct runtime_dir *runtime_dir = NEW(struct runtime_dir);
    for (int i = 0; i < CHANNEL_COUNT; i++)
        runtime_dir->port_reservation_fds[i] = -1;
    runtime_dir->connection.scheme = scheme;
    random_key(runtime_dir->connection.key);

    if (!create_files(runtime_dir, transport, err)) {
        runtime_dir_free(runtime_dir);
        return false;
    }
    *out = runtime_dir;
    return true;
}

bool runtime_dir_chown(const struct runtime_dir *runtime_dir, uid_t uid, gid_t gid,
                       struct error *err)
{
    if (chown(runtime_dir->file, uid, gid) < 0 || chown(runtime_dir->directory, uid, gid) < 0)
        return error_errno(err, "cannot give %s to the kernel's user", runtime_dir->directory);
    return true;
}

const struct connection *runtime_dir_connection(const struct runtime_dir *runtime_dir)
{
    return &runtime_dir->connection;
}

const char *runtime_dir_connection_file(const struct runtime_dir *runtime_dir)
{
    return runtime_dir->file;
}

void runtime_dir_release_ports(struct runtime_dir *runtime_dir)
{
    for (int i = 0; i < CHANNEL_COUNT; i++)
        closep(&runtime_dir->port_reservation_fds[i]);
}

static void remove_files(const char *path)
{
    /* Another user may own the directory, and could have replaced it with a symlink. */
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;
    if (directory == NULL)
        return;
    take_fd(&fd);
    for (struct dirent *entry = readdir(directory); entry != NULL; entry = readdir(directory))
        if (entry->d_type != DT_DIR)
            unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
}

/*
 * Removes the directory and its files. Retries once for each channel, because a kernel that was
 * killed during its start may still be creating its sockets there.
 */
static void remove_directory(const char *path)
{
    for (int attempt = 0; attempt <= CHANNEL_COUNT; attempt++) {
        remove_files(path);
        if (rmdir(path) == 0 || errno != ENOTEMPTY)
            return;
    }
}

void runtime_dir_free(struct runtime_dir *runtime_dir)
{
    if (runtime_dir == NULL)
        return;
    runtime_dir_release_ports(runtime_dir);
    if (runtime_dir->directory != NULL)
        remove_directory(runtime_dir->directory);
    free(runtime_dir->directory);
    free(runtime_dir->file);
    free(runtime_dir);
}
