#include "kernels/runtime/runtime.h"

#include "kernels/runtime/fatal.h"
#include "kernels/runtime/requests.h"
#include "kernels/runtime/service.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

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

static bool is_live(const struct runtime *runtime)
{
    return runtime->serving && !forked_child;
}

struct runtime *runtime_prepare(const struct engine *engine, void *self)
{
    struct runtime *runtime = NEW(struct runtime);
    runtime->engine = engine;
    runtime->self = self;
    runtime->log_fd = -1;
    runtime->stop_fd = -1;
    return runtime;
}

void runtime_free(struct runtime *runtime)
{
    if (runtime == NULL || forked_child)
        return;
    output_free(runtime->output);
    channels_free(runtime->channels);
    buffer_free(&runtime->info);
    closep(&runtime->log_fd);
    closep(&runtime->stop_fd);
    free(runtime);
}

static void publish_text(void *arg, enum stream stream, struct span text)
{
    struct runtime *runtime = arg;
    AUTO(buffer_free) struct buffer content = {0};
    buffer_printf(&content,
                  "{\"name\":\"%s\",\"text\":", stream == STREAM_STDOUT ? "stdout" : "stderr");
    emit_string(&content, text);
    buffer_add_text(&content, "}");
    channels_publish(runtime->channels, "stream",
                     (struct message){.content = buffer_span(&content)});
}

static void describe(struct runtime *runtime)
{
    buffer_add_text(&runtime->info,
                    "{\"status\":\"ok\",\"protocol_version\":\"" PROTOCOL_VERSION "\","
                    "\"implementation\":\"cellrun\","
                    "\"implementation_version\":\"" CELLRUN_VERSION "\","
                    "\"cellrun_features\":[\"variables\"],");
    runtime->engine->describe(runtime->self, &runtime->info);
    buffer_add_text(&runtime->info, "}");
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
    for (requests_serve(runtime, CHANNEL_SHELL); !runtime->stopping;
         requests_serve(runtime, CHANNEL_SHELL)) {
        if (runtime->engine->idle != NULL)
            runtime->engine->idle(runtime->self, work_fd);
        epoll_wait(work_fd, &(struct epoll_event){0}, 1, -1);
    }
}

bool runtime_serve(struct runtime *runtime, const char *connection_file, struct error *err)
{
    struct connection connection;
    if (sodium_init() < 0)
        return error_set(err, ERROR_SYSTEM, "cannot start libsodium");
    if (!connection_load(connection_file, &connection, err))
        return false;

    describe(runtime);
    runtime->log_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    runtime->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (!channels_open(&connection, runtime->log_fd, &runtime->channels, err))
        return false;
    AUTO(closep) int work_fd = watch_requests(runtime);
    if (work_fd < 0)
        return error_errno(err, "cannot watch the shell channel");
    if (!output_new(publish_text, runtime, &runtime->output, err))
        return false;

    /* On a pipe, stdio would keep what C code prints until its buffer is full. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    pthread_atfork(NULL, NULL, note_fork);

    struct service *service;
    bool started = service_start(runtime, &service, err);
    if (started) {
        runtime->serving = true;
        serve_shell(runtime, work_fd);
        runtime->serving = false;
        service_stop(service);
    }
    output_release_descriptors(runtime->output);
    return started;
}

static void write_through(int fd, struct span text)
{
    for (size_t done = 0; done < text.size;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(fd, text.data + done, text.size - done));
        if (size < 0)
            return;
        done += (size_t)size;
    }
}

void runtime_write(struct runtime *runtime, enum stream stream, struct span text)
{
    if (is_live(runtime))
        output_write(runtime->output, stream, text);
    else
        write_through(STDOUT_FILENO + (int)stream, text);
}

void runtime_flush(struct runtime *runtime)
{
    if (is_live(runtime))
        output_flush(runtime->output);
}

void runtime_publish(struct runtime *runtime, const char *type, struct message message)
{
    if (!is_live(runtime))
        return;
    output_send(runtime->output);
    channels_publish(runtime->channels, type, message);
}

void runtime_parent_header(struct runtime *runtime, struct buffer *header)
{
    if (is_live(runtime))
        channels_get_parent(runtime->channels, header);
}

bool runtime_was_interrupted(const struct runtime *runtime)
{
    return runtime->interrupted;
}

void runtime_last_words(void)
{
    fatal_rescue();
}

void runtime_ask(struct runtime *runtime, struct span prompt, bool password)
{
    /* An answer to a question that was interrupted is no answer to this one. */
    for (struct message *stale; (stale = channels_receive(runtime->channels, CHANNEL_STDIN));)
        message_freep(&stale);

    AUTO(buffer_free) struct buffer content = {0};
    buffer_printf(&content, "{\"password\":%s,\"prompt\":", password ? "true" : "false");
    emit_string(&content, prompt);
    buffer_add_text(&content, "}");
    output_send(runtime->output);
    channels_reply(runtime->channels, CHANNEL_STDIN, runtime->request, "input_request",
                   buffer_span(&content));
}

bool runtime_await_answer(struct runtime *runtime, struct buffer *line)
{
    struct pollfd readable = {channels_fd(runtime->channels, CHANNEL_STDIN), POLLIN, 0};
    for (;;) {
        AUTO(message_freep)
        struct message *reply = channels_receive(runtime->channels, CHANNEL_STDIN);
        if (reply != NULL && scan_is(message_type(reply), "input_reply")) {
            scan_decode(scan_member(reply->content, "value"), line);
            return true;
        }
        /* The timeout covers a signal that lands just before the poll. */
        if (reply == NULL && poll(&readable, 1, 100) <= 0)
            return false;
    }
}
