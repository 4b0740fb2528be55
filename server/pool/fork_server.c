#include "server/pool/fork_server.h"

#include "protocol/document.h"
#include "protocol/emit.h"
#include "server/supervisor/kernel.h"
#include "support/processes.h"
#include "support/timer.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum {
    PACKET_SIZE = 64 * 1024
};

struct warm_template {
    const struct template_observer *observer;
    void *arg;
    struct child_watch process;
    struct tail *tail;
    struct event *readable;
    struct event *deadline;
    char *loading;
    char *why;      /* it is about to end */
    json_t *stamps; /* once it is ready: directories, and their times of change in nanoseconds */
};

static void replace_text(char **field, const char *text)
{
    free(*field);
    *field = text != NULL ? text_copy(text) : NULL;
}

static void handle(struct warm_template *warm, json_t *message)
{
    const char *loading = document_text(json_object_get(message, "loading"));
    const char *refused = document_text(json_object_get(message, "refused"));
    json_t *stamps = json_object_get(message, "stamps");

    if (warm->stamps != NULL) {
        evtimer_del(warm->deadline);
        pid_t pid = (pid_t)json_number_value(json_object_get(message, "pid"));
        warm->observer->forked(warm->arg, pid, refused != NULL ? refused : "");
    } else if (loading != NULL) {
        replace_text(&warm->loading, loading);
        timer_start(warm->deadline, KERNEL_START_DEADLINE_MS);
    } else if (refused != NULL) {
        replace_text(&warm->why, refused);
    } else if (stamps != NULL) {
        evtimer_del(warm->deadline);
        replace_text(&warm->loading, NULL);
        warm->stamps = json_incref(stamps);
        warm->observer->ready(warm->arg, warm);
    }
}

/* Returns whether there was a packet. */
static bool receive(struct warm_template *warm)
{
    char packet[PACKET_SIZE];
    ssize_t size = recv(event_get_fd(warm->readable), packet, sizeof packet, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        event_del(warm->readable);

    json_auto_t *message = NULL;
    struct error err;
    if (size > 0 && document_parse((struct span){packet, (size_t)size}, &message, &err))
        handle(warm, message);
    return size > 0;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    receive(arg);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct warm_template *warm = arg;
    replace_text(&warm->why, "it did not answer in time");
    kill(warm->process.pid, SIGKILL);
}

static void on_ended(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct warm_template *warm = CONTAINER_OF(watch, struct warm_template, process);
    processes_signal_session(pid, SIGKILL);
    while (receive(warm))
        continue;

    AUTO(freep) char *how = exit_status_describe(exit_status);
    AUTO(freep) char *why = warm->why ? text_copy(warm->why) : text_format("Python %s", how);
    AUTO(freep) char *module = warm->loading ? text_copy(warm->loading) : NULL;
    warm->observer->ended(warm->arg, warm, module, why);
}

bool template_start(const struct supervisor *supervisor, const struct kernelspec *spec,
                    const char *cwd, const struct template_observer *observer, void *arg,
                    struct warm_template **out, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");
    AUTO(closep) int its_fd = ends[1];

    struct warm_template *warm = NEW(struct warm_template);
    *warm = (struct warm_template){
        .observer = observer,
        .arg = arg,
        .process.ended = on_ended,
        .readable = memory_check(
            event_new(supervisor->base, ends[0], EV_READ | EV_PERSIST, on_readable, warm)),
        .deadline = timer_new(supervisor->base, on_deadline, warm),
    };
    pid_t pid;
    if (!supervisor_launch(supervisor, (struct launch){spec, "", cwd, its_fd, NULL}, &pid,
                           &warm->tail, err) ||
        !reaper_watch(supervisor->reaper, &warm->process, pid, err)) {
        template_freep(&warm);
        return false;
    }
    event_add(warm->readable, NULL);
    timer_start(warm->deadline, KERNEL_START_DEADLINE_MS);
    *out = warm;
    return true;
}

void template_freep(struct warm_template **pointer)
{
    struct warm_template *warm = *pointer;
    if (warm == NULL)
        return;
    *pointer = NULL;
    if (warm->process.pid != 0)
        processes_signal_session(warm->process.pid, SIGKILL);
    reaper_unwatch(&warm->process);

    int fd = event_get_fd(warm->readable);
    event_free(warm->readable);
    close(fd);
    event_free(warm->deadline);
    tail_free(warm->tail);
    json_decref(warm->stamps);
    free(warm->loading);
    free(warm->why);
    free(warm);
}

bool template_is_stale(const struct warm_template *warm)
{
    const char *directory;
    json_t *stamp;
    json_object_foreach(warm->stamps, directory, stamp) {
        struct stat info = {0};
        stat(directory, &info);
        long long now_ns = info.st_mtim.tv_sec * 1000000000LL + info.st_mtim.tv_nsec;
        if (document_text(stamp) == NULL || now_ns != strtoll(document_text(stamp), NULL, 10))
            return true;
    }
    return false;
}

/* If the order does not get through, the template has died or its deadline will pass. */
void template_order(struct warm_template *warm, const char *connection_file)
{
    AUTO(buffer_free) struct buffer order = {0};
    emit_object_of(&order, "connection_file", span_of(connection_file));
    send(event_get_fd(warm->readable), order.data, order.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    timer_start(warm->deadline, KERNEL_FORK_DEADLINE_MS);
}
