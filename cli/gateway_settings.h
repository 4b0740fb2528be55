/*
 * The command-line options of `cellrun gateway`. That subcommand (gateway.c) only prints their
 * help, or runs the program cellrun-gateway (gateway_main.c), which parses them.
 */
#pragma once

#include "common/options/options.h"
#include "common/process/account.h"
#include "common/process/limits.h"

#define GATEWAY_DEFAULT_DOMAIN "cellrun.localhost"

/* --domain */
struct gateway_domain {
    char *name;
    int port; /* the one that clients connect to; 0 if the gateway listens on that one */
};

/* The parsed options, which gateway_settings.c describes. The struct owns its strings. */
struct gateway_settings {
    char *host;
    int port;
    char *api_key;
    struct list origins;
    struct account account; /* whom sandboxes run as; zeroed for the gateway's own user */
    bool is_check_only;     /* exit after the start-up check, without listening */
    int parent_pid;         /* 0 for none */
    char *templates_path;   /* NULL if only the built-in template is wanted */
    char *node;             /* NULL if the host has no Node */

    struct gateway_domain domain;
    char *tls_certificate_path; /* NULL, as is the key's, if the gateway's own CA is used */
    char *tls_key_path;

    char *state_dir; /* NULL for the default */
    char *runtime;
    int max_image_mb;
    int max_builds;
    int build_timeout_ms;
    char *image; /* NULL if the built-in template is a host template */

    /* The defaults for templates. */
    char *python;
    struct list preload;
    struct limits limits;
    bool has_files_on_disk;
    int disk_mb; /* 0 for the default */
    int pool_size;

    /* These are added to every template. */
    struct list folders;
    struct list writable_folders;

    char *client_template;
    struct list client_allow_out;
    int client_timeout_ms;
    bool are_clients_offline;

    char *secrets_key_path; /* NULL for the default */
    int max_store_mb;
    int save_timeout_ms;
    int frozen_timeout_ms;

    int max_sandboxes;
    int slot_wait_ms;
    int max_upload_mb;
    int max_output_mb; /* 0 for the default */
    int header_timeout_ms;
    int body_timeout_ms;
    char *cgroup_root;
    bool is_quiet;
    bool logs_json;
};

/* The file name of the gateway's executable, which lies beside `cellrun`. */
#define GATEWAY_PROGRAM "cellrun-gateway"

/* The table from which the options are parsed, and from which their help is printed. */
extern const struct option_row gateway_options[];

/*
 * Parses the NULL-terminated `arguments` and the CELLRUN_* variables into the zeroed *settings, and
 * fills in the defaults, including a random API key. Erases a given key from this process's
 * arguments and environment. The caller calls gateway_settings_free, even after a failure.
 */
MUST_USE bool gateway_settings_read(char **arguments, struct gateway_settings *settings,
                                    struct error *err);

void gateway_settings_free(struct gateway_settings *settings);
