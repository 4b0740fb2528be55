/* The SDKs' files, commands and terminals: the API that envd serves in E2B's own sandboxes. */
#pragma once

#include "common/http/server.h"
#include "common/process/account.h"
#include "common/process/reaper.h"
#include "common/process/worker_pool.h"

#include <jansson.h>
#include <sys/resource.h>

/* All of it is borrowed, and outlives the workspace. */
struct workspace_settings {
    struct event_base *base;
    struct reaper *reaper;
    struct worker_pool *workers;
    const char *home;
    const struct account *account;         /* of --user; a zeroed one without */
    const struct list *variables;          /* for every command */
    json_t *sandbox_variables;             /* the same, but /envs shows and sets them */
    const struct rlimit *descriptor_limit; /* of commands */
    int max_upload_mb;
};

struct workspace;

struct workspace *workspace_new(struct workspace_settings settings);

void workspace_add_routes(struct workspace *workspace, struct http_server *server);

/* Ends every stream with an error, and refuses whatever comes later. */
void workspace_close(struct workspace *workspace);

/* After workspace_close, and before the servers are freed. Runs the loop until its work is done. */
void workspace_free(struct workspace *workspace);
