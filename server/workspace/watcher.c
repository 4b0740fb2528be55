/* Both kinds of watch on a directory: those that stream their events, and those that are asked. */
#include "common/http/reply.h"
#include "protocol/random.h"
#include "server/workspace/connect.h"
#include "server/workspace/identity.h"
#include "server/workspace/inotify.h"
#include "server/workspace/paths.h"
#include "server/workspace/rpc_stream.h"
#include "support/memory.h"

enum {
    MAX_QUEUE_MB = 32,
    EVENTS_PER_TURN = 2000, /* of the loop */
};

/* It has one chore at a time, and while that runs, the lookout is the chore's alone. */
struct watcher {
    struct workspace *workspace;
    struct visitor visitor;
    struct lookout lookout;
    struct work work;
    size_t passed_on; /* of the lookout's events */
    bool is_busy;
    bool is_dismissed;
    struct event *readable; /* NULL until it has started */
    LIST_ENTRY(watcher) link;

    struct feed *feed; /* NULL for one that is asked; the rest is for that kind */
    char id[UUID_SIZE];
    struct evhttp_request *asker; /* waits for the chore */
    bool must_collect_again;      /* the asker came after the chore had begun */
    struct buffer queue;          /* events, with commas between */
    bool has_failed;
    struct error failure;
};

/* Urgent, because Linux keeps only so many events. */
static void begin_work(struct watcher *watcher, bool (*run)(struct work *, struct error *),
                       void (*done)(struct work *, const struct error *))
{
    watcher->is_busy = true;
    watcher->work = (struct work){
        .run = run, .done = done, .account = watcher->visitor.rights, .is_urgent = true};
    worker_pool_submit(watcher->workspace->settings.workers, &watcher->work);
}

static struct watcher *watcher_of(struct work *work)
{
    return CONTAINER_OF(work, struct watcher, work);
}

/* Ending. */

/* To close an inotify descriptor takes milliseconds. */
static bool stop_looking(struct work *work, struct error *err)
{
    lookout_free(&watcher_of(work)->lookout);
    return true;
}

static void on_stopped(struct work *work, const struct error *err)
{
    AUTO(freep) struct watcher *watcher = watcher_of(work);
    visitor_free(&watcher->visitor);
    buffer_free(&watcher->queue);
}

static void dispose_if_idle(struct watcher *watcher)
{
    if (watcher->is_busy)
        return;
    if (watcher->readable != NULL)
        event_free(watcher->readable);
    begin_work(watcher, stop_looking, on_stopped);
}

/* Whoever still listens or waits is told why. */
static void dismiss(struct watcher *watcher, const struct error *why)
{
    if (watcher->feed != NULL)
        feed_end(watcher->feed, why);
    if (watcher->asker != NULL)
        connect_refuse(watcher->asker, why);
    watcher->is_dismissed = true;
    LIST_REMOVE(watcher, link);
    dispose_if_idle(watcher);
}

void watchers_close(struct workspace *workspace, const struct error *why)
{
    for (struct watcher *watcher = LIST_FIRST(&workspace->watchers), *next; watcher;
         watcher = next) {
        next = LIST_NEXT(watcher, link);
        dismiss(watcher, why);
    }
}

static void on_client_gone(void *arg)
{
    struct watcher *watcher = arg;
    watcher->feed = NULL;
    dismiss(watcher, NULL);
}

/* Events. */

/* True if some are left for another turn. */
static bool pass_on_events(struct watcher *watcher)
{
    struct list *events = &watcher->lookout.events;
    for (int i = 0; i < EVENTS_PER_TURN && watcher->passed_on < events->count; i++) {
        AUTO(freep) char *event = events->items[watcher->passed_on];
        events->items[watcher->passed_on++] = NULL;
        if (watcher->feed != NULL) {
            AUTO(freep) char *message = text_format("{\"filesystem\":%s}", event);
            feed_send(watcher->feed, span_of(message));
        } else {
            buffer_printf(&watcher->queue, "%s%s", watcher->queue.size ? "," : "", event);
        }
    }
    if (watcher->queue.size > (size_t)MAX_QUEUE_MB * 1024 * 1024)
        watcher->has_failed = !error_set(&watcher->failure, ERROR_LIMIT,
                                         "over %d MiB of events went uncollected", MAX_QUEUE_MB);
    if (watcher->passed_on < events->count)
        return true;
    list_free(events);
    watcher->passed_on = 0;
    return false;
}

/* One that has failed gives up its events first, and then the reason. */
static void answer_asker(struct watcher *watcher)
{
    if (watcher->has_failed && watcher->queue.size == 0) {
        dismiss(watcher, &watcher->failure);
        return;
    }
    struct buffer reply = {0};
    buffer_printf(&reply, "{\"events\":[%s]}", buffer_text(&watcher->queue));
    buffer_clear(&watcher->queue);
    http_reply_buffer(watcher->asker, HTTP_STATUS_OK, "application/json", &reply);
    watcher->asker = NULL;
}

static bool collect(struct work *work, struct error *err)
{
    return lookout_collect(&watcher_of(work)->lookout, err);
}

static bool let_loop_turn(struct work *work, struct error *err)
{
    return true;
}

static void on_collected(struct work *work, const struct error *err)
{
    struct watcher *watcher = watcher_of(work);
    watcher->is_busy = false;
    if (watcher->is_dismissed) {
        dispose_if_idle(watcher);
        return;
    }
    if (err != NULL) {
        watcher->has_failed = true;
        watcher->failure = *err;
    }
    if (pass_on_events(watcher)) {
        begin_work(watcher, let_loop_turn, on_collected);
        return;
    }
    if (watcher->must_collect_again && !watcher->has_failed) {
        watcher->must_collect_again = false;
        begin_work(watcher, collect, on_collected);
        return;
    }
    if (!watcher->has_failed)
        event_add(watcher->readable, NULL);
    if (watcher->asker != NULL)
        answer_asker(watcher);
    else if (watcher->has_failed && watcher->feed != NULL)
        dismiss(watcher, &watcher->failure);
}

static void on_readable(evutil_socket_t fd, short what, void *watcher)
{
    begin_work(watcher, collect, on_collected);
}

/* Starting. */

static bool start_looking(struct work *work, struct error *err)
{
    return lookout_start(&watcher_of(work)->lookout, err);
}

static void on_started(struct work *work, const struct error *err)
{
    struct watcher *watcher = watcher_of(work);
    watcher->is_busy = false;
    if (watcher->is_dismissed) {
        dispose_if_idle(watcher);
        return;
    }
    if (err != NULL) {
        dismiss(watcher, err);
        return;
    }
    watcher->readable = memory_check(event_new(watcher->workspace->settings.base,
                                               watcher->lookout.fd, EV_READ, on_readable, watcher));
    event_add(watcher->readable, NULL);
    if (watcher->feed != NULL) {
        feed_send(watcher->feed, span_of("{\"start\":{}}"));
        return;
    }
    random_uuid(watcher->id);
    AUTO(freep) char *reply = text_format("{\"watcherId\":\"%s\"}", watcher->id);
    http_reply_json(watcher->asker, span_of(reply));
    watcher->asker = NULL;
}

static bool start(struct workspace *workspace, const struct http_call *call,
                  struct watcher **started, struct error *err)
{
    struct watcher *watcher = NEW(struct watcher);
    *watcher = (struct watcher){.workspace = workspace, .lookout = LOOKOUT_EMPTY};
    struct lookout *lookout = &watcher->lookout;
    json_auto_t *message = NULL;
    const char *given;
    if (!visitor_identify(workspace, call->request, &watcher->visitor, err) ||
        !connect_read(call->request, call->body, &message, err) ||
        !connect_text(message, "path", &given, err) ||
        !path_resolve(given, watcher->visitor.home, &lookout->root, err)) {
        on_stopped(&watcher->work, NULL);
        return false;
    }
    lookout->is_recursive = json_is_true(json_object_get(message, "recursive"));
    lookout->includes_entries = json_is_true(json_object_get(message, "includeEntry"));
    lookout->allows_network = json_is_true(json_object_get(message, "allowNetworkMounts"));
    LIST_INSERT_HEAD(&workspace->watchers, watcher, link);
    begin_work(watcher, start_looking, on_started);
    *started = watcher;
    return true;
}

/* The calls. */

bool watchers_stream(void *arg, const struct http_call *call, struct error *err)
{
    static const struct feed_kind kind = {.keepalive = "{\"keepalive\":{}}",
                                          .gone = on_client_gone};
    struct workspace *workspace = arg;
    struct watcher *watcher;
    if (!start(workspace, call, &watcher, err))
        return connect_refuse_stream(call->request, err);
    watcher->feed = feed_open(workspace->settings.base, call, &kind, watcher);
    return true;
}

bool watchers_create(void *workspace, const struct http_call *call, struct error *err)
{
    struct watcher *watcher;
    if (!start(workspace, call, &watcher, err))
        return false;
    watcher->asker = call->request;
    return true;
}

static bool find(const struct workspace *workspace, const struct http_call *call,
                 struct watcher **found, struct error *err)
{
    json_auto_t *message = NULL;
    const char *id;
    if (!connect_read(call->request, call->body, &message, err) ||
        !connect_text(message, "watcherId", &id, err))
        return false;
    LIST_FOREACH(*found, &workspace->watchers, link)
        if (id[0] != '\0' && strcmp((*found)->id, id) == 0)
            return true;
    return error_set(err, ERROR_NOT_FOUND, "there is no watcher %s", id);
}

/* The answer holds all that happened before the call. */
bool watchers_get_events(void *workspace, const struct http_call *call, struct error *err)
{
    struct watcher *watcher;
    if (!find(workspace, call, &watcher, err))
        return false;
    if (watcher->asker != NULL) { /* who will get them all */
        http_reply_json(call->request, span_of("{}"));
        return true;
    }
    watcher->asker = call->request;
    if (watcher->is_busy) {
        watcher->must_collect_again = true;
    } else if (watcher->has_failed) {
        answer_asker(watcher);
    } else {
        event_del(watcher->readable);
        begin_work(watcher, collect, on_collected);
    }
    return true;
}

bool watchers_remove(void *workspace, const struct http_call *call, struct error *err)
{
    struct watcher *watcher;
    if (!find(workspace, call, &watcher, err))
        return false;
    error_set(err, ERROR_NOT_FOUND, "the watcher has been removed");
    dismiss(watcher, err);
    http_reply_json(call->request, span_of("{}"));
    return true;
}
