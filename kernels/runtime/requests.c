#include "kernels/runtime/requests.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/log.h"
#include "support/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>

static const char unsupported[] =
    "\"status\":\"error\",\"ename\":\"Unsupported\",\"evalue\":\"\",\"traceback\":[]";

/* One request on its way to a reply. */
struct exchange {
    struct runtime *runtime;
    const struct message *request;
    struct buffer reply;
    bool is_aborted;  /* it was waiting when a cell failed */
    bool aborts_rest; /* it is such a cell */
};

static bool content_flag(const struct exchange *exchange, const char *name, bool fallback)
{
    return scan_flag(scan_member(exchange->request->content, name), fallback);
}

/* The caller frees it. */
static char *content_text(const struct exchange *exchange, const char *name)
{
    struct buffer text = {0};
    scan_decode(scan_member(exchange->request->content, name), &text);
    return buffer_text(&text);
}

static struct span unless_empty(struct span object)
{
    struct scan_cursor cursor = scan_members(object);
    return scan_next_item(&cursor, &(struct span){0}) ? object : (struct span){0};
}

static void announce_input(struct runtime *runtime, const struct cell *cell)
{
    AUTO(buffer_free) struct buffer content = {0};
    buffer_printf(&content, "{\"execution_count\":%d,\"code\":", cell->count);
    emit_string(&content, cell->code);
    buffer_add_text(&content, "}");
    channels_publish(runtime->channels, "execute_input",
                     (struct message){.content = buffer_span(&content)});
}

/* Puts the text on descriptor 0. Returns what was there, or -1 if there is no text. */
static int offer_input(struct span string)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(string, &text);
    if (text.size == 0)
        return -1;
    AUTO(closep) int file = system_memory_file(buffer_span(&text));
    AUTO(closep) int earlier = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (earlier >= 0 && dup2(file, STDIN_FILENO) >= 0)
        return take_fd(&earlier);
    log_line("cannot give the cell its stdin: %s", strerror(errno));
    return -1;
}

static void run_cell(struct exchange *exchange, struct cell *cell)
{
    struct runtime *runtime = exchange->runtime;
    channels_set_parent(runtime->channels, exchange->request->header);
    if (!cell->silent)
        announce_input(runtime, cell);
    output_open(runtime->output);

    AUTO(closep)
    int earlier_input = offer_input(scan_member(exchange->request->metadata, "cellrun_stdin"));
    cell->has_input = earlier_input >= 0;
    runtime->request = exchange->request;
    runtime->engine->execute(runtime->self, cell, &exchange->reply);
    runtime->request = NULL;
    if (cell->has_input)
        dup2(earlier_input, STDIN_FILENO);

    fflush(stdout);
    if (runtime_in_forked_child())
        _exit(0); /* like a script's child that reaches the end of the script */
    output_close(runtime->output);
}

static void on_execute(struct exchange *exchange)
{
    const struct message *request = exchange->request;
    if (exchange->is_aborted) {
        buffer_add_text(&exchange->reply, "{\"status\":\"aborted\"}");
        return;
    }

    AUTO(buffer_free) struct buffer code = {0};
    scan_decode(scan_member(request->content, "code"), &code);
    struct cell cell = {
        .code = buffer_span(&code),
        .variables = unless_empty(scan_member(request->metadata, "cellrun_variables")),
        .expressions = unless_empty(scan_member(request->content, "user_expressions")),
        .variables_last =
            scan_flag(scan_member(request->metadata, "cellrun_variables_last"), false),
        .silent = content_flag(exchange, "silent", false),
        .allow_stdin = content_flag(exchange, "allow_stdin", true),
    };
    cell.store_history = !cell.silent && content_flag(exchange, "store_history", true);
    cell.count = exchange->runtime->execution_count += cell.store_history;

    buffer_printf(&exchange->reply, "{\"execution_count\":%d,", cell.count);
    run_cell(exchange, &cell);
    buffer_add_text(&exchange->reply, "}");

    exchange->aborts_rest = !cell.silent && content_flag(exchange, "stop_on_error", true) &&
                            !scan_is(scan_member(buffer_span(&exchange->reply), "status"), "ok");
}

static const char *empty_answer(struct span type)
{
    static const struct {
        const char *type;
        const char *members;
    } answers[] = {
        {"is_complete_request", "\"status\":\"unknown\""},
        {"history_request", "\"status\":\"ok\",\"history\":[]"},
        {"comm_info_request", "\"status\":\"ok\",\"comms\":{}"},
    };
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        if (scan_is(type, answers[i].type))
            return answers[i].members;
    return unsupported;
}

static void on_inquiry(struct exchange *exchange)
{
    struct runtime *runtime = exchange->runtime;
    buffer_add_text(&exchange->reply, "{");
    if (runtime->engine->answer != NULL)
        runtime->engine->answer(runtime->self, exchange->request, &exchange->reply);
    if (exchange->reply.size == strlen("{"))
        buffer_add_text(&exchange->reply, empty_answer(message_type(exchange->request)));
    buffer_add_text(&exchange->reply, "}");
}

/* It runs the user's callbacks, whose output belongs to this message. */
static void on_comm(struct exchange *exchange)
{
    struct runtime *runtime = exchange->runtime;
    channels_set_parent(runtime->channels, exchange->request->header);
    output_open(runtime->output);
    on_inquiry(exchange);
    output_close(runtime->output);
}

static void on_fork(struct exchange *exchange)
{
    struct runtime *runtime = exchange->runtime;
    if (runtime->engine->fork == NULL) {
        buffer_printf(&exchange->reply, "{%s}", unsupported);
        return;
    }
    buffer_add_text(&exchange->reply, "{");
    runtime->engine->fork(runtime->self, &exchange->reply);
    buffer_add_text(&exchange->reply, "}");

    if (runtime->channels == NULL) /* this is the copy */
        runtime->next_connection_file = content_text(exchange, "connection_file");
}

/* A kernel in the wrong directory is worse than none, and the server learns why it ended. */
static void on_move(struct exchange *exchange)
{
    struct runtime *runtime = exchange->runtime;
    AUTO(freep) char *directory = content_text(exchange, "cwd");
    if (chdir(directory) < 0) {
        log_to(runtime->log_fd, "cannot enter %s: %s", directory, strerror(errno));
        _exit(EXIT_FAILURE);
    }
    if (runtime->engine->moved != NULL)
        runtime->engine->moved(runtime->self);
    buffer_add_text(&exchange->reply, "{\"status\":\"ok\"}");
}

static void on_kernel_info(struct exchange *exchange)
{
    const struct buffer *info = &exchange->runtime->info;
    buffer_add(&exchange->reply, info->data, info->size);
}

static void interrupt_cell(struct runtime *runtime)
{
    runtime->interrupted = true;
    runtime->engine->interrupt(runtime->self);
}

static void on_interrupt(struct exchange *exchange)
{
    interrupt_cell(exchange->runtime);
    buffer_add_text(&exchange->reply, "{\"status\":\"ok\"}");
}

static void on_shutdown(struct exchange *exchange)
{
    exchange->runtime->stopping = true;
    interrupt_cell(exchange->runtime);
    eventfd_write(exchange->runtime->stop_fd, 1);
    buffer_printf(&exchange->reply, "{\"status\":\"ok\",\"restart\":%s}",
                  emit_flag(content_flag(exchange, "restart", false)));
}

static const struct handler {
    const char *type;
    const char *reply_type; /* NULL for a message that has no reply */
    void (*handle)(struct exchange *exchange);
    bool on_control_too; /* the service thread may run it, so it must leave the engine alone */
} handlers[] = {
    {"execute_request", "execute_reply", on_execute, false},
    {"kernel_info_request", "kernel_info_reply", on_kernel_info, true},
    {"interrupt_request", "interrupt_reply", on_interrupt, true},
    {"shutdown_request", "shutdown_reply", on_shutdown, true},
    {"complete_request", "complete_reply", on_inquiry, false},
    {"inspect_request", "inspect_reply", on_inquiry, false},
    {"is_complete_request", "is_complete_reply", on_inquiry, false},
    {"history_request", "history_reply", on_inquiry, false},
    {"comm_info_request", "comm_info_reply", on_inquiry, false},
    {"cellrun_fork_request", "cellrun_fork_reply", on_fork, false},
    {"cellrun_move_request", "cellrun_move_reply", on_move, false},
    {"comm_open", NULL, on_comm, false},
    {"comm_msg", NULL, on_comm, false},
    {"comm_close", NULL, on_comm, false},
};

static const struct handler *find_handler(struct span type, enum channel_name channel)
{
    for (const struct handler *handler = handlers; handler < handlers + COUNT_OF(handlers);
         handler++)
        if (scan_is(type, handler->type) && (channel == CHANNEL_SHELL || handler->on_control_too))
            return handler;
    return NULL;
}

static void begin_shell_request(struct runtime *runtime)
{
    runtime->interrupted = false;
    if (runtime->is_unclaimed)
        timer_delete(runtime->unclaimed_timer);
    runtime->is_unclaimed = false;
}

/* Requests that have been taken off the socket and not yet answered, oldest first. */
struct held {
    struct buffer pointers;
};

static struct message *held_take(struct held *held)
{
    struct message *request = NULL;
    if (held->pointers.size > 0) {
        memcpy(&request, held->pointers.data, sizeof(void *));
        buffer_drop(&held->pointers, sizeof(void *));
    }
    return request;
}

static void held_fill(struct held *held, struct channels *channels)
{
    for (struct message *request; (request = channels_receive(channels, CHANNEL_SHELL)) != NULL;)
        buffer_add(&held->pointers, &request, sizeof(void *));
}

static void held_free(struct held *held)
{
    for (struct message *request; (request = held_take(held)) != NULL;)
        message_freep(&request);
    buffer_free(&held->pointers);
}

static void answer(struct exchange *exchange, enum channel_name channel, struct held *aborted)
{
    struct runtime *runtime = exchange->runtime;
    struct span type = message_type(exchange->request);
    const struct handler *handler = find_handler(type, channel);
    if (handler == NULL) {
        log_to(runtime->log_fd, "ignored a message of type %.*s", (int)type.size, type.data);
        return;
    }
    handler->handle(exchange);

    /* Before the reply: what a client sends once it knows of the failure must run. */
    if (exchange->aborts_rest)
        held_fill(aborted, runtime->channels);
    if (handler->reply_type != NULL && runtime->channels != NULL)
        channels_reply(runtime->channels, channel, exchange->request, handler->reply_type,
                       buffer_span(&exchange->reply));
}

void requests_serve(struct runtime *runtime, enum channel_name channel)
{
    AUTO(held_free) struct held aborted = {0};
    while (!runtime->stopping && runtime->channels != NULL) {
        AUTO(message_freep) struct message *request = held_take(&aborted);
        struct exchange exchange = {.runtime = runtime, .is_aborted = request != NULL};
        if (request == NULL && (request = channels_receive(runtime->channels, channel)) == NULL)
            return;
        exchange.request = request;
        if (scan_is(message_type(request), "execute_request"))
            channels_await_subscriber(runtime->channels);
        if (channel == CHANNEL_SHELL)
            begin_shell_request(runtime);
        channels_publish_status(runtime->channels, request, true);
        answer(&exchange, channel, &aborted);
        buffer_free(&exchange.reply);
        if (runtime->channels != NULL)
            channels_publish_status(runtime->channels, request, false);
    }
}
