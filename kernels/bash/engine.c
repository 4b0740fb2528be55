#include "kernels/bash/engine.h"

#include "kernels/bash/tool_commands.h"
#include "kernels/runtime/reply.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"

static bool start(void *self, struct runtime *runtime, struct error *err)
{
    return shell_start(self, runtime, err);
}

static void describe(void *self, struct buffer *reply)
{
    const struct shell *shell = self;
    emit_text_member(reply, "banner", "Bash, on cellrun\n");
    reply_add_empty_array(reply, "help_links");
    emit_key(reply, "language_info");
    emit_begin_object(reply);
    emit_text_member(reply, "name", "bash");
    emit_text_member(reply, "mimetype", "text/x-sh");
    emit_text_member(reply, "file_extension", ".sh");
    emit_text_member(reply, "codemirror_mode", "shell");
    emit_string_member(reply, "version", buffer_span(&shell->version));
    emit_end_object(reply);
}

/* Appends one NUL-terminated field to a request for driver.bash. */
static void add_field(struct buffer *request, struct span text)
{
    buffer_add(request, text.data, text.size);
    buffer_add(request, "", 1);
}

/* Appends the text of a JSON string as a field. */
static void add_decoded_field(struct buffer *request, struct span json_string)
{
    scan_decode(json_string, request);
    buffer_add(request, "", 1);
}

/* Appends code as a field, with LF for each CRLF, so that scripts saved on Windows work. */
static void add_code_field(struct buffer *request, struct span code)
{
    buffer_add_lines(request, code);
    buffer_add(request, "", 1);
}

/* Adds the members that Jupyter's `error` message and a failed execute_reply have in common. */
static void add_error_members(struct buffer *out, const char *name, const char *value)
{
    emit_text_member(out, "ename", name);
    emit_text_member(out, "evalue", value);
    AUTO(freep) char *line = text_format("%s: %s", name, value);
    emit_key(out, "traceback");
    emit_begin_array(out);
    emit_item(out);
    emit_string(out, span_of(line));
    emit_end_array(out);
}

/* Publishes an `error` message, and writes the same error into the cell's reply. */
static void report_error(const struct shell *shell, const char *name, const char *value,
                         struct buffer *reply)
{
    AUTO(buffer_free) struct buffer content = {0};
    emit_begin_object(&content);
    add_error_members(&content, name, value);
    emit_end_object(&content);
    runtime_publish(shell->child.runtime, "error",
                    (struct message){.content = buffer_span(&content)});

    emit_text_member(reply, "status", "error");
    add_error_members(reply, name, value);
}

/* Returns the value that a shell's $? has for a process that ended this way. */
static int shell_status(struct exit_status exit_status)
{
    return exit_status_as_shell(exit_status);
}

/* A string becomes its text, and any other value its JSON. Fails for a string with a NUL. */
static bool add_global_fields(struct buffer *request, struct span name, struct span value)
{
    add_field(request, span_of("global"));
    add_decoded_field(request, name);
    size_t start = request->size;
    if (scan_type(value) == SCAN_STRING)
        add_decoded_field(request, value);
    else
        add_field(request, value);
    return strlen(request->data + start) == request->size - start - 1;
}

static bool build_run_request(const struct shell *shell, const struct cell *cell,
                              struct buffer *request)
{
    add_field(request, span_of("run"));
    add_code_field(request, cell->keep_variables ? span_of("_cellrun_keep_variables") : cell->code);
    struct span name;
    struct span value;
    for (struct scan_cursor cursor = scan_members(cell->globals);
         scan_next_member(&cursor, &name, &value);)
        if (!add_global_fields(request, name, value))
            return false;
    for (struct scan_cursor cursor = scan_members(cell->variables);
         scan_next_member(&cursor, &name, &value);) {
        add_field(request, span_of("export"));
        add_decoded_field(request, name);
        add_decoded_field(request, value);
    }
    if (cell->tools.size > 0) {
        add_field(request, span_of("path"));
        add_field(request, span_of(TOOL_DIRECTORY_VARIABLE));
        add_field(request, span_of(shell->tool_directory));
    }
    return true;
}

static void run_cell(struct shell *shell, const struct cell *cell, struct buffer *reply)
{
    if (memchr(cell->code.data, '\0', cell->code.size) != NULL) {
        report_error(shell, "InvalidCode", "bash cannot run code that holds a NUL", reply);
        return;
    }
    AUTO(buffer_free) struct buffer request = {0};
    if (!build_run_request(shell, cell, &request)) {
        report_error(shell, "VariablesUnsupported", "a variable of bash cannot hold a NUL", reply);
        return;
    }
    AUTO(buffer_free) struct buffer response = {0};
    struct shell_outcome outcome = shell_run_request(shell, buffer_span(&request), &response);
    long status = outcome.has_exited ? shell_status(shell->child.exit_status)
                                     : strtol(buffer_text(&response), NULL, 10);
    if (status == 0) {
        emit_text_member(reply, "status", "ok");
        reply_add_empty_array(reply, "payload");
        reply_add_empty_object(reply, "user_expressions");
    } else if (outcome.was_interrupted) {
        report_error(shell, "Interrupted", "the cell was interrupted", reply);
    } else {
        AUTO(freep) char *status_text = text_format("%ld", status);
        report_error(shell, "ExitStatus", status_text, reply);
    }
}

static void execute(void *self, const struct cell *cell, struct buffer *reply)
{
    struct shell *shell = self;
    if (cell->tools.size == 0) {
        run_cell(shell, cell, reply);
        return;
    }
    struct error err;
    if (tool_commands_add(shell->tool_directory, cell->tools, &err))
        run_cell(shell, cell, reply);
    else
        report_error(shell, "ToolUnavailable", err.text, reply);
    tool_commands_remove(shell->tool_directory, cell->tools);
}

/*
 * Adds the members of complete_reply. The first line of bash's response has the offsets of the
 * word's start and of the cursor, and each further line is one match. Overwrites `response`.
 */
static void add_completions(char *response, struct buffer *reply)
{
    emit_integer_member(reply, "cursor_start", strtol(response, &response, 10));
    emit_integer_member(reply, "cursor_end", strtol(response, &response, 10));
    emit_key(reply, "matches");
    emit_begin_array(reply);
    while (response != NULL) {
        const char *match = strsep(&response, "\n");
        if (match[0] == '\0')
            continue;
        emit_item(reply);
        emit_string(reply, span_of(match));
    }
    emit_end_array(reply);
}

/* Adds the members of inspect_reply. Bash's response is the text to show, or empty if not found. */
static void add_inspection(const char *response, struct buffer *reply)
{
    bool is_found = response[0] != '\0';
    emit_bool_member(reply, "found", is_found);
    emit_key(reply, "data");
    emit_begin_object(reply);
    if (is_found)
        emit_text_member(reply, "text/plain", response);
    emit_end_object(reply);
}

/* Handles complete_request and inspect_request. All others get the runtime's default reply. */
static void handle_message(void *self, const struct message *message, struct buffer *reply)
{
    bool is_completion = scan_is(message_type(message), "complete_request");
    if (!is_completion && !scan_is(message_type(message), "inspect_request"))
        return;
    struct span cursor = scan_member(message->content, "cursor_pos");
    if (scan_type(cursor) != SCAN_NUMBER)
        return;

    AUTO(buffer_free) struct buffer request = {0};
    add_field(&request, span_of(is_completion ? "complete" : "inspect"));
    AUTO(freep) char *cursor_text = text_format("%ld", labs(strtol(cursor.data, NULL, 10)));
    add_field(&request, span_of(cursor_text));
    add_decoded_field(&request, scan_member(message->content, "code"));

    AUTO(buffer_free) struct buffer response = {0};
    struct shell_outcome outcome = shell_run_request(self, buffer_span(&request), &response);
    if (outcome.has_exited)
        return;
    emit_text_member(reply, "status", "ok");
    reply_add_empty_object(reply, "metadata");
    if (is_completion)
        add_completions(buffer_text(&response), reply);
    else
        add_inspection(buffer_text(&response), reply);
}

static void interrupt(void *self)
{
    const struct shell *shell = self;
    child_notify_interrupt(&shell->child);
}

static void idle(void *self, int fd)
{
    shell_idle(self, fd);
}

const struct engine bash_engine = {
    .start = start,
    .describe = describe,
    .execute = execute,
    .handle_message = handle_message,
    .interrupt = interrupt,
    .idle = idle,
};
