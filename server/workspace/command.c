#include "server/workspace/command.h"

#include "common/http/reply.h"
#include "protocol/emit.h"
#include "server/workspace/rpc_stream.h"
#include "support/timer.h"

#include <sodium.h>

enum {
    REMEMBERED_MS = 30000
};

struct listener {
    struct task *task;
    struct feed *feed;
    LIST_ENTRY(listener) link;
};

/* Listeners. */

static void broadcast(const struct task *task, struct span message)
{
    const struct listener *listener;
    LIST_FOREACH(listener, &task->listeners, link)
        feed_send(listener->feed, message);
}

static void keep_pace_with_slowest(struct task *task)
{
    bool is_behind = false;
    const struct listener *listener;
    LIST_FOREACH(listener, &task->listeners, link)
        is_behind |= feed_is_behind(listener->feed);
    pipes_pause(task->pipes, is_behind);
}

static void on_caught_up(void *arg)
{
    const struct listener *listener = arg;
    keep_pace_with_slowest(listener->task);
}

static void on_listener_gone(void *arg)
{
    AUTO(freep) struct listener *listener = arg;
    LIST_REMOVE(listener, link);
    keep_pace_with_slowest(listener->task);
}

static void end_listeners(struct task *task, const struct error *err)
{
    for (struct listener *listener = LIST_FIRST(&task->listeners), *next; listener;
         listener = next) {
        next = LIST_NEXT(listener, link);
        feed_end(listener->feed, err);
        free(listener);
    }
    LIST_INIT(&task->listeners);
}

/* In Go's words, as envd has them. */
static void announce_end(struct task *task)
{
    struct exit_status exit_status = task->exit_status;
    AUTO(freep) char *signal_name = text_normalize(strsignal(exit_status.signal));
    AUTO(freep)
    char *status = exit_status.signal != 0 ? text_format("signal: %s", signal_name)
                                           : text_format("exit status %d", exit_status.status);
    int code = exit_status.signal != 0 ? -1 : exit_status.status;
    AUTO(buffer_free) struct buffer json = {0};
    buffer_printf(&json, "{\"event\":{\"end\":{\"exitCode\":%d,\"exited\":%s", code,
                  emit_flag(exit_status.signal == 0));
    emit_text_member(&json, "status", status);
    if (code != 0)
        emit_text_member(&json, "error", status);
    buffer_add_text(&json, "}}}");
    broadcast(task, buffer_span(&json));
    end_listeners(task, NULL);
}

void task_add_listener(struct task *task, const struct http_call *call)
{
    static const struct feed_kind kind = {"{\"event\":{\"keepalive\":{}}}", on_listener_gone,
                                          on_caught_up};
    struct listener *listener = NEW(struct listener);
    listener->task = task;
    listener->feed = feed_open(task->workspace->settings.base, call, &kind, listener);
    LIST_INSERT_HEAD(&task->listeners, listener, link);

    AUTO(freep) char *start = text_format("{\"event\":{\"start\":{\"pid\":%d}}}", task->pid);
    feed_send(listener->feed, span_of(start));
    if (task->pipes == NULL)
        announce_end(task);
}

static void on_output(void *arg, const char *stream, struct span bytes)
{
    struct task *task = arg;
    if (LIST_EMPTY(&task->listeners))
        return;
    AUTO(buffer_free) struct buffer json = {0};
    buffer_printf(&json, "{\"event\":{\"data\":{\"%s\":\"", stream);
    size_t size = sodium_base64_encoded_len(bytes.size, sodium_base64_VARIANT_ORIGINAL);
    sodium_bin2base64(buffer_reserve(&json, size), size, (const unsigned char *)bytes.data,
                      bytes.size, sodium_base64_VARIANT_ORIGINAL);
    json.size += size - 1;
    buffer_add_text(&json, "\"}}}");
    broadcast(task, buffer_span(&json));
    keep_pace_with_slowest(task);
}

/* Its end. */

static void task_free(struct task *task)
{
    reaper_unwatch(&task->watch);
    pipes_free(task->pipes);
    event_free(task->timer);
    json_decref(task->order);
    free(task);
}

static void end_if_over(void *arg)
{
    struct task *task = arg;
    if (task->pipes == NULL || task->watch.pid != 0 || task->signals_on_the_way > 0 ||
        !(pipes_have_ended(task->pipes) || task->was_signalled || pipes_are_terminal(task->pipes)))
        return;
    pipes_drain(task->pipes);
    pipes_free(task->pipes);
    task->pipes = NULL;
    announce_end(task);
    timer_start(task->timer, REMEMBERED_MS);
}

static void on_exited(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct task *task = CONTAINER_OF(watch, struct task, watch);
    task->exit_status = exit_status;
    end_if_over(task);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct task *task = arg;
    if (task->pipes != NULL) {
        task_signal(task, SIGKILL, NULL);
    } else {
        LIST_REMOVE(task, link);
        task_free(task);
    }
}

void tasks_close(struct workspace *workspace, const struct error *why)
{
    for (struct task *task = LIST_FIRST(&workspace->tasks), *next; task != NULL; task = next) {
        next = LIST_NEXT(task, link);
        end_listeners(task, why);
        event_del(task->timer);
        task->is_abandoned = true;
        if (task->signals_on_the_way == 0)
            task_free(task);
    }
    LIST_INIT(&workspace->tasks);
}

/* Signals. */

struct volley {
    struct work work;
    struct task *task;
    uint64_t mark;
    pid_t leader; /* 0 if it has exited, since its pid may be another's by now */
    int number;
    struct evhttp_request *request;
};

static bool send_signals(struct work *work, struct error *err)
{
    const struct volley *volley = CONTAINER_OF(work, struct volley, work);
    process_tree_signal(volley->mark, volley->leader, volley->number);
    return true;
}

static void on_signalled(struct work *work, const struct error *err)
{
    AUTO(freep) struct volley *volley = CONTAINER_OF(work, struct volley, work);
    struct task *task = volley->task;
    if (--task->signals_on_the_way == 0 && task->is_abandoned)
        task_free(task);
    else
        end_if_over(task);
    if (volley->request != NULL)
        http_reply_json(volley->request, span_of("{}"));
}

void task_signal(struct task *task, int number, struct evhttp_request *request)
{
    struct volley *volley = NEW(struct volley);
    *volley = (struct volley){
        .work = {.run = send_signals, .done = on_signalled, .is_urgent = true},
        .task = task,
        .mark = task->mark,
        .leader = task->watch.pid,
        .number = number,
        .request = request,
    };
    task->was_signalled = true;
    task->signals_on_the_way++;
    worker_pool_submit(task->workspace->settings.workers, &volley->work);
}

/* Its start. */

bool task_start(struct workspace *workspace, const struct http_call *call, json_t *order,
                struct pipes_order pipes, struct spawn_plan plan, struct error *err)
{
    static const struct pipes_observer observer = {on_output, end_if_over};
    struct event_base *base = workspace->settings.base;
    struct task *task = NEW(struct task);
    *task = (struct task){
        .workspace = workspace,
        .order = json_incref(order),
        .mark = process_trees_new_mark(&workspace->process_trees),
        .watch.ended = on_exited,
        .timer = timer_new(base, on_timer, task),
    };
    plan.mark = task->mark;
    if (!pipes_spawn(base, pipes, plan, &observer, task, &task->pipes, &task->pid, err) ||
        !reaper_watch(workspace->settings.reaper, &task->watch, task->pid, err)) {
        task_free(task);
        return false;
    }
    LIST_INSERT_HEAD(&workspace->tasks, task, link);

    /* The listener's deadline comes first, so that it is told of a timeout and not of a kill. */
    task_add_listener(task, call);
    long timeout_ms = feed_timeout_ms(call->request);
    if (timeout_ms > 0)
        timer_start(task->timer, timeout_ms);
    return true;
}
