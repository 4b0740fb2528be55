#include "gateway/egress/socks.h"

#include "support/buffer.h"

enum {
    VERSION = 5,
    METHOD_NONE = 0,
    METHOD_PASSWORD = 2,
    PASSWORD_VERSION = 1,
    COMMAND_CONNECT = 1,
    ADDRESS_IPV4 = 1,
    ADDRESS_NAME = 3,
    ADDRESS_IPV6 = 4,
};

#define ADD_BYTES(buffer, ...)                                                                     \
    buffer_add(buffer, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

/* `text` may be NULL, and has at most 255 bytes. */
static void add_sized_text(struct buffer *request, const char *text)
{
    struct span bytes = span_of(text != NULL ? text : "");
    ADD_BYTES(request, (uint8_t)bytes.size);
    buffer_add(request, bytes.data, bytes.size);
}

static bool receive(BIO *bio, uint8_t *bytes, size_t size, struct error *err)
{
    for (size_t total = 0, count; total < size; total += count)
        if (!BIO_read_ex(bio, bytes + total, size - total, &count))
            return error_set(err, ERROR_UNAVAILABLE, "it does not answer as a SOCKS5 proxy");
    return true;
}

/* Sends the request, and receives the first two bytes of its reply: a version, and a result. */
static bool ask(BIO *bio, struct buffer *request, uint8_t *result, struct error *err)
{
    uint8_t reply[2];
    BIO_write(bio, request->data, (int)request->size); /* after a failure, no reply comes */
    buffer_clear(request);
    if (!receive(bio, reply, sizeof reply, err))
        return false;
    *result = reply[1];
    return true;
}

static bool authenticate(BIO *bio, const json_t *settings, struct error *err)
{
    const char *username = json_string_value(json_object_get(settings, "username"));
    AUTO(buffer_free) struct buffer request = {0};
    uint8_t result;
    if (username != NULL)
        ADD_BYTES(&request, VERSION, 2, METHOD_NONE, METHOD_PASSWORD);
    else
        ADD_BYTES(&request, VERSION, 1, METHOD_NONE);
    if (!ask(bio, &request, &result, err))
        return false;
    if (result == METHOD_NONE)
        return true;
    if (result != METHOD_PASSWORD || username == NULL)
        return error_set(err, ERROR_UNAVAILABLE, "it wants credentials, or is no SOCKS5 proxy");

    ADD_BYTES(&request, PASSWORD_VERSION);
    add_sized_text(&request, username);
    add_sized_text(&request, json_string_value(json_object_get(settings, "password")));
    if (!ask(bio, &request, &result, err))
        return false;
    if (result != 0)
        return error_set(err, ERROR_UNAVAILABLE, "it has refused the user name or the password");
    return true;
}

/* Skips the end of a reply to a connect: a reserved byte, and the proxy's own address and port. */
static bool skip_bound_address(BIO *bio, struct error *err)
{
    uint8_t start[3]; /* the last is the address's first byte, which for a name is its size */
    if (!receive(bio, start, sizeof start, err))
        return false;
    size_t size = start[2];
    if (start[1] != ADDRESS_NAME)
        size = (start[1] == ADDRESS_IPV6 ? sizeof(struct in6_addr) : sizeof(struct in_addr)) - 1;
    uint8_t rest[UINT8_MAX + sizeof(uint16_t)];
    return receive(bio, rest, size + sizeof(uint16_t), err);
}

bool socks_connect(BIO *bio, const json_t *settings, const struct destination *destination,
                   struct error *err)
{
    AUTO(buffer_free) struct buffer request = {0};
    ADD_BYTES(&request, VERSION, COMMAND_CONNECT, 0,
              destination->address != 0 ? ADDRESS_IPV4 : ADDRESS_NAME);
    if (destination->address != 0)
        buffer_add(&request, &(in_addr_t){htonl(destination->address)}, sizeof(in_addr_t));
    else
        add_sized_text(&request, destination->name);
    buffer_add(&request, &(uint16_t){htons((uint16_t)destination->port)}, sizeof(uint16_t));

    uint8_t result;
    if (!authenticate(bio, settings, err) || !ask(bio, &request, &result, err))
        return false;
    if (result != 0)
        return error_set(err, ERROR_UNAVAILABLE, "it could not connect (SOCKS reply %d)", result);
    return skip_bound_address(bio, err);
}
