#include "protocol/connection.h"

#include "protocol/document.h"
#include "support/memory.h"

#include <fcntl.h>
#include <stdio.h>

static const char *const port_members[CHANNEL_COUNT] = {
    [CHANNEL_SHELL] = "shell_port",  [CHANNEL_CONTROL] = "control_port",
    [CHANNEL_IOPUB] = "iopub_port",  [CHANNEL_STDIN] = "stdin_port",
    [CHANNEL_HEARTBEAT] = "hb_port",
};

char *connection_endpoint(const struct connection *connection, enum channel_name channel)
{
    int port = connection->ports[channel];
    if (connection->transport == TRANSPORT_IPC)
        return text_format("ipc://%s-%d", connection->ip, port);
    return text_format("tcp://%s:%d", connection->ip, port);
}

/* Copies the string member `name` to `out`. Leaves `out` unchanged if it is absent or empty. */
static bool read_text(const json_t *file, const char *name, char *out, size_t size,
                      struct error *err)
{
    const char *text;
    if (!document_optional_text(file, name, &text, err))
        return false;
    if (text == NULL)
        return true;
    if ((size_t)snprintf(out, size, "%s", text) >= size)
        return error_set(err, ERROR_INVALID, "%s is longer than %zu bytes", name, size - 1);
    return true;
}

static bool read_connection(const json_t *file, struct connection *connection, struct error *err)
{
    char transport[16] = "tcp";
    char scheme[32] = "hmac-sha256";
    *connection = (struct connection){.ip = "127.0.0.1"};
    if (!read_text(file, "transport", transport, sizeof transport, err))
        return false;
    if (!read_text(file, "ip", connection->ip, sizeof connection->ip, err))
        return false;
    if (!read_text(file, "key", connection->key, sizeof connection->key, err))
        return false;
    if (!read_text(file, "signature_scheme", scheme, sizeof scheme, err))
        return false;
    if (!signature_scheme_parse(scheme, &connection->scheme, err))
        return false;

    if (strcasecmp(transport, "ipc") == 0)
        connection->transport = TRANSPORT_IPC;
    else if (strcasecmp(transport, "tcp") != 0)
        return error_set(err, ERROR_INVALID, "transport must be tcp or ipc, not \"%s\"", transport);

    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        double port = json_number_value(json_object_get(file, port_members[i]));
        if (port < 1 || port > 65535)
            return error_set(err, ERROR_MALFORMED, "%s must be a number from 1 to 65535",
                             port_members[i]);
        connection->ports[i] = (int)port;
    }
    return true;
}

bool connection_load(const char *path, struct connection *connection, struct error *err)
{
    json_auto_t *file = NULL;
    if (!document_load(path, &file, err) || !read_connection(file, connection, err))
        return error_wrap(err, "connection file %s", path);
    return true;
}

bool connection_save(const struct connection *connection, const char *path, struct error *err)
{
    json_auto_t *file = json_pack(
        "{ss ss ss ss}", "transport", connection->transport == TRANSPORT_IPC ? "ipc" : "tcp", "ip",
        connection->ip, "signature_scheme", signature_scheme_name(connection->scheme), "key",
        connection->key);
    if (file == NULL)
        return error_set(err, ERROR_SYSTEM, "the address %s is not UTF-8", connection->ip);
    for (size_t i = 0; i < CHANNEL_COUNT; i++)
        json_object_set_new(file, port_members[i], json_integer(connection->ports[i]));

    AUTO(freep) char *text = memory_check(json_dumps(file, 0));
    AUTO(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || dprintf(fd, "%s\n", text) < 0)
        return error_errno(err, "cannot write %s", path);
    return true;
}
