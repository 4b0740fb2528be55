#include "kernels/bash/engine.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"

static bool start(void *self, struct runtime *runtime, struct error *err)
{
    return shell_start(self, runtime, err);
}

static void describe(void *self, struct buffer *members)
{
    const struct shell *shell = self;
    buffer_add_text(members,
                    "\"banner\":\"Bash, on cellrun\\n\",\"help_links\":[],"
                    "\"language_info\":{\"name\":\"bash\",\"mimetype\":\"text/x-sh\","
                    "\"file_extension\":\".sh\",\"codemirror_mode\":\"shell\",\"version\":");
    emit_string(members, buffer_span(&shell->version));
    buffer_add_text(members, "}");
}

static void add_field(struct buffer *order, struct span text)
{
    buffer_add(order, text.data, text.size);
    buffer_add(order, "", 1);
}

static void add_decoded_field(struct buffer *order, struct span string)
{
    scan_decode(string, order);
    buffer_add(order, "", 1);
}

/* Scripts that were saved on Windows are meant as they read. */
static void add_code_field(struct buffer *order, struct span code)
{
    buffer_add_lines(order, code);
    buffer_add(order, "", 1);
}

/* The texts need no escapes. */
static void fail(const struct shell *shell, const char *name, const char *value,
                 struct buffer *members)
{
    AUTO(freep)
    char *error = text_format("\"ename\":\"%s\",\"evalue\":\"%s\",\"traceback\":[\"%s: %s\"]", name,
                              value, name, value);
    AUTO(freep) char *content = text_format("{%s}", error);
    runtime_publish(shell->child.runtime, "error", (struct message){.content = span_of(content)});
    buffer_printf(members, "\"status\":\"error\",%s", error);
}

static int status_of(struct exit_status exit_status)
{
    return exit_status.signal != 0 ? 128 + exit_status.signal : exit_status.status;
}

static void execute(void *self, const struct cell *cell, struct buffer *members)
{
    struct shell *shell = self;
    if (memchr(cell->code.data, '\0', cell->code.size) != NULL) {
        fail(shell, "InvalidCode", "bash cannot run code that holds a NUL", members);
        return;
    }

    AUTO(buffer_free) struct buffer order = {0};
    add_field(&order, span_of("run"));
    add_code_field(&order, cell->variables_last ? span_of("_cellrun_keep_variables") : cell->code);
    struct scan_cursor cursor = scan_members(cell->variables);
    for (struct span name, value; scan_next_member(&cursor, &name, &value);) {
        add_decoded_field(&order, name);
        add_decoded_field(&order, value);
    }

    AUTO(buffer_free) struct buffer answer = {0};
    struct shell_outcome outcome = shell_order(shell, buffer_span(&order), &answer);
    long status = outcome.has_ended ? status_of(shell->child.exit_status)
                                    : strtol(buffer_text(&answer), NULL, 10);
    AUTO(freep) char *digits = text_format("%ld", status);
    if (status == 0)
        buffer_add_text(members, "\"status\":\"ok\",\"payload\":[],\"user_expressions\":{}");
    else if (outcome.was_interrupted)
        fail(shell, "Interrupted", "the cell was interrupted", members);
    else
        fail(shell, "ExitStatus", digits, members);
}

/* The answer is the word's start and the cursor's place, and then a match on each line. */
static void add_completions(char *answer, struct buffer *members)
{
    long word_start = strtol(answer, &answer, 10);
    long word_end = strtol(answer, &answer, 10);
    buffer_printf(members, "\"cursor_start\":%ld,\"cursor_end\":%ld,\"matches\":[", word_start,
                  word_end);
    const char *separator = "";
    for (char *match; (match = strsep(&answer, "\n")) != NULL;) {
        if (match[0] == '\0')
            continue;
        buffer_add_text(members, separator);
        emit_string(members, span_of(match));
        separator = ",";
    }
    buffer_add_text(members, "]");
}

static void add_description(char *answer, struct buffer *members)
{
    buffer_printf(members, "\"found\":%s,\"data\":", answer[0] != '\0' ? "true" : "false");
    if (answer[0] != '\0')
        emit_object_of(members, "text/plain", span_of(answer));
    else
        buffer_add_text(members, "{}");
}

static void answer(void *self, const struct message *request, struct buffer *members)
{
    bool completes = scan_is(message_type(request), "complete_request");
    struct span cursor = scan_member(request->content, "cursor_pos");
    if ((!completes && !scan_is(message_type(request), "inspect_request")) ||
        scan_type(cursor) != SCAN_NUMBER)
        return;

    AUTO(buffer_free) struct buffer order = {0};
    add_field(&order, span_of(completes ? "complete" : "inspect"));
    AUTO(freep) char *place = text_format("%ld", labs(strtol(cursor.data, NULL, 10)));
    add_field(&order, span_of(place));
    add_decoded_field(&order, scan_member(request->content, "code"));

    AUTO(buffer_free) struct buffer text = {0};
    if (shell_order(self, buffer_span(&order), &text).has_ended)
        return;
    buffer_add_text(members, "\"status\":\"ok\",\"metadata\":{},");
    (completes ? add_completions : add_description)(buffer_text(&text), members);
}

static void interrupt(void *self)
{
    const struct shell *shell = self;
    child_note_interrupt(&shell->child);
}

static void idle(void *self, int fd)
{
    shell_watch(self, fd);
}

const struct engine bash_engine = {
    .start = start,
    .describe = describe,
    .execute = execute,
    .answer = answer,
    .interrupt = interrupt,
    .idle = idle,
};
