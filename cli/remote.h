/* A blocking HTTP client, for the subcommands that talk to a running server. */
#pragma once

#include "common/http/fetch.h"
#include "common/options/options.h"

#include <jansson.h>

/* Which server to talk to, as its options say. */
struct remote {
    struct endpoint endpoint;
    int port;
    char *token;
    char *token_in_file;
};

/* The options that fill in a struct remote, for a settings struct `type` with a field `remote`. */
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

/* remote_call borrows it only for the call. */
struct remote_request {
    enum http_method method;
    const char *path;
    const json_t *body; /* may be NULL */
    int deadline_ms;    /* 0 for none */
};

/*
 * Makes the request, and calls `on_line` with each line of the reply as it arrives. Fails unless
 * the status is 200 and every line is JSON.
 */
MUST_USE bool remote_call(struct remote *remote, struct remote_request request,
                          void (*on_line)(void *arg, struct span line), void *arg,
                          struct error *err);

/* Like remote_call, but calls `on_head` with the head of a 200, and then hangs up. */
MUST_USE bool remote_call_for_head(struct remote *remote, struct remote_request request,
                                   void (*on_head)(void *arg, const struct http_head *head),
                                   void *arg, struct error *err);

/* Adds a string member to `body`, unless `text` is NULL. Fails if `text` is not UTF-8. */
MUST_USE bool remote_add_text(json_t *body, const char *name, const char *text, struct error *err);
