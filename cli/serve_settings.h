/* The options of `cellrun serve`. */
#pragma once

#include "common/options/options.h"
#include "server/contexts/settings.h"

/* Owns what it points to. */
struct serve_settings {
    char *host;
    int port;
    int listen_fd; /* 0 for none */
    char *cwd;
    char *python;
    char *node;
    struct list preload;
    int spares;
    struct endpoint envd;

    bool has_workspace;
    int workspace_port;
    int max_upload_mb;

    char *token;
    char *token_in_file;
    bool no_auth;
    struct list origins;
    struct account account;

    struct policy policy;
    int interrupt_grace_ms;
    int max_data_mb;
    int max_body_mb;
    int max_header_kb;
    char *cgroup_root;
    bool logs_json;
};

extern const struct option_row serve_options[];

/* Fills in the defaults, and removes the token from this process's arguments and environment. */
MUST_USE bool serve_settings_read(char **arguments, struct serve_settings *settings,
                                  struct error *err);

void serve_settings_free(struct serve_settings *settings);
