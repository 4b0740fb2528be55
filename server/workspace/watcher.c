#include "server/workspace/watcher.h"

#include "common/http/reply.h"
#include "protocol/emit.h"
#include "protocol/random.h"
#include "server/workspace/connect.h"
#include "server/workspace/event_backlog.h"
#include "server/workspace/identity.h"
#include "server/workspace/inotify.h"
#include "server/workspace/paths.h"
#include "support/timer.h"

enum {
    MAX_WATCHERS = 1024,
    EVENTS_PER_BATCH = 2000, /* the most that are delivered in one iteration of the event loop */
};

/*
 * In every state but WATCHER_IDLE and WATCHER_FAILED, the watcher's one `work` is in the worker
 * pool. Until that work is done, the loop must not touch the watcher's `inotify`.
 */
enum watcher_state {
    WATCHER_STARTING,      /* adding the inotify watches */
    WATCHER_IDLE,          /* waiting for events in its inotify queue */
    WATCHER_READING,       /* reading events, and then delivering them in batches */
    WATCHER_READING_STALE, /* reading, but a poll came after the read began and needs a new read */
    WATCHER_FAILING,       /* delivering the events before a failure, and removing the watches */
    WATCHER_FAILED,        /* waiting to report the failure to the client */
    WATCHER_REMOVED,       /* out of the workspace's list, and waiting for its work to be done */
    WATCHER_CLOSING,       /* removing the inotify watches, after which the watcher is freed */
};

struct watcher {
    struct workspace *workspace;
    LIST_ENTRY(watcher) link;
    enum watcher_kind kind;
    enum watcher_state state;
    struct identity identity;
    struct inotify_tree inotify;
    struct work work;
    size_t delivered_count; /* how many of inotify.events have been delivered */
    struct event_backlog backlog;
    struct error failure; /* valid in WATCHER_FAILING and WATCHER_FAILED */

    /* Only for a streaming watcher. */
    struct rpc_stream *stream; /* NULL once the stream has closed itself */

    /* Only for a polled watcher. */
    char id[UUID_SIZE];                   /* empty until the watcher has started */
    struct http_request *waiting_request; /* the unanswered CreateWatcher call or poll, if any */
    struct event *expiry_timer;
};

static void on_started(struct work *work, const struct error *err);
static void on_events_read(struct work *work, const struct error *err);

static struct watcher *watcher_of(struct work *work)
{
    return CONTAINER_OF(work, struct watcher, work);
}

/* Work for the worker threads. */

/* Submits the watcher's next piece of work. */
static void submit_work(struct watcher *watcher, bool (*run)(struct work *, struct error *),
                        void (*done)(struct work *, const struct error *))
{
    watcher->work = (struct work){
        .run = run,
        .done = done,
        .account = watcher->identity.worker_account,
        .queue = WORK_QUEUE_WATCHES,
    };
    worker_pool_submit(watcher->workspace->settings.workers, &watcher->work);
}

static bool start_inotify(struct work *work, struct error *err)
{
    return inotify_tree_start(&watcher_of(work)->inotify, err);
}

static bool read_inotify(struct work *work, struct error *err)
{
    return inotify_tree_read(&watcher_of(work)->inotify, err);
}

/* Does nothing. The trip through the worker pool lets the loop serve others between two batches. */
static bool yield_to_loop(struct work *work, struct error *err)
{
    return true;
}

/* Removes the inotify watches. That takes milliseconds, which is too long for the loop. */
static bool close_inotify(struct work *work, struct error *err)
{
    inotify_tree_free(&watcher_of(work)->inotify);
    return true;
}

/* Gives a failed watcher's watches back, since its client may be slow to learn of the failure. */
static bool release_watches(struct work *work, struct error *err)
{
    directory_map_clear(&watcher_of(work)->inotify.map);
    return true;
}

/* Frees a watcher whose `inotify` holds nothing. */
static void watcher_free(struct watcher *watcher)
{
    identity_free(&watcher->identity);
    event_backlog_free(&watcher->backlog);
    free(watcher);
}

static void on_inotify_closed(struct work *work, const struct error *err)
{
    watcher_free(watcher_of(work));
}

/* States. */

/* Changes the watcher's state, and starts whatever the new state waits for. */
static void set_state(struct watcher *watcher, enum watcher_state state)
{
    watcher->state = state;
    switch (state) {
    case WATCHER_STARTING:
        submit_work(watcher, start_inotify, on_started);
        break;
    case WATCHER_READING:
        submit_work(watcher, read_inotify, on_events_read);
        break;
    case WATCHER_CLOSING:
        submit_work(watcher, close_inotify, on_inotify_closed);
        break;
    case WATCHER_IDLE:
    case WATCHER_READING_STALE:
    case WATCHER_FAILING:
    case WATCHER_FAILED:
    case WATCHER_REMOVED:
        break;
    }
}

void watcher_remove(struct watcher *watcher, const struct error *reason)
{
    if (watcher->stream != NULL)
        rpc_stream_end(watcher->stream, reason);
    if (watcher->waiting_request != NULL)
        connect_reply_error(watcher->waiting_request, reason);
    if (watcher->expiry_timer != NULL)
        event_free(watcher->expiry_timer);
    LIST_REMOVE(watcher, link);
    watcher->workspace->watcher_count--;
    bool has_work = watcher->state != WATCHER_IDLE && watcher->state != WATCHER_FAILED;
    set_state(watcher, has_work ? WATCHER_REMOVED : WATCHER_CLOSING);
}

void watcher_remove_all(struct workspace *workspace, const struct error *reason)
{
    while (!LIST_EMPTY(&workspace->watchers))
        watcher_remove(LIST_FIRST(&workspace->watchers), reason);
}

static void on_stream_closed(void *arg)
{
    struct watcher *watcher = arg;
    watcher->stream = NULL;
    watcher_remove(watcher, NULL);
}

static void on_expired(evutil_socket_t fd, short what, void *arg)
{
    struct watcher *watcher = arg;
    if (watcher->waiting_request == NULL)
        watcher_remove(watcher, NULL);
}

/* Records that a polled watcher's call has been answered, and starts the wait for the next. */
static void await_next_poll(struct watcher *watcher)
{
    watcher->waiting_request = NULL;
    int timeout_ms = watcher->workspace->settings.watcher_timeout_ms;
    if (timeout_ms > 0)
        timer_start(watcher->expiry_timer, timeout_ms);
}

/* Delivering events. */

/*
 * Moves the next batch of the events that have been read to the backlog. Returns true if more are
 * left. If the backlog is full, the watcher fails, and the rest are dropped.
 */
static bool deliver_batch(struct watcher *watcher)
{
    struct list *events = &watcher->inotify.events;
    for (int i = 0; watcher->delivered_count < events->count; i++) {
        if (i == EVENTS_PER_BATCH)
            return true;
        char **event = &events->items[watcher->delivered_count++];
        if (!event_backlog_add(&watcher->backlog, *event, &watcher->failure)) {
            set_state(watcher, WATCHER_FAILING);
            break;
        }
        free(*event);
        *event = NULL;
    }
    list_free(events);
    watcher->delivered_count = 0;
    return false;
}

/* Sends a streaming watcher's events as far as its client keeps up, and then any failure. */
static void send_backlog(void *arg)
{
    struct watcher *watcher = arg;
    event_backlog_send(&watcher->backlog, watcher->stream);
    if (watcher->state == WATCHER_FAILED && event_backlog_is_empty(&watcher->backlog))
        watcher_remove(watcher, &watcher->failure);
}

/* Answers the waiting poll with the events, or with the failure once no events are left. */
static void answer_poll(struct watcher *watcher)
{
    if (watcher->state == WATCHER_FAILED && event_backlog_is_empty(&watcher->backlog)) {
        watcher_remove(watcher, &watcher->failure);
        return;
    }
    event_backlog_reply(&watcher->backlog, watcher->waiting_request);
    await_next_poll(watcher);
}

/* Goes on reading if events have come while the watcher had work, and else makes it idle. */
static void read_or_wait(struct watcher *watcher)
{
    inotify_instance_read(watcher->workspace->inotify);
    if (inotify_queue_is_empty(&watcher->inotify.map.queue)) {
        inotify_tree_settle(&watcher->inotify);
        set_state(watcher, WATCHER_IDLE);
    } else {
        set_state(watcher, WATCHER_READING);
    }
}

static void update_client(struct watcher *watcher)
{
    if (watcher->waiting_request != NULL)
        answer_poll(watcher);
    else if (watcher->kind == WATCHER_KIND_STREAMING)
        send_backlog(watcher);
}

static void on_watches_released(struct work *work, const struct error *err)
{
    struct watcher *watcher = watcher_of(work);
    if (watcher->state == WATCHER_REMOVED) {
        set_state(watcher, WATCHER_CLOSING);
        return;
    }
    set_state(watcher, WATCHER_FAILED);
    update_client(watcher);
}

/* Leaves the reading states, after every event that was read has been delivered. */
static void finish_reading(struct watcher *watcher)
{
    if (watcher->state == WATCHER_READING_STALE) {
        set_state(watcher, WATCHER_READING);
    } else if (watcher->state == WATCHER_FAILING) {
        submit_work(watcher, release_watches, on_watches_released);
    } else {
        read_or_wait(watcher);
        update_client(watcher);
    }
}

/* Delivers one batch of events. Called after a read, and again for each further batch. */
static void on_events_read(struct work *work, const struct error *err)
{
    struct watcher *watcher = watcher_of(work);
    if (watcher->state == WATCHER_REMOVED) {
        set_state(watcher, WATCHER_CLOSING);
        return;
    }
    if (err != NULL) {
        watcher->failure = *err;
        set_state(watcher, WATCHER_FAILING);
    }
    bool has_more = deliver_batch(watcher);
    if (watcher->kind == WATCHER_KIND_STREAMING)
        event_backlog_send(&watcher->backlog, watcher->stream);
    if (has_more)
        submit_work(watcher, yield_to_loop, on_events_read);
    else
        finish_reading(watcher);
}

void watcher_wake_all(void *arg)
{
    const struct workspace *workspace = arg;
    struct watcher *watcher;
    LIST_FOREACH(watcher, &workspace->watchers, link)
        if (watcher->state == WATCHER_IDLE && !inotify_queue_is_empty(&watcher->inotify.map.queue))
            set_state(watcher, WATCHER_READING);
}

struct watcher *watcher_find(const struct workspace *workspace, const char *id)
{
    if (id[0] == '\0')
        return NULL;
    struct watcher *watcher;
    LIST_FOREACH(watcher, &workspace->watchers, link)
        if (strcmp(watcher->id, id) == 0)
            return watcher;
    return NULL;
}

void watcher_poll(struct watcher *watcher, struct http_request *request)
{
    if (watcher->waiting_request != NULL) {
        http_reply_json(request, span_of("{}"));
        return;
    }

    inotify_instance_read(watcher->workspace->inotify);

    /* Unless the watcher has failed already, finish_reading answers the request. */
    watcher->waiting_request = request;
    if (watcher->state == WATCHER_IDLE)
        set_state(watcher, WATCHER_READING);
    else if (watcher->state == WATCHER_READING)
        set_state(watcher, WATCHER_READING_STALE);
    else if (watcher->state == WATCHER_FAILED)
        answer_poll(watcher);
}

/* Starting. */

/* Tells the client that the directory is being watched, or why it cannot be. */
static void on_started(struct work *work, const struct error *err)
{
    struct watcher *watcher = watcher_of(work);
    if (watcher->state == WATCHER_REMOVED) {
        set_state(watcher, WATCHER_CLOSING);
        return;
    }
    if (err != NULL) {
        watcher->failure = *err;
        set_state(watcher, WATCHER_FAILED);
        watcher_remove(watcher, &watcher->failure);
        return;
    }
    read_or_wait(watcher);
    if (watcher->kind == WATCHER_KIND_STREAMING) {
        rpc_stream_send(watcher->stream, span_of("{\"start\":{}}"));
        return;
    }
    random_uuid(watcher->id);
    AUTO(buffer_free) struct buffer reply = {0};
    emit_object_of(&reply, "watcherId", span_of(watcher->id));
    http_reply_json(watcher->waiting_request, buffer_span(&reply));
    watcher->expiry_timer = timer_new(watcher->workspace->settings.base, on_expired, watcher);
    await_next_poll(watcher);
}

/* Fills in the watcher's identity and its inotify settings from the call. */
static bool read_settings(struct watcher *watcher, struct http_request *request, struct error *err)
{
    if (!identity_from_request(watcher->workspace, request, &watcher->identity, err))
        return false;
    json_auto_t *message = NULL;
    if (!connect_read_message(request, &message, err))
        return false;
    const char *given;
    if (!connect_get_text(message, "path", &given, err))
        return false;

    struct inotify_tree *inotify = &watcher->inotify;
    inotify->is_recursive = json_is_true(connect_get(message, "recursive"));
    inotify->includes_entries = json_is_true(connect_get(message, "includeEntry"));
    inotify->allows_network_mounts = json_is_true(connect_get(message, "allowNetworkMounts"));
    return identity_resolve_path(&watcher->identity, given, &inotify->root, err);
}

bool watcher_start(struct workspace *workspace, struct http_request *request,
                   enum watcher_kind kind, struct error *err)
{
    static const struct rpc_stream_type stream_type = {
        .keepalive_message = "{\"keepalive\":{}}",
        .on_closed = on_stream_closed,
        .on_caught_up = send_backlog,
    };
    if (workspace->watcher_count >= MAX_WATCHERS)
        return error_set(err, ERROR_LIMIT,
                         "there are too many watchers; the limit is %d, so stop some",
                         MAX_WATCHERS);
    struct watcher *watcher = NEW(struct watcher);
    *watcher = (struct watcher){
        .workspace = workspace,
        .kind = kind,
        .inotify.map.queue.instance = workspace->inotify,
    };
    if (!read_settings(watcher, request, err)) {
        watcher_free(watcher);
        return false;
    }
    LIST_INSERT_HEAD(&workspace->watchers, watcher, link);
    workspace->watcher_count++;
    inotify_instance_read(workspace->inotify); /* so that the new watcher gets no earlier event */
    set_state(watcher, WATCHER_STARTING);
    if (kind == WATCHER_KIND_STREAMING)
        watcher->stream = rpc_stream_open(workspace->settings.base, request, &stream_type, watcher);
    else
        watcher->waiting_request = request;
    return true;
}
