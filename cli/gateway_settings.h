/* The options of `cellrun gateway`. */
#pragma once

#include "common/options/options.h"
#include "common/process/account.h"
#include "common/process/limits.h"

/* Owns what it points to. */
struct gateway_settings {
    char *host;
    int port;
    char *api_key;
    struct list origins;
    struct account account;
    bool only_checks;

    char *templates;
    char *python;
    char *node;
    struct list preload;
    struct limits limits;
    int disk_mb;
    int pool;

    int max_sandboxes;
    int slot_wait_ms;
    int max_upload_mb;
    char *cgroup_root;
    bool logs_json;
};

#define GATEWAY_PROGRAM "cellrun-gateway"

extern const struct option_row gateway_options[];

/* Fills in the defaults, and removes the key from this process's arguments and environment. */
MUST_USE bool gateway_settings_read(char **arguments, struct gateway_settings *settings,
                                    struct error *err);

void gateway_settings_free(struct gateway_settings *settings);
