#include "kernels/runtime/runtime.h"

#include "kernels/runtime/fork.h"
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
 * A copy that nobody has spoken to by then has been given up on, perhaps before
 * its pid was known.
 */
enum {
    UNCLAIMED_SECONDS = 60
};

/* Fork handlers take no argument, and asking for the pid would cost each print a system call. */
static bool forked_child;

static void note_fork(void)
{
    forked_child = true;
}

bool runtime_in_forked_child(void)
{
    return forked_child;
}

static void describe(struct runtime *runtime)
{
    buffer_printf(&runtime->info,
                  "{\"status\":\"ok\",\"protocol_version\":\"" PROTOCOL_VERSION "\","
                  "\"implementation\":\"cellrun\","
                  "\"implementation_version\":\"" CELLRUN_VERSION "\","
                  "\"cellrun_features\":[\"variables\",\"stdin\"%s],",
                  runtime->engine->fork != NULL ? ",\"fork\"" : "");
    runtime->engine->describe(runtime->self, &runtime->info);
    buffer_add_text(&runtime->info, "}");
}

struct runtime *runtime_prepare(const struct engine *engine, void *self)
{
    struct runtime *runtime = NEW(struct runtime);
    runtime->engine = engine;
    runtime->self = self;
    runtime->log_fd = -1;
    runtime->stop_fd = -1;
    if (engine->start == NULL)
        describe(runtime); /* once, for all the copies of a template */
    return runtime;
}

void runtime_free(struct runtime *runtime)
{
    if (runtime == NULL || forked_child)
        return;
    output_free(runtime->output);
    channels_free(runtime->channels);
    buffer_free(&runtime->info);
    descriptors_free(&runtime->descriptors);
    closep(&runtime->log_fd);
    closep(&runtime->stop_fd);
    free(runtime);
}

static void publish_text(void *arg, enum stream stream, struct span text)
{
    struct runtime *runtime = arg;
    if (runtime->info.size == 0) { /* the engine did not start, and this may say why */
        dprintf(runtime->log_fd, "%.*s", (int)text.size, text.data);
        return;
    }
    AUTO(buffer_free) struct buffer content = {0};
    buffer_printf(&content,
                  "{\"name\":\"%s\",\"text\":", stream == STREAM_STDOUT ? "stdout" : "stderr");
    emit_string(&content, text);
    buffer_add_text(&content, "}");
    channels_publish(runtime->channels, "stream",
                     (struct message){.content = buffer_span(&content)});
}

/* One descriptor that is readable whenever the main thread has something to do. */
static int watch_requests(const struct runtime *runtime)
{
    AUTO(closep) int fd = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event readable = {.events = EPOLLIN};
    int shell_fd = channels_fd(runtime->channels, CHANNEL_SHELL);
    if (fd < 0 || epoll_ctl(fd, EPOLL_CTL_ADD, shell_fd, &readable) < 0 ||
        epoll_ctl(fd, EPOLL_CTL_ADD, runtime->stop_fd, &readable) < 0)
        return -1;
    return take_fd(&fd);
}

static void serve_shell(struct runtime *runtime, int work_fd)
{
    for (;;) {
        requests_serve(runtime, CHANNEL_SHELL);
        if (runtime->stopping || runtime->channels == NULL)
            return;
        if (runtime->engine->idle != NULL)
            runtime->engine->idle(runtime->self, work_fd);
        epoll_wait(work_fd, &(struct epoll_event){0}, 1, -1);
    }
}

static bool start_engine(struct runtime *runtime, struct error *err)
{
    if (runtime->engine->start == NULL)
        return true;
    if (!runtime->engine->start(runtime->self, runtime, err)) {
        output_open(runtime->output);
        output_close(runtime->output);
        return false;
    }
    describe(runtime);
    return true;
}

static bool serve_connection(struct runtime *runtime, const char *connection_file,
                             struct error *err)
{
    struct connection connection;
    if (!connection_load(connection_file, &connection, err))
        return false;

    AUTO(descriptors_free) struct descriptor_set before = descriptors_list();
    runtime->log_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    runtime->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (!channels_open(&connection, runtime->log_fd, &runtime->channels, err))
        return false;
    AUTO(closep) int work_fd = watch_requests(runtime);
    if (work_fd < 0)
        return error_errno(err, "cannot watch the shell channel");
    if (!output_new(publish_text, runtime, &runtime->output, err))
        return false;

    struct service *service;
    if (!start_engine(runtime, err) || !service_start(runtime, &service, err)) {
        output_release_descriptors(runtime->output);
        return false;
    }
    runtime->descriptors = descriptors_since(&before);
    runtime->serving = true;
    serve_shell(runtime, work_fd);
    if (runtime->channels == NULL) {
        take_fd(&work_fd); /* a new copy has closed it with the rest */
        return true;
    }

    runtime->serving = false;
    service_stop(service);
    output_release_descriptors(runtime->output);
    return true;
}

bool runtime_serve(struct runtime *runtime, const char *connection_file, struct error *err)
{
    if (sodium_init() < 0)
        return error_set(err, ERROR_SYSTEM, "cannot start libsodium");

    /* On a pipe, stdio would keep what C code prints until its buffer is full. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    pthread_atfork(NULL, NULL, note_fork);

    bool served = serve_connection(runtime, connection_file, err);
    while (served && runtime->next_connection_file != NULL) {
        AUTO(freep) char *next = runtime->next_connection_file;
        runtime->next_connection_file = NULL;
        if (!serve_connection(runtime, next, err)) {
            log_line("%s", err->text);
            _exit(EXIT_FAILURE); /* the exit handlers are the original's business */
        }
    }
    return served;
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

/*
 * The original's threads are gone and its locks may be held, so its parts are
 * dropped, not freed.
 */
static void become_copy(void *arg, int except_fd)
{
    struct runtime *runtime = arg;
    if (runtime->output != NULL)
        output_abandon(runtime->output);
    descriptors_detach(&runtime->descriptors, except_fd);
    descriptors_free(&runtime->descriptors);
    *runtime = (struct runtime){
        .engine = runtime->engine,
        .self = runtime->self,
        .info = runtime->info,
        .execution_count = runtime->execution_count,
        .log_fd = -1,
        .stop_fd = -1,
    };
    forked_child = false;

    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    runtime->is_unclaimed = timer_create(CLOCK_MONOTONIC, &death, &runtime->unclaimed_timer) == 0;
    if (runtime->is_unclaimed)
        timer_settime(runtime->unclaimed_timer, 0,
                      &(struct itimerspec){.it_value.tv_sec = UNCLAIMED_SECONDS}, NULL);
}

bool runtime_split(struct runtime *runtime, pid_t *pid, struct error *err)
{
    fflush(stdout);
    return split_process(become_copy, runtime, pid, err);
}
