/*
 * The settings of `cellrun serve`, and the table of options that fills them in from the command
 * line and the environment. The help texts in that table, in serve_settings.c, say what each option
 * does.
 */
#pragma once

#include "common/http/client.h"
#include "common/options/options.h"
#include "server/contexts/settings.h"

/* Most fields hold the option of the same name. The struct owns what it points to. */
struct serve_settings {
    char *host;
    int port;
    int listen_fd;      /* an inherited socket to serve on instead of any port; 0 for none */
    int fork_server_fd; /* 0 for none */
    /*
     * Requests may act as any user, HOME and PATH stay as they are, and the server neither waits
     * for Python nor needs it.
     */
    bool is_image_sandbox;
    bool tunnels_ports;
    bool has_checkpoints;
    bool is_restored;
    int parent_pid; /* 0 for none */
    char *cwd;
    char *python;
    char *node; /* NULL for the default */
    struct list preload;
    int spares;
    struct endpoint envd; /* --envd-url; zeroed if it was not given */

    bool has_workspace; /* --workspace */
    int workspace_port;
    int max_upload_mb;
    int watcher_timeout_ms;

    char *token;           /* from --token or --token-file; NULL if there is none */
    char *token_from_file; /* what --token-file held; serve_settings_read copies it to `token` */
    bool no_auth;
    struct list origins;    /* --allow-origin */
    struct account account; /* --user */

    struct context_quotas quotas; /* the timeouts and limits for contexts and cells */
    int interrupt_grace_ms;
    int max_data_mb;
    int max_body_mb;
    int max_header_kb;
    int header_timeout_ms;
    int body_timeout_ms;
    char *cgroup_root;
    bool logs_json; /* --log-format json */
};

/* The options, for options_parse and for --help. The table ends with a zeroed row. */
extern const struct option_row serve_options[];

/*
 * Parses the options into *settings, which must be zeroed, and fills in the defaults. Also removes
 * the token from this process's arguments and environment, so that cells cannot read it there. The
 * caller frees *settings even on failure.
 */
MUST_USE bool serve_settings_read(char **arguments, struct serve_settings *settings,
                                  struct error *err);

/* Frees what the settings point to, but not the struct itself. */
void serve_settings_free(struct serve_settings *settings);
