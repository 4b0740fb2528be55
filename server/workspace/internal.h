/* What the workspace's routes share. Private to server/workspace. */
#pragma once

#include "common/process/process_tree.h"
#include "common/process/worker_pool.h"
#include "server/workspace/system_metrics.h"
#include "server/workspace/workspace.h"

struct workspace {
    struct workspace_settings settings;
    struct account own_account; /* whose name may be unknown */
    struct process_trees process_trees;
    LIST_HEAD(, task) tasks; /* the newest first */
    LIST_HEAD(, watcher) watchers;
    struct cpu_ticks ticks;
    bool is_closed;
};

/* The handlers. Each takes the workspace. */
typedef bool workspace_handler(void *workspace, const struct http_call *call, struct error *err);

workspace_handler download_file, upload_files;

workspace_handler filesystem_stat, filesystem_make_dir, filesystem_move, filesystem_remove,
    filesystem_list_dir;

workspace_handler watchers_stream, watchers_create, watchers_get_events, watchers_remove;
void watchers_close(struct workspace *workspace, const struct error *why);

workspace_handler commands_start, commands_connect, commands_list, commands_send_input,
    commands_close_stdin, commands_send_signal, commands_update, commands_stream_input;
