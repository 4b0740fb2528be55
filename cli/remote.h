/* For the subcommands that talk to a running server. */
#pragma once

#include "common/http/client.h"
#include "common/options/options.h"

#include <jansson.h>

struct remote {
    struct endpoint endpoint;
    int port;
    char *token;
    char *token_in_file;
};

/* The rows for settings that have a field `remote`. */
/* clang-format off */
#define REMOTE_OPTIONS(type)                                                                       \
    {"url", "URL", NULL, "The server. Default: http://localhost:PORT.", option_parse_url,          \
     offsetof(type, remote.endpoint)},                                                             \
    {"port", "PORT", "49999", "The port of a server on this machine.", option_parse_port,          \
     offsetof(type, remote.port)},                                                                 \
    {"token", "TOKEN", NULL, "The server's token.", option_parse_token,                            \
     offsetof(type, remote.token)},                                                                \
    {"token-file", "PATH", NULL, "Read the token from this file.", option_parse_token_file,        \
     offsetof(type, remote.token_in_file)}
/* clang-format on */

void remote_free(struct remote *remote);

/* Borrowed for the call. */
struct remote_request {
    enum evhttp_cmd_type method;
    const char *path;
    const json_t *body; /* may be NULL */
    int deadline_ms;    /* 0 for none */
};

/* Makes the request, and hands over each line of the reply as it comes, if it is JSON. */
MUST_USE bool remote_call(struct remote *remote, struct remote_request request,
                          void (*take)(void *arg, struct span line), void *arg, struct error *err);

/* Adds a member unless `text` is NULL. Fails if it is not UTF-8. */
MUST_USE bool remote_add_text(json_t *body, const char *name, const char *text, struct error *err);
