/* A kernel's state machine: the handshake that makes it ready, and the handling of its death. */
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "server/supervisor/kernel_internal.h"
#include "support/processes.h"
#include "support/timer.h"

#include <signal.h>

enum {
    NO_DEADLINE = -1,
    PROBE_INTERVAL_MS = 25,

    /* A dying kernel closes its sockets before it exits, so a disconnected one gets this long. */
    DISCONNECTED_DEADLINE_MS = 900,

    /* Draining needs a limit: a process that left the session may be holding the sockets open. */
    DRAIN_DEADLINE_MS = 500,

    /* From SIGTERM to SIGKILL, for a kernel that has output to deliver first. */
    FLUSH_DEADLINE_MS = 1000,
};

/* Enters `state`. on_deadline runs if the kernel is still in that state after `deadline_ms`. */
static void set_state(struct kernel *kernel, enum kernel_state state, int deadline_ms)
{
    kernel->state = state;
    if (deadline_ms == NO_DEADLINE)
        evtimer_del(kernel->deadline_timer);
    else
        timer_start(kernel->deadline_timer, deadline_ms);

    if (state == KERNEL_READY || state == KERNEL_DRAINING)
        evtimer_del(kernel->probe_timer);
    if (state == KERNEL_READY)
        kernel->was_ever_ready = true;
}

/* Resource limits. */

static void become_ready_if_possible(struct kernel *kernel);

static void on_limits_applied(void *arg, const struct error *err)
{
    struct kernel *kernel = arg;
    bool have_changed = kernel->limits_state == LIMITS_CHANGED_WHILE_APPLYING;
    kernel->limits_state = have_changed ? LIMITS_PENDING : LIMITS_APPLIED;
    if (err != NULL) {
        AUTO(freep) char *why = text_format("could not be given its limits: %s", err->text);
        kernel_kill(kernel, why);
    }
    become_ready_if_possible(kernel);
}

static void apply_limits(struct kernel *kernel)
{
    kernel->limits_state = LIMITS_APPLYING;
    kernel->oom_watch.leader = kernel->process.pid;
    limiter_apply(kernel->limiter, kernel->process.pid, kernel->limits, on_limits_applied, kernel);
}

void kernel_set_limits(struct kernel *kernel, struct limits limits)
{
    kernel->limits = limits;
    if (!limits_any(limits))
        return;
    if (kernel->limits_state == LIMITS_APPLYING)
        kernel->limits_state = LIMITS_CHANGED_WHILE_APPLYING;
    else if (kernel->limits_state == LIMITS_APPLIED)
        kernel->limits_state = LIMITS_PENDING;
}

/* Starting. */

static void send_while_starting(struct kernel *kernel, const char *type, struct message message)
{
    char id[MESSAGE_ID_SIZE];
    struct error err;
    if (!kernel_client_send(kernel->client, CHANNEL_SHELL, type, message, id, &err))
        kernel_kill(kernel, "was killed because it took no requests");
}

/*
 * Sends a kernel_info_request, which also makes the kernel publish its status on iopub. Whatever a
 * kernel publishes before our subscription reaches it is lost. So the probe is repeated after each
 * reply, and the kernel is not ready until a message has arrived on iopub.
 *
 * The probe's metadata tells our own kernels to wait for as long as we do not read their output.
 */
static void send_probe(struct kernel *kernel)
{
    struct message probe = {0};
    if (!kernel->options.is_third_party)
        probe.metadata = span_of("{\"cellrun_server\":true}");
    send_while_starting(kernel, "kernel_info_request", probe);
}

static void on_probe_timer(evutil_socket_t fd, short what, void *arg)
{
    send_probe(arg);
}

static void on_listening(void *arg)
{
    struct kernel *kernel = arg;
    listen_watch_free(kernel->listen_watch);
    kernel->listen_watch = NULL;

    struct error err;
    if (!kernel_client_connect(kernel->client, true, &err)) {
        AUTO(freep) char *why = text_format("could not be reached: %s", err.text);
        kernel_kill(kernel, why);
    } else if (kernel->state == KERNEL_STARTING) {
        send_probe(kernel);
    }
}

bool kernel_connect(struct kernel *kernel, struct error *err)
{
    if (!kernel->options.starts_slowly && !kernel->options.is_third_party)
        return kernel_client_connect(kernel->client, false, err);
    kernel->listen_watch =
        listen_watch_new(kernel->supervisor->base, runtime_dir_connection(kernel->runtime_dir),
                         on_listening, kernel);
    return true;
}

static void become_ready_if_possible(struct kernel *kernel)
{
    if (kernel->state != KERNEL_STARTING || kernel->info.size == 0 || !kernel->is_iopub_connected ||
        kernel->awaits_move_reply)
        return;

    /* The limits come last, so that they also cover any helper processes that the kernel starts. */
    if (kernel->limits_state == LIMITS_PENDING)
        apply_limits(kernel);
    if (kernel->limits_state != LIMITS_APPLIED)
        return;

    runtime_dir_release_ports(kernel->runtime_dir);
    set_state(kernel, KERNEL_READY, NO_DEADLINE);
    kernel->observer->ready(kernel->arg);
}

void kernel_receive_while_starting(struct kernel *kernel, const struct message *message)
{
    if (scan_is(message_type(message), "kernel_info_reply")) {
        buffer_clear(&kernel->info);
        buffer_add(&kernel->info, message->content.data, message->content.size);
        timer_start(kernel->probe_timer, PROBE_INTERVAL_MS);
    }
    if (scan_is(message_type(message), "cellrun_move_reply"))
        kernel->awaits_move_reply = false;
    become_ready_if_possible(kernel);
}

bool kernel_adopt(struct kernel *kernel, pid_t pid, int deadline_ms, struct error *err)
{
    if (!reaper_watch(kernel->supervisor->reaper, &kernel->process, pid, err))
        return false;
    if (kernel->state != KERNEL_NEW) { /* kernel_kill was called before there was a process */
        processes_signal_session(pid, SIGKILL);
        return true;
    }
    set_state(kernel, KERNEL_STARTING, deadline_ms);
    if (kernel->listen_watch == NULL)
        send_probe(kernel);

    /* A fork starts no helper processes, so its limits can be applied during the handshake. */
    bool is_fork = kernel->stderr_tail == NULL;
    if (is_fork)
        apply_limits(kernel);
    return true;
}

void kernel_change_directory(struct kernel *kernel, const char *cwd)
{
    AUTO(buffer_free) struct buffer content = {0};
    emit_object_of(&content, "cwd", span_of(cwd));

    kernel->awaits_move_reply = true;
    if (kernel->state == KERNEL_READY)
        set_state(kernel, KERNEL_STARTING, KERNEL_FORK_DEADLINE_MS);
    send_while_starting(kernel, "cellrun_move_request",
                        (struct message){.content = buffer_span(&content)});
}

/* Dying. */

void kernel_kill(struct kernel *kernel, const char *why)
{
    if (kernel->state == KERNEL_KILLED || kernel->state == KERNEL_DRAINING)
        return;
    buffer_add_text(&kernel->death_reason, why);
    if (kernel->state == KERNEL_NEW) {
        set_state(kernel, KERNEL_DRAINING, 0);
        return;
    }

    /* A paused kernel holds output, which SIGKILL would lose. On SIGTERM, it sends that and dies.
     */
    bool holds_output = request_wants_pause(kernel->request);
    request_advance_output(kernel->request, OUTPUT_ENDING);
    set_state(kernel, KERNEL_KILLED, holds_output ? FLUSH_DEADLINE_MS : NO_DEADLINE);

    /* on_process_exited kills the rest of the session. */
    processes_signal_one(kernel->process.pid, holds_output ? SIGTERM : SIGKILL);
}

void kernel_on_exit_notice(struct kernel *kernel, enum channel_name channel)
{
    request_advance_output(kernel->request, OUTPUT_ENDING);
    if (channel != CHANNEL_IOPUB)
        return;

    /* The notice is the kernel's last output, and the kernel waits to hear that it has arrived. */
    char id[MESSAGE_ID_SIZE];
    struct error err;
    if (!kernel_client_send(kernel->client, CHANNEL_CONTROL, "cellrun_exit_ack",
                            (struct message){0}, id, &err))
        kernel_kill(kernel, "was killed because it took no requests");
}

static void on_process_exited(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct kernel *kernel = CONTAINER_OF(watch, struct kernel, process);
    if (kernel->state == KERNEL_KILLED)
        oom_watch_stop(&kernel->oom_watch);
    else
        oom_watch_end(&kernel->oom_watch, exit_status);
    processes_signal_session(pid, SIGKILL);

    request_advance_output(kernel->request, OUTPUT_FINAL);

    bool died_of_our_kill = kernel->state == KERNEL_KILLED &&
                            (exit_status.signal == SIGKILL || exit_status.signal == SIGTERM);
    if (!died_of_our_kill) {
        buffer_clear(&kernel->death_reason);
        AUTO(freep) char *why = exit_status_describe(exit_status);
        buffer_add_text(&kernel->death_reason, why);
    }
    bool output_may_follow = kernel->is_iopub_connected && request_is_active(kernel->request);
    set_state(kernel, KERNEL_DRAINING, output_may_follow ? DRAIN_DEADLINE_MS : 0);
}

void kernel_on_disconnected(void *arg)
{
    struct kernel *kernel = arg;
    kernel->is_iopub_connected = false;
    if (kernel->state == KERNEL_DRAINING)
        timer_start(kernel->deadline_timer, 0);
    else if (kernel->state == KERNEL_READY)
        timer_start(kernel->deadline_timer, DISCONNECTED_DEADLINE_MS);
}

/* Calls the observer's `died`, quoting the last output of a kernel that failed to start. */
static void report_death(struct kernel *kernel)
{
    struct tail *tails[] = {kernel->stderr_tail, kernel->stdout_tail};
    for (size_t i = 0; i < COUNT_OF(tails); i++) {
        struct span output = tails[i] != NULL ? tail_text(tails[i]) : (struct span){0};
        if (!kernel->was_ever_ready && output.size > 0)
            buffer_printf(&kernel->death_reason, ": %.*s", (int)output.size, output.data);
    }

    /* Move the reason out of the kernel, because the callback may free the kernel. */
    AUTO(buffer_free) struct buffer why = kernel->death_reason;
    kernel->death_reason = (struct buffer){0};
    kernel->observer->died(kernel->arg, buffer_text(&why));
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct kernel *kernel = arg;
    if (kernel->state == KERNEL_STARTING)
        kernel_kill(kernel, "did not answer in time");
    else if (kernel->state == KERNEL_READY)
        kernel_kill(kernel, "was killed because it closed its sockets, as an exec does");
    else if (kernel->state == KERNEL_KILLED)
        processes_signal_one(kernel->process.pid, SIGKILL);
    else if (kernel_client_has_input(kernel->client))
        timer_start(kernel->deadline_timer, 0); /* keep draining */
    else
        report_death(kernel);
}

void kernel_lifecycle_init(struct kernel *kernel)
{
    kernel->process.ended = on_process_exited;
    kernel->limiter = limiter_new(kernel->supervisor->cgroup_root, OOM_SCORE_USER_CODE);
    oom_watch_start(&kernel->oom_watch, kernel->supervisor->oom_monitor);
    kernel->deadline_timer = timer_new(kernel->supervisor->base, on_deadline, kernel);
    kernel->probe_timer = timer_new(kernel->supervisor->base, on_probe_timer, kernel);
}
