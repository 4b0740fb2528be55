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
    int watcher_count;
    struct inotify_instance *inotify; /* shared by the watchers */
    struct cpu_ticks cpu_ticks;       /* as of the last GET /metrics */
    bool is_closed;                   /* workspace_close has been called */
};

/* GET /files (download.c) and POST /files (upload.c). */
http_handler download_file;
http_handler upload_files;

/* The calls of the Connect service filesystem.Filesystem, except watches (filesystem_service.c). */
http_handler filesystem_service_stat;
http_handler filesystem_service_make_dir;
http_handler filesystem_service_move;
http_handler filesystem_service_remove;
http_handler filesystem_service_list_dir;

/* The calls of filesystem.Filesystem that watch a directory (watch_service.c). */
http_handler watch_service_watch_dir;
http_handler watch_service_create;
http_handler watch_service_get_events;
http_handler watch_service_remove;

/* The calls of the Connect service process.Process (process_service.c, stream_input.c). */
http_handler process_service_start;
http_handler process_service_connect;
http_handler process_service_list;
http_handler process_service_send_input;
http_handler process_service_close_stdin;
http_handler process_service_send_signal;
http_handler process_service_update;
http_handler process_service_stream_input;
