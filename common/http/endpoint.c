#include "common/http/endpoint.h"

#include "support/buffer.h"
#include "support/memory.h"

#include <netdb.h>
#include <regex.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/un.h>

enum url_part {
    URL_HOST = 3,
    URL_PORT = 5,
    URL_PATH = 6,
    URL_PART_COUNT,
};

/* The numbers of its groups are enum url_part. A user name, a query and a fragment are ignored. */
static const char url_pattern[] = "^(http://)?([^/@]*@)?"
                                  "([-a-z0-9._]+|\\[[0-9a-f:.]+\\])"
                                  "(:([0-9]{1,5}))?"
                                  "(/[^?#[:space:][:cntrl:]]*)?([?#].*)?$";

/* Prefers the first IPv4 address, since a server that listens on only one kind mostly has that. */
static bool resolve(const char *host, const char *port, struct endpoint *endpoint,
                    struct error *err)
{
    struct addrinfo *all;
    int code = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all);
    if (code != 0)
        return error_set(err, ERROR_INVALID, "cannot find %s: %s", host, gai_strerror(code));
    const struct addrinfo *chosen = all;
    while (chosen->ai_family != AF_INET && chosen->ai_next != NULL)
        chosen = chosen->ai_next;
    memcpy(&endpoint->address, chosen->ai_addr, chosen->ai_addrlen);
    endpoint->address_size = chosen->ai_addrlen;
    freeaddrinfo(all);
    return true;
}

static char *copy_part(const char *url, regmatch_t part, const char *fallback)
{
    if (part.rm_so < 0)
        return text_copy(fallback);
    return memory_check(strndup(url + part.rm_so, (size_t)(part.rm_eo - part.rm_so)));
}

/* The error does not quote the URL, since its path may hold a token. */
bool endpoint_parse(const char *url, struct endpoint *endpoint, struct error *err)
{
    AUTO(regfree) regex_t pattern;
    if (regcomp(&pattern, url_pattern, REG_EXTENDED | REG_ICASE) != 0)
        memory_exhausted();
    regmatch_t parts[URL_PART_COUNT];
    if (regexec(&pattern, url, URL_PART_COUNT, parts, 0) != 0)
        return error_set(err, ERROR_INVALID, "it must look like http://HOST:PORT");

    AUTO(freep) char *host = copy_part(url, parts[URL_HOST], "");
    AUTO(freep) char *port = copy_part(url, parts[URL_PORT], "80");
    if (strtol(port, NULL, 10) > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "it must look like http://HOST:PORT");
    char *prefix = copy_part(url, parts[URL_PATH], "");
    for (size_t size = strlen(prefix); size > 0 && prefix[size - 1] == '/'; size--)
        prefix[size - 1] = '\0';
    *endpoint = (struct endpoint){.authority = text_format("%s:%s", host, port), .prefix = prefix};

    bool is_bracketed = host[0] == '[';
    if (is_bracketed)
        host[strlen(host) - 1] = '\0';
    return resolve(is_bracketed ? host + 1 : host, port, endpoint, err);
}

struct endpoint endpoint_of_unix_socket(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    struct endpoint endpoint = {
        .authority = text_copy("localhost"),
        .prefix = text_copy(""),
        .address_size = sizeof address,
    };
    memcpy(&endpoint.address, &address, sizeof address);
    return endpoint;
}

void endpoint_free(struct endpoint *endpoint)
{
    free(endpoint->authority);
    free(endpoint->prefix);
}
