/*
 * The workspace serves the E2B SDKs' `files`, `commands` and `pty` calls. In E2B's own sandboxes, a
 * daemon called envd serves this API. The server creates one workspace, and adds its routes to each
 * of its HTTP servers. Call these functions on the event loop's thread.
 */
#pragma once

#include "common/http/server.h"
#include "common/process/account.h"
#include "common/process/oom_monitor.h"
#include "common/process/reaper.h"
#include "common/process/worker_pool.h"

#include <jansson.h>
#include <sys/resource.h>

/* Gets the variables that POST /envs?contexts=all has changed. */
struct variables_listener {
    void (*changed)(void *arg, json_t *variables);
    void *arg;
};

/* Everything that these fields point to is borrowed, and must outlive the workspace. */
struct workspace_settings {
    struct event_base *base;
    struct reaper *reaper;
    struct worker_pool *workers;
    struct oom_monitor *oom_monitor;
    const char *home;     /* the default user's "~" and base of relative paths */
    const char *workdir;  /* if set, the base of every user's relative paths instead */
    bool allows_any_user; /* `account` is only the default, and file calls have root's rights */
    const struct account *account; /* the account of --user; zeroed without that flag */
    const struct list *variables;  /* NAME=value, for the environment of commands */
    json_t *sandbox_variables;     /* more such variables, which /envs shows and changes */
    struct variables_listener variables_listener;
    const struct rlimit *descriptor_limit; /* the RLIMIT_NOFILE of commands */
    int max_upload_mb;                     /* for one upload, after decompression */
    int watcher_timeout_ms; /* how long a polled watcher lasts without a poll; 0 for ever */
};

struct workspace;

/* Creates a workspace. To end it, call workspace_close and then workspace_free. */
struct workspace *workspace_new(struct workspace_settings settings);

/* Makes `server` answer the workspace's routes. May be called for several servers. */
void workspace_add_routes(struct workspace *workspace, struct http_server *server);

/*
 * Begins the shutdown: ends every streaming call with an error, stops the watchers, and has the
 * commands killed. Later calls that would touch a file or start a command fail.
 */
void workspace_close(struct workspace *workspace);

/*
 * Runs the event loop until the worker pool is idle, and then frees the workspace. Call it after
 * workspace_close, and before freeing the HTTP servers, because finishing work answers requests.
 */
void workspace_free(struct workspace *workspace);
