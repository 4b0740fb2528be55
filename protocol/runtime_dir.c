#include "protocol/runtime_dir.h"

#include "protocol/random.h"
#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/un.h>

struct rendezvous {
    struct connection connection;
    char *directory;
    char *file;
    int port_holders[CHANNEL_COUNT];
};

static bool make_directory(struct rendezvous *rendezvous, struct error *err)
{
    /* The kernel starts in another directory, so the path must be absolute. */
    AUTO(freep) char *parent = realpath(system_temporary_directory(), NULL);
    AUTO(freep) char *path = parent != NULL ? text_format("%s/cellrun-XXXXXX", parent) : NULL;
    if (path == NULL || mkdtemp(path) == NULL)
        return error_errno(err, "cannot make a directory in %s (TMPDIR)",
                           system_temporary_directory());

    rendezvous->directory = text_copy(path);
    rendezvous->file = text_format("%s/connection.json", path);
    return true;
}

static bool choose_socket_paths(struct rendezvous *rendezvous)
{
    struct connection *connection = &rendezvous->connection;
    size_t size =
        (size_t)snprintf(connection->ip, sizeof connection->ip, "%s/socket", rendezvous->directory);
    connection->transport = TRANSPORT_IPC;
    for (int i = 0; i < CHANNEL_COUNT; i++)
        connection->ports[i] = i + 1;
    return size + sizeof "-1" <= sizeof((struct sockaddr_un){0}.sun_path);
}

/* A socket that is bound but not listening keeps its port from everyone who lacks SO_REUSEADDR. */
static bool choose_ports(struct rendezvous *rendezvous, struct error *err)
{
    struct connection *connection = &rendezvous->connection;
    connection->transport = TRANSPORT_TCP;
    snprintf(connection->ip, sizeof connection->ip, "127.0.0.1");

    for (int i = 0; i < CHANNEL_COUNT; i++) {
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        socklen_t size = sizeof address;
        int fd = rendezvous->port_holders[i] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 ||
            getsockname(fd, (struct sockaddr *)&address, &size) < 0 ||
            setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0)
            return error_errno(err, "cannot reserve a port on loopback");
        connection->ports[i] = ntohs(address.sin_port);
    }
    return true;
}

bool rendezvous_create(enum transport transport, enum signature_scheme scheme,
                       struct rendezvous **out, struct error *err)
{
    struct rendezvous *rendezvous = NEW(struct rendezvous);
    for (int i = 0; i < CHANNEL_COUNT; i++)
        rendezvous->port_holders[i] = -1;
    rendezvous->connection.scheme = scheme;
    random_key(rendezvous->connection.key);

    if (!make_directory(rendezvous, err) ||
        !((transport == TRANSPORT_IPC && choose_socket_paths(rendezvous)) ||
          choose_ports(rendezvous, err)) ||
        !connection_save(&rendezvous->connection, rendezvous->file, err)) {
        rendezvous_free(rendezvous);
        return false;
    }
    *out = rendezvous;
    return true;
}

bool rendezvous_give(const struct rendezvous *rendezvous, uid_t uid, gid_t gid, struct error *err)
{
    return (chown(rendezvous->file, uid, gid) == 0 &&
            chown(rendezvous->directory, uid, gid) == 0) ||
           error_errno(err, "cannot give %s to the kernel's user", rendezvous->directory);
}

const struct connection *rendezvous_connection(const struct rendezvous *rendezvous)
{
    return &rendezvous->connection;
}

const char *rendezvous_file(const struct rendezvous *rendezvous)
{
    return rendezvous->file;
}

void rendezvous_release_ports(struct rendezvous *rendezvous)
{
    for (int i = 0; i < CHANNEL_COUNT; i++)
        closep(&rendezvous->port_holders[i]);
}

static void remove_files(const char *path)
{
    /* Its owner may be another user, who could have put a link in its place. */
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;
    if (directory == NULL)
        return;
    take_fd(&fd);
    for (struct dirent *entry; (entry = readdir(directory)) != NULL;)
        if (entry->d_type != DT_DIR)
            unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
}

/* A kernel that is given up on as it starts may still be binding its sockets there. */
static void remove_directory(const char *path)
{
    for (int attempt = 0; attempt <= CHANNEL_COUNT; attempt++) {
        remove_files(path);
        if (rmdir(path) == 0 || errno != ENOTEMPTY)
            return;
    }
}

void rendezvous_free(struct rendezvous *rendezvous)
{
    if (rendezvous == NULL)
        return;
    rendezvous_release_ports(rendezvous);
    if (rendezvous->directory != NULL)
        remove_directory(rendezvous->directory);
    free(rendezvous->directory);
    free(rendezvous->file);
    free(rendezvous);
}
