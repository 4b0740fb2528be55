#include "kernels/runtime/handlers.h"

#include "kernels/runtime/reply.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/log.h"
#include "support/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>

/* Returns a boolean member of the request's content, or `fallback` if there is no such boolean. */
static bool content_bool(const struct exchange *exchange, const char *name, bool fallback)
{
    return scan_bool(scan_member(exchange->request->content, name), fallback);
}

/* Returns a string member of the request's content, or "" if there is none. The caller frees it. */
static char *content_text(const struct exchange *exchange, const char *name)
{
    struct buffer text = {0};
    scan_decode(scan_member(exchange->request->content, name), &text);
    return buffer_text(&text);
}

/* Returns `value` if it is a JSON object with at least one member, and otherwise an empty span. */
static struct span nonempty_object(struct span value)
{
    struct scan_cursor cursor = scan_members(value);
    struct span first_key;
    if (scan_next_item(&cursor, &first_key))
        return value;
    return (struct span){0};
}

static void add_unsupported_error(struct buffer *reply)
{
    emit_text_member(reply, "status", "error");
    emit_text_member(reply, "ename", "Unsupported");
    emit_text_member(reply, "evalue", "");
    reply_add_empty_array(reply, "traceback");
}

static void publish_execute_input(struct runtime *runtime, const struct cell *cell)
{
    AUTO(buffer_free) struct buffer content = {0};
    emit_begin_object(&content);
    emit_integer_member(&content, "execution_count", cell->count);
    emit_string_member(&content, "code", cell->code);
    emit_end_object(&content);
    channels_publish(runtime->channels, "execute_input",
                     (struct message){.content = buffer_span(&content)});
}

/*
 * Points descriptor 0 at a file that holds the text of a JSON string. Returns a duplicate of the
 * previous descriptor 0. Returns -1, and changes nothing, if there is no text or on an error.
 */
static int redirect_stdin(struct span json_string)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(json_string, &text);
    if (text.size == 0)
        return -1;
    AUTO(closep) int file_fd = system_memory_file(buffer_span(&text));
    AUTO(closep) int saved_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (saved_fd < 0 || dup2(file_fd, STDIN_FILENO) < 0) {
        log_line("cannot give the cell its stdin: %s", strerror(errno));
        return -1;
    }
    return take_fd(&saved_fd);
}

/* Runs a cell with its stdin and output set up. Writes the engine's reply, a whole JSON object. */
static void run_cell(const struct exchange *exchange, struct cell *cell,
                     struct buffer *engine_reply)
{
    struct runtime *runtime = exchange->runtime;
    channels_set_parent(runtime->channels, exchange->request->header);

    /* cellrun's server has no use for the echo, and a large one would delay the cell. */
    bool is_echo_wasted =
        cell->code.size >= LARGE_MESSAGE_SIZE && channels_have_server(runtime->channels);
    if (!cell->silent && !is_echo_wasted)
        publish_execute_input(runtime, cell);
    output_open(runtime->output);

    AUTO(closep)
    int saved_stdin_fd = redirect_stdin(scan_member(exchange->request->metadata, "cellrun_stdin"));
    cell->has_input = saved_stdin_fd >= 0;
    runtime->request = exchange->request;
    emit_begin_object(engine_reply);
    runtime->engine->execute(runtime->self, cell, engine_reply);
    emit_end_object(engine_reply);
    runtime->request = NULL;
    if (cell->has_input)
        dup2(saved_stdin_fd, STDIN_FILENO);

    fflush(stdout);

    /* A process that the cell forked exits at the cell's end, as it would at a script's end. */
    if (runtime_in_forked_child())
        _exit(0);
    output_close(runtime->output);
}

static void on_execute(struct exchange *exchange)
{
    const struct message *request = exchange->request;
    if (exchange->is_aborted) {
        emit_text_member(&exchange->reply, "status", "aborted");
        return;
    }

    AUTO(buffer_free) struct buffer code = {0};
    scan_decode(scan_member(request->content, "code"), &code);
    struct cell cell = {
        .code = buffer_span(&code),
        .variables = nonempty_object(scan_member(request->metadata, "cellrun_variables")),
        .globals = nonempty_object(scan_member(request->metadata, "cellrun_globals")),
        .tools = nonempty_object(scan_member(request->metadata, "cellrun_tools")),
        .expressions = nonempty_object(scan_member(request->content, "user_expressions")),
        .is_for_jupyter = scan_bool(scan_member(request->metadata, "cellrun_jupyter"), false),
        .keep_variables =
            scan_bool(scan_member(request->metadata, "cellrun_variables_last"), false),
        .silent = content_bool(exchange, "silent", false),
        .allow_stdin = content_bool(exchange, "allow_stdin", true),
    };
    cell.store_history = !cell.silent && content_bool(exchange, "store_history", true);
    if (cell.store_history)
        exchange->runtime->execution_count++;
    cell.count = exchange->runtime->execution_count;

    AUTO(buffer_free) struct buffer engine_reply = {0};
    run_cell(exchange, &cell, &engine_reply);
    emit_integer_member(&exchange->reply, "execution_count", cell.count);
    reply_add_members(&exchange->reply, buffer_span(&engine_reply));

    bool has_failed = !scan_is(scan_member(buffer_span(&engine_reply), "status"), "ok");
    exchange->aborts_queue =
        has_failed && !cell.silent && content_bool(exchange, "stop_on_error", true);
}

/* Writes the reply to a request of this type that the engine did not answer. */
static void add_default_reply(struct buffer *reply, struct span type)
{
    if (scan_is(type, "is_complete_request")) {
        emit_text_member(reply, "status", "unknown");
    } else if (scan_is(type, "history_request")) {
        emit_text_member(reply, "status", "ok");
        reply_add_empty_array(reply, "history");
    } else if (scan_is(type, "comm_info_request")) {
        emit_text_member(reply, "status", "ok");
        reply_add_empty_object(reply, "comms");
    } else {
        add_unsupported_error(reply);
    }
}

static void on_introspection(struct exchange *exchange)
{
    struct runtime *runtime = exchange->runtime;
    size_t empty_size = exchange->reply.size;
    if (runtime->engine->handle_message != NULL)
        runtime->engine->handle_message(runtime->self, exchange->request, &exchange->reply);
    if (exchange->reply.size == empty_size)
        add_default_reply(&exchange->reply, message_type(exchange->request));
}

/* A comm message runs the user's callbacks, so it becomes the parent of the output, like a cell. */
static void on_comm(struct exchange *exchange)
{
    struct runtime *runtime = exchange->runtime;
    channels_set_parent(runtime->channels, exchange->request->header);
    output_open(runtime->output);
    if (runtime->engine->handle_message != NULL)
        runtime->engine->handle_message(runtime->self, exchange->request, &exchange->reply);
    output_close(runtime->output);
}

/* Forks the kernel. Returns in both processes, but only the original sends the reply. */
static void on_fork(struct exchange *exchange)
{
    struct runtime *runtime = exchange->runtime;
    if (runtime->engine->fork == NULL) {
        add_unsupported_error(&exchange->reply);
        return;
    }
    runtime->engine->fork(runtime->self, &exchange->reply);
    if (runtime_is_new_copy(runtime))
        runtime->next_connection_file = content_text(exchange, "connection_file");
}

/*
 * Changes the working directory. On failure the kernel exits, because running cells in the wrong
 * directory would be worse. The server reads the reason from the kernel's log.
 */
static void on_change_directory(struct exchange *exchange)
{
    struct runtime *runtime = exchange->runtime;
    AUTO(freep) char *directory = content_text(exchange, "cwd");
    if (chdir(directory) < 0) {
        log_to(runtime->log_fd, "cannot enter %s: %s", directory, strerror(errno));
        _exit(EXIT_FAILURE);
    }
    if (runtime->engine->directory_changed != NULL)
        runtime->engine->directory_changed(runtime->self);
    emit_text_member(&exchange->reply, "status", "ok");
}

static void on_kernel_info(struct exchange *exchange)
{
    if (scan_bool(scan_member(exchange->request->metadata, "cellrun_server"), false))
        channels_attach_server(exchange->runtime->channels, exchange->request);
    reply_add_members(&exchange->reply, buffer_span(&exchange->runtime->kernel_info));
}

static void interrupt_cell(struct runtime *runtime)
{
    runtime->was_interrupted = true;
    runtime->engine->interrupt(runtime->self);
    backpressure_ease(&runtime->backpressure);
}

static void on_interrupt(struct exchange *exchange)
{
    interrupt_cell(exchange->runtime);
    emit_text_member(&exchange->reply, "status", "ok");
}

static void on_shutdown(struct exchange *exchange)
{
    exchange->runtime->is_stopping = true;
    interrupt_cell(exchange->runtime);
    eventfd_write(exchange->runtime->stop_fd, 1);
    emit_text_member(&exchange->reply, "status", "ok");
    emit_bool_member(&exchange->reply, "restart", content_bool(exchange, "restart", false));
}

static const struct handler handlers[] = {
    {.type = "execute_request", .reply_type = "execute_reply", .handle = on_execute},
    {.type = "kernel_info_request",
     .reply_type = "kernel_info_reply",
     .handle = on_kernel_info,
     .is_allowed_on_control = true},
    {.type = "interrupt_request",
     .reply_type = "interrupt_reply",
     .handle = on_interrupt,
     .is_allowed_on_control = true},
    {.type = "shutdown_request",
     .reply_type = "shutdown_reply",
     .handle = on_shutdown,
     .is_allowed_on_control = true},
    {.type = "complete_request", .reply_type = "complete_reply", .handle = on_introspection},
    {.type = "inspect_request", .reply_type = "inspect_reply", .handle = on_introspection},
    {.type = "is_complete_request", .reply_type = "is_complete_reply", .handle = on_introspection},
    {.type = "history_request", .reply_type = "history_reply", .handle = on_introspection},
    {.type = "comm_info_request", .reply_type = "comm_info_reply", .handle = on_introspection},
    {.type = "cellrun_fork_request", .reply_type = "cellrun_fork_reply", .handle = on_fork},
    {.type = "cellrun_save_request",
     .reply_type = "cellrun_save_reply",
     .handle = on_introspection},
    {.type = "cellrun_restore_request",
     .reply_type = "cellrun_restore_reply",
     .handle = on_introspection},
    {.type = "cellrun_move_request",
     .reply_type = "cellrun_move_reply",
     .handle = on_change_directory},
    {.type = "comm_open", .handle = on_comm},
    {.type = "comm_msg", .handle = on_comm},
    {.type = "comm_close", .handle = on_comm},
};

const struct handler *handlers_find(struct span type, enum channel_name channel)
{
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        const struct handler *handler = &handlers[i];
        bool is_allowed = channel == CHANNEL_SHELL || handler->is_allowed_on_control;
        if (is_allowed && scan_is(type, handler->type))
            return handler;
    }
    return NULL;
}
