/* Creates and frees kernels, and relays their requests and output. See also kernel_lifecycle.c. */
#include "server/supervisor/kernel.h"

#include "protocol/scan.h"
#include "protocol/utf8.h"
#include "server/supervisor/kernel_internal.h"
#include "support/memory.h"
#include "support/processes.h"

#include <signal.h>

static void signal_session(const struct kernel *kernel, int signal_number)
{
    if (kernel->process.pid != 0)
        processes_signal_session(kernel->process.pid, signal_number);
}

/* Callbacks from the kernel client, the stdout pipe and the request. */

static void receive_when_ready(struct kernel *kernel, enum channel_name channel,
                               const struct message *message)
{
    if (channel == CHANNEL_IOPUB && kernel->observer->published != NULL)
        kernel->observer->published(kernel->arg, message);
    request_receive(kernel->request, channel, message);
}

static void on_received(void *arg, enum channel_name channel, const struct message *message)
{
    struct kernel *kernel = arg;

    /* Deliver the stdout pipe's contents first: they were written before this message was sent. */
    tail_read_now(kernel->stdout_tail);
    if (channel == CHANNEL_IOPUB && !kernel->was_ever_ready)
        kernel->is_iopub_connected = true;

    /* KERNEL_NEW is possible because a fork can send cellrun_move_reply before we learn its pid. */
    if (scan_is(message_type(message), "cellrun_exit_notice"))
        kernel_on_exit_notice(kernel, channel);
    else if (kernel->state == KERNEL_NEW || kernel->state == KERNEL_STARTING)
        kernel_receive_while_starting(kernel, message);
    else
        receive_when_ready(kernel, channel, message);
}

static void on_stdout(void *arg, struct span bytes)
{
    struct kernel *kernel = arg;
    if (!request_is_active(kernel->request))
        return;

    /* ipykernel has published these bytes on iopub already, so they would appear twice. */
    if (scan_is(scan_member(kernel_info(kernel), "implementation"), "ipython"))
        return;

    struct buffer *text = &kernel->partial_stdout;
    buffer_add(text, bytes.data, bytes.size);
    size_t size = utf8_complete_size(buffer_span(text));
    if (size > 0)
        kernel->observer->raw_stdout(kernel->arg, (struct span){text->data, size});
    buffer_drop(text, size);
}

static void on_input_requested(void *arg, struct span content)
{
    struct kernel *kernel = arg;
    kernel->observer->input_requested(kernel->arg, content);
}

static void on_output(void *arg, const struct message *message)
{
    struct kernel *kernel = arg;
    kernel->observer->output(kernel->arg, message);
}

static void on_finished(void *arg, struct span reply)
{
    struct kernel *kernel = arg;
    oom_watch_set_busy(&kernel->oom_watch, false);
    kernel->observer->finished(kernel->arg, reply);
}

static void on_send_sigint(void *arg)
{
    signal_session(arg, SIGINT);
}

static void on_kill_kernel(void *arg, const char *why)
{
    kernel_kill(arg, why);
}

static void on_send_failed(void *arg)
{
    kernel_kill(arg, "was killed because it took no more requests");
}

/* Requests. */

/* Discards the stdout and the OOM kills from before a request, which did not cause them. */
static void discard_earlier_events(struct kernel *kernel)
{
    tail_read_now(kernel->stdout_tail);
    buffer_clear(&kernel->partial_stdout);
    free(kernel_take_oom_kill(kernel));
    oom_watch_set_busy(&kernel->oom_watch, true);
}

void kernel_request(struct kernel *kernel, const char *type, struct message request)
{
    discard_earlier_events(kernel);
    request_send(kernel->request, type, request);
}

void kernel_request_large(struct kernel *kernel, const char *type, struct message_builder builder)
{
    discard_earlier_events(kernel);
    request_send_large(kernel->request, type, builder);
}

void kernel_forward(struct kernel *kernel, const struct message *message, bool has_reply)
{
    discard_earlier_events(kernel);
    request_forward(kernel->request, message, has_reply);
}

void kernel_set_output_paused(struct kernel *kernel, bool is_paused)
{
    request_want_pause(kernel->request, is_paused);
}

bool kernel_awaits_input(const struct kernel *kernel)
{
    return request_awaits_input(kernel->request);
}

void kernel_send_input(struct kernel *kernel, struct span line)
{
    request_send_input(kernel->request, line);
}

void kernel_interrupt(struct kernel *kernel)
{
    request_interrupt(kernel->request);
}

/* Queries. */

bool kernel_is_idle(const struct kernel *kernel)
{
    return kernel->state == KERNEL_READY && !request_is_active(kernel->request);
}

bool kernel_ignored_interrupt(const struct kernel *kernel)
{
    return request_ignored_interrupt(kernel->request);
}

char *kernel_take_oom_kill(struct kernel *kernel)
{
    bool is_counted_by_monitor = oom_watch_take_kill(&kernel->oom_watch);
    if (limiter_take_oom_kill(kernel->limiter))
        return text_format("memory_mb is %d", kernel->limits.memory_mb);
    if (is_counted_by_monitor)
        return oom_monitor_describe_limit(kernel->supervisor->oom_monitor);
    return NULL;
}

struct usage kernel_usage(const struct kernel *kernel)
{
    if (kernel->process.pid == 0)
        return (struct usage){0};
    return processes_session_usage(kernel->process.pid);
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

const char *kernel_connection_file(const struct kernel *kernel)
{
    return runtime_dir_connection_file(kernel->runtime_dir);
}

/* Creating and freeing. */

/* Writes the connection file, and starts connecting to the addresses in it. */
static bool open_connection(struct kernel *kernel, struct error *err)
{
    static const struct kernel_client_observer observer = {
        .received = on_received,
        .disconnected = kernel_on_disconnected,
        .send_failed = on_send_failed,
    };

    if (!supervisor_check_descriptors(err))
        return false;
    const struct kernel_options *options = &kernel->options;
    if (!runtime_dir_create(options->transport, options->scheme, &kernel->runtime_dir, err))
        return false;

    const struct account *account = kernel->supervisor->settings.account;
    if (account_is_other(account)) {
        if (!runtime_dir_chown(kernel->runtime_dir, account->uid, account->gid, err))
            return false;
    }
    bool use_backpressure = !options->is_third_party;
    if (!kernel_client_new(kernel->supervisor, runtime_dir_connection(kernel->runtime_dir),
                           use_backpressure, &observer, kernel, &kernel->client, err))
        return false;
    return kernel_connect(kernel, err);
}

bool kernel_new(const struct supervisor *supervisor, struct kernel_options options,
                const struct kernel_observer *observer, void *arg, struct kernel **out,
                struct error *err)
{
    static const struct request_observer request_observer = {
        .output = on_output,
        .input_requested = on_input_requested,
        .finished = on_finished,
        .send_sigint = on_send_sigint,
        .kill_kernel = on_kill_kernel,
    };

    struct kernel *kernel = NEW(struct kernel);
    *kernel = (struct kernel){
        .supervisor = supervisor,
        .options = options,
        .observer = observer,
        .arg = arg,
        .state = KERNEL_NEW,
        .limits_state = LIMITS_PENDING,
    };
    kernel_lifecycle_init(kernel);
    if (!open_connection(kernel, err)) {
        kernel_free(kernel);
        return false;
    }
    kernel->request = request_new(supervisor, kernel->client, options.interrupt_by_message,
                                  &request_observer, kernel);
    *out = kernel;
    return true;
}

bool kernel_spawn(struct kernel *kernel, const struct kernelspec *spec, const char *cwd,
                  struct error *err)
{
    const struct launch_options options = {
        .spec = spec,
        .connection_file = kernel_connection_file(kernel),
        .cwd = cwd,
        .input_fd = STDIN_FILENO, /* stands for /dev/null */
        .stdout_tail = kernel->options.is_third_party ? &kernel->stdout_tail : NULL,
    };
    pid_t pid;
    if (!supervisor_launch(kernel->supervisor, options, &pid, &kernel->stderr_tail, err))
        return false;
    if (kernel->stdout_tail != NULL)
        tail_listen(kernel->stdout_tail, on_stdout, kernel);
    return kernel_adopt(kernel, pid, KERNEL_START_DEADLINE_MS, err);
}

void kernel_free(struct kernel *kernel)
{
    if (kernel == NULL)
        return;
    if (kernel->weak_pointer != NULL)
        *kernel->weak_pointer = NULL;
    signal_session(kernel, SIGKILL);
    reaper_unwatch(&kernel->process);
    oom_watch_stop(&kernel->oom_watch);
    limiter_free(kernel->limiter);
    request_free(kernel->request);
    listen_watch_free(kernel->listen_watch);
    kernel_client_free(kernel->client);
    runtime_dir_free(kernel->runtime_dir);
    tail_free(kernel->stderr_tail);
    tail_free(kernel->stdout_tail);
    buffer_free(&kernel->partial_stdout);
    event_free(kernel->deadline_timer);
    event_free(kernel->probe_timer);
    buffer_free(&kernel->info);
    buffer_free(&kernel->death_reason);
    free(kernel);
}

void kernel_abandon(struct kernel *kernel, struct child_watch *new_watch)
{
    signal_session(kernel, SIGKILL);
    reaper_transfer_watch(&kernel->process, new_watch);
}

void kernel_set_observer(struct kernel *kernel, const struct kernel_observer *observer, void *arg)
{
    kernel->observer = observer;
    kernel->arg = arg;
}

void kernel_set_weak_pointer(struct kernel *kernel, struct kernel **pointer)
{
    kernel->weak_pointer = pointer;
}
