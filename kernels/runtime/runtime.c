#include "kernels/runtime/runtime.h"

#include "kernels/runtime/fork.h"
#include "kernels/runtime/reply.h"
#include "kernels/runtime/requests.h"
#include "kernels/runtime/service.h"
#include "protocol/emit.h"
#include "support/log.h"
#include "support/memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

/*
 * A forked kernel kills itself if it gets no shell request in this time. The server has given up on
 * such a kernel, and may never have learned its pid.
 */
enum {
    FIRST_REQUEST_TIMEOUT_SECONDS = 60
};

/*
 * This flag is global because pthread_atfork handlers take no argument. Comparing pids instead
 * would add a system call to every print.
 */
static bool is_forked_child;

static void on_fork_in_child(void)
{
    is_forked_child = true;
}

bool runtime_in_forked_child(void)
{
    return is_forked_child;
}

/* Adds the list of cellrun's protocol extensions that this kernel supports. */
static void add_features(const struct engine *engine, struct buffer *info)
{
    emit_key(info, "cellrun_features");
    emit_begin_array(info);
    emit_item(info);
    emit_string(info, span_of("variables"));
    emit_item(info);
    emit_string(info, span_of("stdin"));
    if (engine->fork != NULL) {
        emit_item(info);
        emit_string(info, span_of("fork"));
    }
    emit_end_array(info);
}

/* Builds the content of kernel_info_reply, which the service thread may send during a cell. */
static void build_kernel_info(struct runtime *runtime)
{
    AUTO(buffer_free) struct buffer engine_info = {0};
    emit_begin_object(&engine_info);
    runtime->engine->describe(runtime->self, &engine_info);
    emit_end_object(&engine_info);

    struct buffer *info = &runtime->kernel_info;
    emit_begin_object(info);
    emit_text_member(info, "status", "ok");
    emit_text_member(info, "protocol_version", PROTOCOL_VERSION);
    emit_text_member(info, "implementation", "cellrun");
    emit_text_member(info, "implementation_version", CELLRUN_VERSION);
    add_features(runtime->engine, info);
    reply_add_members(info, buffer_span(&engine_info));
    emit_end_object(info);
}

struct runtime *runtime_prepare(const struct engine *engine, void *self)
{
    struct runtime *runtime = NEW(struct runtime);
    runtime->engine = engine;
    runtime->self = self;
    runtime->log_fd = -1;
    runtime->stop_fd = -1;

    /* Do this early if possible, so that all kernels forked from a fork server inherit it. */
    if (engine->start == NULL)
        build_kernel_info(runtime);
    return runtime;
}

void runtime_free(struct runtime *runtime)
{
    if (runtime == NULL || is_forked_child)
        return;
    output_free(runtime->output);
    channels_free(runtime->channels);
    buffer_free(&runtime->kernel_info);
    descriptors_free(&runtime->descriptors);
    closep(&runtime->log_fd);
    closep(&runtime->stop_fd);
    free(runtime);
}

/* The output's sink: publishes one batch as a `stream` message. */
static void publish_text(void *arg, enum stream stream, struct span text)
{
    struct runtime *runtime = arg;
    if (runtime->kernel_info.size == 0) {
        /* The engine failed to start. Log its output, which may give the reason. */
        dprintf(runtime->log_fd, "%.*s", (int)text.size, text.data);
        return;
    }
    AUTO(buffer_free) struct buffer content = {0};
    emit_begin_object(&content);
    emit_text_member(&content, "name", stream == STREAM_STDOUT ? "stdout" : "stderr");
    emit_string_member(&content, "text", text);
    emit_end_object(&content);
    channels_publish(runtime->channels, "stream",
                     (struct message){.content = buffer_span(&content)});
}

/* Returns an epoll descriptor that is readable on a shell request or a shutdown, or else -1. */
static int open_wakeup_fd(const struct runtime *runtime)
{
    AUTO(closep) int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return -1;
    struct epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(fd, EPOLL_CTL_ADD, channels_fd(runtime->channels, CHANNEL_SHELL), &readable) < 0)
        return -1;
    if (epoll_ctl(fd, EPOLL_CTL_ADD, runtime->stop_fd, &readable) < 0)
        return -1;
    return take_fd(&fd);
}

/* The main thread's loop. Returns on a shutdown, or in the new process after a fork request. */
static void serve_shell(struct runtime *runtime, int wakeup_fd)
{
    for (;;) {
        requests_serve(runtime, CHANNEL_SHELL);
        if (runtime->is_stopping || runtime_is_new_copy(runtime))
            return;
        if (runtime->engine->idle != NULL)
            runtime->engine->idle(runtime->self, wakeup_fd);
        epoll_wait(wakeup_fd, &(struct epoll_event){0}, 1, -1);
    }
}

static bool start_engine(struct runtime *runtime, struct error *err)
{
    if (runtime->engine->start == NULL)
        return true;
    if (!runtime->engine->start(runtime->self, runtime, err)) {
        /* Push what the engine printed through publish_text, which logs it. */
        output_open(runtime->output);
        output_close(runtime->output);
        return false;
    }
    build_kernel_info(runtime);
    return true;
}

/* Serves one connection file. Returns true on a shutdown, and in a newly forked kernel. */
static bool serve_connection(struct runtime *runtime, const char *connection_file,
                             struct error *err)
{
    struct connection connection;
    if (!connection_load(connection_file, &connection, err))
        return false;

    AUTO(descriptors_free) struct descriptor_set before = descriptors_list();
    runtime->log_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    runtime->stop_fd = eventfd(0, EFD_CLOEXEC);
    runtime->backpressure.main_thread = pthread_self();
    if (!channels_open(&connection, runtime->log_fd, &runtime->channels, err))
        return false;
    AUTO(closep) int wakeup_fd = open_wakeup_fd(runtime);
    if (wakeup_fd < 0)
        return error_errno(err, "cannot watch the shell channel");
    if (!output_new(publish_text, runtime, &runtime->output, err))
        return false;

    struct service *service;
    if (!start_engine(runtime, err) || !service_start(runtime, &service, err)) {
        output_stop_capturing(runtime->output);
        return false;
    }
    runtime->descriptors = descriptors_list_except(&before);
    runtime->is_serving = true;
    serve_shell(runtime, wakeup_fd);
    if (runtime_is_new_copy(runtime)) {
        take_fd(&wakeup_fd); /* detach_copy has already closed it */
        return true;
    }

    runtime->is_serving = false;
    service_stop(service);
    output_stop_capturing(runtime->output);
    return true;
}

bool runtime_serve(struct runtime *runtime, const char *connection_file, struct error *err)
{
    if (sodium_init() < 0)
        return error_set(err, ERROR_SYSTEM, "cannot start libsodium");

    /* Stdout becomes a pipe, on which stdio would hold C code's output until its buffer fills. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    pthread_atfork(NULL, NULL, on_fork_in_child);

    if (!serve_connection(runtime, connection_file, err))
        return false;

    /* A kernel created by a fork request arrives here, and starts serving its own connection. */
    while (runtime->next_connection_file != NULL) {
        AUTO(freep) char *next = runtime->next_connection_file;
        runtime->next_connection_file = NULL;
        if (!serve_connection(runtime, next, err)) {
            log_line("%s", err->text);
            _exit(EXIT_FAILURE); /* skips the exit handlers, which belong to the original kernel */
        }
    }
    return true;
}

int runtime_run(const struct engine *engine, void *self, const char *connection_file)
{
    struct runtime *runtime = runtime_prepare(engine, self);
    struct error err;
    bool served = runtime_serve(runtime, connection_file, &err);
    runtime_free(runtime);
    if (!served)
        log_line("%s", err.text);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void start_first_request_timer(struct runtime *runtime)
{
    struct sigevent on_expiry = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    if (timer_create(CLOCK_MONOTONIC, &on_expiry, &runtime->first_request_timer) < 0)
        return;
    runtime->has_first_request_timer = true;
    struct itimerspec timeout = {.it_value.tv_sec = FIRST_REQUEST_TIMEOUT_SECONDS};
    timer_settime(runtime->first_request_timer, 0, &timeout, NULL);
}

/*
 * Resets the runtime in a newly forked kernel. The channels and the output are leaked, not freed,
 * because the original's other threads do not exist here and may have held their locks at the fork.
 */
static void detach_copy(void *arg, int keep_fd)
{
    struct runtime *runtime = arg;
    if (runtime->output != NULL)
        output_restore_after_fork(runtime->output);
    descriptors_detach(&runtime->descriptors, keep_fd);
    descriptors_free(&runtime->descriptors);
    *runtime = (struct runtime){
        .engine = runtime->engine,
        .self = runtime->self,
        .kernel_info = runtime->kernel_info,
        .execution_count = runtime->execution_count,
        .log_fd = -1,
        .stop_fd = -1,
    };
    is_forked_child = false;
    start_first_request_timer(runtime);
}

bool runtime_fork(struct runtime *runtime, pid_t *pid, struct error *err)
{
    fflush(stdout);
    return fork_detached(detach_copy, runtime, pid, err);
}
