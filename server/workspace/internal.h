/*
 * The state of the workspace (workspace.h), and the request handlers that workspace.c routes to.
 * Only files in server/workspace include this header.
 */
#pragma once

#include "common/process/process_tree.h"
#include "common/process/worker_pool.h"
#include "server/workspace/system_metrics.h"
#include "server/workspace/workspace.h"

struct workspace {
    struct workspace_settings settings;
    struct account own_account;         /* the server's user; `name` is NULL if the uid has none */
    struct process_trees process_trees; /* tracks the descendants of commands */
    LIST_HEAD(, command) commands;      /* running and recently finished, newest first */
    LIST_HEAD(, watcher) watchers;
    struct cpu_ticks cpu_ticks; /* as of the last GET /metrics */
    bool is_closed;             /* workspace_close has been called */
};

/*
 * Handles one route; `workspace` is a struct workspace. A handler that returns true has answered
 * the request, or will answer it later. If it returns false, the HTTP server answers with `err`.
 */
typedef bool workspace_handler(void *workspace, const struct http_call *call, struct error *err);

/* GET /files (download.c) and POST /files (upload.c). */
workspace_handler download_file;
workspace_handler upload_files;

/* The calls of the Connect service filesystem.Filesystem, except watches (filesystem_service.c). */
workspace_handler filesystem_service_stat;
workspace_handler filesystem_service_make_dir;
workspace_handler filesystem_service_move;
workspace_handler filesystem_service_remove;
workspace_handler filesystem_service_list_dir;

/* The calls of filesystem.Filesystem that watch a directory (watch_service.c). */
workspace_handler watch_service_watch_dir;
workspace_handler watch_service_create;
workspace_handler watch_service_get_events;
workspace_handler watch_service_remove;

/* The calls of the Connect service process.Process (process_service.c). */
workspace_handler process_service_start;
workspace_handler process_service_connect;
workspace_handler process_service_list;
workspace_handler process_service_send_input;
workspace_handler process_service_close_stdin;
workspace_handler process_service_send_signal;
workspace_handler process_service_update;
workspace_handler process_service_stream_input;
