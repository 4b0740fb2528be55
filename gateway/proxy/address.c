#include "gateway/proxy/address.h"

#include "protocol/e2b/names.h"
#include "support/url.h"

#include <ctype.h>
#include <stdio.h>

int address_parse_port(struct span text)
{
    int port = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!isdigit((unsigned char)text.data[i]))
            return 0;
        port = port * 10 + (text.data[i] - '0');
        if (port > UINT16_MAX)
            return 0;
    }
    return port;
}

bool address_is_service_port(int port)
{
    return port == address_parse_port(span_of(E2B_INTERPRETER_PORT)) ||
           port == address_parse_port(span_of(E2B_WORKSPACE_PORT));
}

bool address_from_host(const char *host, const char *domain, struct sandbox_address *address)
{
    if (host == NULL || !isdigit((unsigned char)host[0]))
        return false;
    AUTO(freep) char *name = url_host_name(host);
    const struct span port = {name, strspn(name, "0123456789")};
    if (name[port.size] != '-')
        return false;

    const char *id = name + port.size + 1;
    size_t id_size = strcspn(id, ".");
    bool is_under_domain =
        id_size > 0 && id[id_size] == '.' && url_is_in_domain(id + id_size + 1, domain);
    bool has_id_form = id_size == SANDBOX_ID_SIZE - 1 && strspn(id, "0123456789abcdef") == id_size;
    if (!is_under_domain && !has_id_form)
        return false;
    snprintf(address->id, sizeof address->id, "%.*s", (int)id_size, id);
    address->port = address_parse_port(port);
    return true;
}

bool address_from_origin(const char *origin, const char *domain, struct sandbox_address *address)
{
    const char *scheme_end = origin != NULL ? strstr(origin, "://") : NULL;
    return scheme_end != NULL && address_from_host(scheme_end + strlen("://"), domain, address);
}

struct sandbox_address address_of(const struct http_request *request, const char *domain)
{
    struct sandbox_address address = {0};
    if (address_from_host(http_header(request, "Host"), domain, &address))
        return address;
    const char *id = http_header(request, E2B_SANDBOX_ID_HEADER);
    const char *port = http_header(request, E2B_SANDBOX_PORT_HEADER);
    if (id != NULL)
        snprintf(address.id, sizeof address.id, "%s", id);
    if (port != NULL)
        address.port = address_parse_port(span_of(port));
    return address;
}
