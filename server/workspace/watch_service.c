/*
 * Handles the calls of the Connect service filesystem.Filesystem that watch a directory. WatchDir
 * streams the events. CreateWatcher, GetWatcherEvents and RemoveWatcher let a client poll for them.
 */
#include "common/http/reply.h"
#include "server/workspace/connect.h"
#include "server/workspace/watcher.h"

bool watch_service_watch_dir(void *workspace, struct http_request *request, struct error *err)
{
    if (!watcher_start(workspace, request, WATCHER_KIND_STREAMING, err))
        connect_reply_stream_error(request, err);
    return true;
}

bool watch_service_create(void *workspace, struct http_request *request, struct error *err)
{
    return watcher_start(workspace, request, WATCHER_KIND_POLLED, err);
}

/* Finds the watcher that the "watcherId" in the call's message names. */
static bool find_watcher(const struct workspace *workspace, struct http_request *request,
                         struct watcher **watcher, struct error *err)
{
    json_auto_t *message = NULL;
    if (!connect_read_message(request, &message, err))
        return false;
    const char *id;
    if (!connect_get_text(message, "watcherId", &id, err))
        return false;
    *watcher = watcher_find(workspace, id);
    if (*watcher == NULL)
        return error_set(
            err, ERROR_NOT_FOUND,
            "there is no watcher %s; a watcher that is not polled expires (--watcher-timeout)", id);
    return true;
}

bool watch_service_get_events(void *workspace, struct http_request *request, struct error *err)
{
    struct watcher *watcher;
    if (!find_watcher(workspace, request, &watcher, err))
        return false;
    watcher_poll(watcher, request);
    return true;
}

bool watch_service_remove(void *workspace, struct http_request *request, struct error *err)
{
    struct watcher *watcher;
    if (!find_watcher(workspace, request, &watcher, err))
        return false;
    struct error reason;
    error_set(&reason, ERROR_NOT_FOUND, "the watcher has been removed");
    watcher_remove(watcher, &reason);
    http_reply_json(request, span_of("{}"));
    return true;
}
