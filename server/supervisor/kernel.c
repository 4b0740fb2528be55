#include "server/supervisor/kernel.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "protocol/utf8.h"
#include "server/supervisor/request.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/timer.h"

#include <signal.h>

enum kernel_state {
    KERNEL_NEW,
    KERNEL_STARTING, /* waiting for its kernel_info reply, and for a sign of life on iopub */
    KERNEL_READY,
    KERNEL_KILLED,   /* waiting for the process to end */
    KERNEL_DRAINING, /* the process has ended; waiting for the last of its output */
};

enum {
    PROBE_AGAIN_MS = 25,
    HUNG_UP_DEADLINE_MS = 900, /* a kernel that is dying closes its sockets first */
    DRAIN_DEADLINE_MS = 500,   /* a process that left the session may be holding the sockets open */
};

struct kernel {
    const struct supervisor *supervisor;
    struct kernel_options options;
    const struct kernel_observer *observer;
    void *arg;
    struct kernel **tracker;

    enum kernel_state state;
    struct child_watch process;
    struct limiter *limiter;
    struct limits limits;
    struct runtime_dir *runtime_dir;
    struct link *link;
    struct request *request;
    struct tail *tail;
    struct tail *stdout_tail; /* of a stock kernel */
    struct buffer printed;    /* the start of a character */
    struct event *deadline;
    struct event *probe_timer;

    struct buffer info;
    bool heard; /* on iopub, since it last connected */
    bool moving;
    bool needs_enclosing;
    bool is_enclosing;
    bool was_ready;
    struct buffer why; /* it died, or is being killed */
};

/* Starting. */

static void send_while_starting(struct kernel *kernel, const char *type, struct span content)
{
    char id[MESSAGE_ID_SIZE];
    struct error err;
    if (!link_send(kernel->link, CHANNEL_SHELL, type, (struct message){.content = content}, id,
                   &err))
        kernel_kill(kernel, "was killed because it took no requests");
}

static void probe(struct kernel *kernel)
{
    send_while_starting(kernel, "kernel_info_request", (struct span){0});
}

void kernel_change_directory(struct kernel *kernel, const char *cwd)
{
    AUTO(buffer_free) struct buffer content = {0};
    emit_object_of(&content, "cwd", span_of(cwd));

    kernel->moving = true;
    if (kernel->state == KERNEL_READY) {
        kernel->state = KERNEL_STARTING;
        timer_start(kernel->deadline, KERNEL_FORK_DEADLINE_MS);
    }
    send_while_starting(kernel, "cellrun_move_request", buffer_span(&content));
}

static void on_probe_timer(evutil_socket_t fd, short what, void *arg)
{
    probe(arg);
}

static void advance_start(struct kernel *kernel);

static void on_limits_applied(void *arg, const struct error *err)
{
    struct kernel *kernel = arg;
    kernel->is_enclosing = false;
    if (err != NULL) {
        AUTO(freep) char *why = text_format("could not be given its limits: %s", err->text);
        kernel_kill(kernel, why);
    }
    advance_start(kernel);
}

static void enclose(struct kernel *kernel)
{
    kernel->needs_enclosing = false;
    kernel->is_enclosing = true;
    limiter_apply(kernel->limiter, kernel->process.pid, kernel->limits, on_limits_applied, kernel);
}

void kernel_set_limits(struct kernel *kernel, struct limits limits)
{
    kernel->limits = limits;
    kernel->needs_enclosing |= limits_any(limits);
}

static void advance_start(struct kernel *kernel)
{
    if (kernel->state != KERNEL_STARTING || kernel->info.size == 0 || !kernel->heard ||
        kernel->moving || kernel->is_enclosing)
        return;
    if (kernel->needs_enclosing) { /* by now it has started its helpers, if it has any */
        enclose(kernel);
        return;
    }
    evtimer_del(kernel->probe_timer);
    evtimer_del(kernel->deadline);
    runtime_dir_release_ports(kernel->runtime_dir);
    kernel->state = KERNEL_READY;
    kernel->was_ready = true;
    kernel->observer->ready(kernel->arg);
}

/* A kernel publishes into the void until our subscription reaches it, so we ask until we hear. */
static void receive_while_starting(struct kernel *kernel, const struct message *message)
{
    if (scan_is(message_type(message), "kernel_info_reply")) {
        buffer_clear(&kernel->info);
        buffer_add(&kernel->info, message->content.data, message->content.size);
        timer_start(kernel->probe_timer, PROBE_AGAIN_MS);
    }
    if (scan_is(message_type(message), "cellrun_move_reply"))
        kernel->moving = false;
    advance_start(kernel);
}

/* Dying. */

static void signal_session(const struct kernel *kernel, int number)
{
    if (kernel->process.pid != 0)
        processes_signal_session(kernel->process.pid, number);
}

void kernel_kill(struct kernel *kernel, const char *why)
{
    if (kernel->state == KERNEL_KILLED || kernel->state == KERNEL_DRAINING)
        return;
    buffer_add_text(&kernel->why, why);
    if (kernel->state == KERNEL_NEW) {
        kernel->state = KERNEL_DRAINING;
        timer_start(kernel->deadline, 0);
        return;
    }
    kernel->state = KERNEL_KILLED;
    evtimer_del(kernel->deadline);
    kill(kernel->process.pid, SIGKILL); /* the rest of its session follows when it has ended */
}

static void on_process_ended(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct kernel *kernel = CONTAINER_OF(watch, struct kernel, process);
    processes_signal_session(pid, SIGKILL);
    if (kernel->state != KERNEL_KILLED || exit_status.signal != SIGKILL) {
        buffer_clear(&kernel->why);
        AUTO(freep) char *why = exit_status_describe(exit_status);
        buffer_add_text(&kernel->why, why);
    }
    kernel->state = KERNEL_DRAINING;
    evtimer_del(kernel->probe_timer);
    bool output_may_follow = kernel->heard && request_is_open(kernel->request);
    timer_start(kernel->deadline, output_may_follow ? DRAIN_DEADLINE_MS : 0);
}

static void on_hung_up(void *arg)
{
    struct kernel *kernel = arg;
    kernel->heard = false;
    if (kernel->state == KERNEL_DRAINING)
        timer_start(kernel->deadline, 0);
    else if (kernel->state == KERNEL_READY)
        timer_start(kernel->deadline, HUNG_UP_DEADLINE_MS);
}

static void report_death(struct kernel *kernel)
{
    struct tail *tails[] = {kernel->tail, kernel->stdout_tail};
    for (size_t i = 0; i < COUNT_OF(tails); i++) {
        struct span said = tails[i] != NULL ? tail_text(tails[i]) : (struct span){0};
        if (!kernel->was_ready && said.size > 0)
            buffer_printf(&kernel->why, ": %.*s", (int)said.size, said.data);
    }

    AUTO(buffer_free) struct buffer why = kernel->why;
    kernel->why = (struct buffer){0};
    kernel->observer->died(kernel->arg, buffer_text(&why));
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct kernel *kernel = arg;
    if (kernel->state == KERNEL_STARTING)
        kernel_kill(kernel, "did not answer in time");
    else if (kernel->state == KERNEL_READY)
        kernel_kill(kernel, "was killed because it closed its sockets, as an exec does");
    else if (link_has_input(kernel->link))
        timer_start(kernel->deadline, 0);
    else
        report_death(kernel);
}

/* Serving. */

static void on_received(void *arg, enum channel_name channel, const struct message *message)
{
    struct kernel *kernel = arg;
    tail_read_now(kernel->stdout_tail); /* it was written before this was sent */
    if (channel == CHANNEL_IOPUB && !kernel->was_ready)
        kernel->heard = true;
    /* A fork can answer its move before we have been told its pid. */
    if (kernel->state == KERNEL_NEW || kernel->state == KERNEL_STARTING)
        receive_while_starting(kernel, message);
    else
        request_receive(kernel->request, channel, message);
}

static void on_printed(void *arg, struct span bytes)
{
    struct kernel *kernel = arg;

    /* ipykernel publishes these bytes itself, and then passes them on. */
    if (!request_is_open(kernel->request) ||
        scan_is(scan_member(kernel_info(kernel), "implementation"), "ipython"))
        return;
    buffer_add(&kernel->printed, bytes.data, bytes.size);
    size_t size = utf8_complete_size(buffer_span(&kernel->printed));
    if (size > 0)
        kernel->observer->printed(kernel->arg, (struct span){kernel->printed.data, size});
    buffer_drop(&kernel->printed, size);
}

static void on_asked(void *arg, struct span content)
{
    struct kernel *kernel = arg;
    kernel->observer->asked(kernel->arg, content);
}

static void on_output(void *arg, const struct message *message)
{
    struct kernel *kernel = arg;
    kernel->observer->output(kernel->arg, message);
}

static void on_finished(void *arg, struct span reply)
{
    struct kernel *kernel = arg;
    kernel->observer->finished(kernel->arg, reply);
}

static void on_signal(void *arg)
{
    signal_session(arg, SIGINT);
}

static void on_given_up(void *arg, const char *why)
{
    kernel_kill(arg, why);
}

bool kernel_is_idle(const struct kernel *kernel)
{
    return kernel->state == KERNEL_READY && !request_is_open(kernel->request);
}

bool kernel_ignored_interrupt(const struct kernel *kernel)
{
    return request_is_overdue(kernel->request);
}

bool kernel_take_oom_kill(struct kernel *kernel)
{
    return limiter_take_oom_kill(kernel->limiter);
}

struct usage kernel_usage(const struct kernel *kernel)
{
    return kernel->process.pid != 0 ? processes_session_usage(kernel->process.pid)
                                    : (struct usage){0};
}

struct span kernel_info(const struct kernel *kernel)
{
    return buffer_span(&kernel->info);
}

bool kernel_has_feature(const struct kernel *kernel, const char *feature)
{
    struct span features = scan_member(kernel_info(kernel), "cellrun_features");
    struct span item;
    for (struct scan_cursor cursor = scan_items(features); scan_next_item(&cursor, &item);)
        if (scan_is(item, feature))
            return true;
    return false;
}

void kernel_request(struct kernel *kernel, const char *type, struct message request)
{
    tail_read_now(kernel->stdout_tail);
    buffer_clear(&kernel->printed);
    kernel_take_oom_kill(kernel); /* an earlier one is not this request's doing */
    request_send(kernel->request, type, request);
}

bool kernel_awaits_input(const struct kernel *kernel)
{
    return request_awaits_answer(kernel->request);
}

void kernel_send_input(struct kernel *kernel, struct span line)
{
    request_answer(kernel->request, line);
}

void kernel_interrupt(struct kernel *kernel)
{
    request_interrupt(kernel->request);
}

/* Making and freeing. */

bool kernel_new(const struct supervisor *supervisor, struct kernel_options options,
                const struct kernel_observer *observer, void *arg, struct kernel **out,
                struct error *err)
{
    static const struct link_observer link_observer = {on_received, on_hung_up};
    static const struct request_observer request_observer = {on_output, on_asked, on_finished,
                                                             on_signal, on_given_up};

    struct kernel *kernel = NEW(struct kernel);
    *kernel = (struct kernel){
        .supervisor = supervisor,
        .options = options,
        .observer = observer,
        .arg = arg,
        .limiter = limiter_new(supervisor->cgroup_root),
        .needs_enclosing = true,
        .process.ended = on_process_ended,
        .deadline = timer_new(supervisor->base, on_deadline, kernel),
        .probe_timer = timer_new(supervisor->base, on_probe_timer, kernel),
    };
    const struct account *account = supervisor->settings.account;
    if (!supervisor_check_descriptors(err) ||
        !runtime_dir_create(options.transport, options.scheme, &kernel->runtime_dir, err) ||
        (account_is_other(account) &&
         !runtime_dir_chown(kernel->runtime_dir, account->uid, account->gid, err)) ||
        !link_new(supervisor, runtime_dir_connection(kernel->runtime_dir), !options.is_stock,
                  &link_observer, kernel, &kernel->link, err)) {
        kernel_free(kernel);
        return false;
    }
    kernel->request = request_new(supervisor, kernel->link, options.interrupt_by_message,
                                  &request_observer, kernel);
    *out = kernel;
    return true;
}

void kernel_free(struct kernel *kernel)
{
    if (kernel == NULL)
        return;
    if (kernel->tracker != NULL)
        *kernel->tracker = NULL;
    signal_session(kernel, SIGKILL);
    reaper_unwatch(&kernel->process);
    limiter_free(kernel->limiter);
    request_free(kernel->request);
    link_free(kernel->link);
    runtime_dir_free(kernel->runtime_dir);
    tail_free(kernel->tail);
    tail_free(kernel->stdout_tail);
    buffer_free(&kernel->printed);
    event_free(kernel->deadline);
    event_free(kernel->probe_timer);
    buffer_free(&kernel->info);
    buffer_free(&kernel->why);
    free(kernel);
}

void kernel_abandon(struct kernel *kernel, struct child_watch *heir)
{
    signal_session(kernel, SIGKILL);
    reaper_transfer_watch(&kernel->process, heir);
}

const char *kernel_connection_file(const struct kernel *kernel)
{
    return runtime_dir_connection_file(kernel->runtime_dir);
}

void kernel_set_observer(struct kernel *kernel, const struct kernel_observer *observer, void *arg)
{
    kernel->observer = observer;
    kernel->arg = arg;
}

void kernel_track(struct kernel *kernel, struct kernel **pointer)
{
    kernel->tracker = pointer;
}

bool kernel_adopt(struct kernel *kernel, pid_t pid, int deadline_ms, struct error *err)
{
    if (!reaper_watch(kernel->supervisor->reaper, &kernel->process, pid, err))
        return false;
    if (kernel->state != KERNEL_NEW) { /* it was killed while it had no process */
        processes_signal_session(pid, SIGKILL);
        return true;
    }
    kernel->state = KERNEL_STARTING;
    timer_start(kernel->deadline, deadline_ms);
    probe(kernel);
    if (kernel->tail == NULL) /* a fork has no helpers to wait for */
        enclose(kernel);
    return true;
}

bool kernel_spawn(struct kernel *kernel, const struct kernelspec *spec, const char *cwd,
                  struct error *err)
{
    const struct launch launch = {spec, kernel_connection_file(kernel), cwd, STDIN_FILENO,
                                  kernel->options.is_stock ? &kernel->stdout_tail : NULL};
    pid_t pid;
    if (!supervisor_launch(kernel->supervisor, launch, &pid, &kernel->tail, err))
        return false;
    if (kernel->stdout_tail != NULL)
        tail_listen(kernel->stdout_tail, on_printed, kernel);
    return kernel_adopt(kernel, pid, KERNEL_START_DEADLINE_MS, err);
}
