#include "server/contexts/events.h"

#include "protocol/emit.h"
#include "protocol/scan.h"

#include <ctype.h>

static void begin_event(struct buffer *out, const char *type)
{
    emit_begin_object(out);
    emit_text_member(out, "type", type);
}

static void end_event(struct buffer *out)
{
    emit_end_object(out);
    buffer_add_text(out, "\n");
}

/*
 * Appends a member whose value the SDKs require to be a string, whatever the kernel sent. A missing
 * or null value becomes `fallback`, and any other value that is no string becomes its JSON text.
 */
static void emit_member_as_string(struct buffer *out, const char *name, struct span value,
                                  const char *fallback)
{
    enum scan_type type = scan_type(value);
    if (type == SCAN_STRING)
        emit_value_member(out, name, value);
    else if (type == SCAN_ABSENT || type == SCAN_NULL)
        emit_text_member(out, name, fallback);
    else
        emit_string_member(out, name, value);
}

void events_add_execution_count(struct buffer *out, int execution_count)
{
    begin_event(out, "number_of_executions");
    emit_integer_member(out, "execution_count", execution_count);
    end_event(out);
}

void events_add_end(struct buffer *out)
{
    begin_event(out, "end_of_execution");
    end_event(out);
}

void events_add_input_request(struct buffer *out, struct span content)
{
    begin_event(out, "input_request");
    emit_bool_member(out, "password", scan_bool(scan_member(content, "password"), false));
    emit_member_as_string(out, "prompt", scan_member(content, "prompt"), "");
    end_event(out);
}

void events_add_tool_call(struct buffer *out, const char *call_id, struct span call)
{
    begin_event(out, "tool_call");
    emit_text_member(out, "call_id", call_id);
    emit_value_member(out, "name", scan_member(call, "name"));
    emit_value_member(out, "args", scan_member(call, "args"));
    emit_value_member(out, "kwargs", scan_member(call, "kwargs"));
    end_event(out);
}

void events_add_lost(struct buffer *out, int64_t count, int64_t seq)
{
    begin_event(out, "events_lost");
    emit_integer_member(out, "count", count);
    emit_integer_member(out, "seq", seq);
    end_event(out);
}

/* Text on stdout and stderr. */

void events_add_stream(struct buffer *out, struct span content, int64_t timestamp_ns)
{
    struct span text = scan_member(content, "text");
    if (scan_type(text) != SCAN_STRING || text.size == strlen("\"\""))
        return;
    bool is_stderr = scan_is(scan_member(content, "name"), "stderr");
    begin_event(out, is_stderr ? "stderr" : "stdout");
    emit_integer_member(out, "timestamp", timestamp_ns);
    emit_value_member(out, "text", text);
    end_event(out);
}

static void add_text_event(struct buffer *out, const char *type, struct span text,
                           int64_t timestamp_ns)
{
    begin_event(out, type);
    emit_integer_member(out, "timestamp", timestamp_ns);
    emit_string_member(out, "text", text);
    end_event(out);
}

void events_add_stdout(struct buffer *out, struct span text, int64_t timestamp_ns)
{
    add_text_event(out, "stdout", text, timestamp_ns);
}

void events_add_notice(struct buffer *out, const char *text, int64_t timestamp_ns)
{
    AUTO(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "cellrun: %s\n", text);
    add_text_event(out, "stderr", buffer_span(&line), timestamp_ns);
}

/* Results. */

/* Returns the key that a MIME type has in a result event, or NULL if it belongs under "extra". */
static const char *result_key(struct span mime_type)
{
    static const struct {
        const char *mime_type;
        const char *key;
    } formats[] = {
        {"text/plain", "text"},        {"text/html", "html"},
        {"text/markdown", "markdown"}, {"text/latex", "latex"},
        {"image/svg+xml", "svg"},      {"image/png", "png"},
        {"image/jpeg", "jpeg"},        {"application/pdf", "pdf"},
        {"application/json", "json"},  {"application/javascript", "javascript"},
        {"e2b/data", "data"},          {"e2b/chart", "chart"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (scan_is(mime_type, formats[i].mime_type))
            return formats[i].key;
    return NULL;
}

/*
 * Appends a JSON string without one pair of matching quotes around its text, so that the cell 'hi'
 * has the result hi. Escapes inside the quotes stay as the kernel printed them.
 */
static void emit_unquoted(struct buffer *out, struct span string)
{
    AUTO(buffer_free) struct buffer decoded = {0};
    scan_decode(string, &decoded);
    struct span text = buffer_span(&decoded);
    if (text.size >= 2 && (text.data[0] == '\'' || text.data[0] == '"') &&
        text.data[text.size - 1] == text.data[0])
        text = (struct span){.data = text.data + 1, .size = text.size - 2};
    emit_string(out, text);
}

void events_add_result(struct buffer *out, struct span content, bool is_main)
{
    begin_event(out, "result");
    emit_bool_member(out, "is_main_result", is_main);

    /* "extra" is built on the side, so that the data, which may be large, is scanned only once. */
    AUTO(buffer_free) struct buffer extra = {0};
    emit_begin_object(&extra);
    struct scan_cursor cursor = scan_members(scan_member(content, "data"));
    for (struct span mime_type, value; scan_next_member(&cursor, &mime_type, &value);) {
        const char *key = result_key(mime_type);
        if (key == NULL) {
            emit_scanned_key(&extra, mime_type);
            emit_value(&extra, value);
        } else if (strcmp(key, "text") == 0 && scan_type(value) == SCAN_STRING) {
            emit_key(out, key);
            emit_unquoted(out, value);
        } else if (scan_type(value) != SCAN_NULL) {
            emit_value_member(out, key, value);
        }
    }
    emit_end_object(&extra);

    emit_key(out, "extra");
    buffer_add(out, extra.data, extra.size);
    end_event(out);
}

/* Terminal escape sequences, as ECMA-48 defines them. */

/*
 * Returns the end of an OSC string, such as a window title or a link. The string ends after a BEL,
 * or else before a newline or the next ESC, which the caller skips as a sequence of its own.
 */
static const char *skip_osc_string(const char *at, const char *end)
{
    while (at < end && *at != '\a' && *at != '\033' && *at != '\n')
        at++;
    if (at < end && *at == '\a')
        at++;
    return at;
}

/* Returns the end of the escape sequence whose ESC is at `escape`. */
static const char *skip_escape_sequence(const char *escape, const char *end)
{
    const char *at = escape + 1;
    if (at < end && *at == ']')
        return skip_osc_string(at, end);

    /* Any sequence may have intermediate bytes. One that starts with "[" has parameters too. */
    char highest_inner_byte = '/';
    if (at < end && *at == '[') {
        highest_inner_byte = '?';
        at++;
    }
    while (at < end && *at >= ' ' && *at <= highest_inner_byte)
        at++;
    if (at < end && *at >= '0' && *at <= '~') /* the final byte */
        at++;
    return at;
}

static void add_without_escape_sequences(struct buffer *out, struct span text)
{
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        const char *escape = memchr(at, '\033', (size_t)(end - at));
        if (escape == NULL) {
            buffer_add(out, at, (size_t)(end - at));
            return;
        }
        buffer_add(out, at, (size_t)(escape - at));
        at = skip_escape_sequence(escape, end);
    }
}

void events_decode_plain_text(struct span lines, struct buffer *out)
{
    /* scan_decode ignores an array and the loop ignores a string, so only one of them adds text. */
    AUTO(buffer_free) struct buffer joined = {0};
    scan_decode(lines, &joined);
    const char *separator = "";
    struct scan_cursor cursor = scan_items(lines);
    for (struct span line; scan_next_item(&cursor, &line); separator = "\n") {
        buffer_add_text(&joined, separator);
        scan_decode(line, &joined);
    }
    add_without_escape_sequences(out, buffer_span(&joined));
}

/* Errors. */

/*
 * Returns the line of a traceback that says what went wrong: the last one that starts with a
 * letter, since stack frames are indented and quoted code has a margin. Without such a line,
 * returns the whole traceback.
 */
static struct span find_message_line(struct span traceback)
{
    struct span found = span_trim(traceback);
    for (const char *at = traceback.data, *end = at + traceback.size; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *line_end = newline != NULL ? newline : end;
        if (isalpha((unsigned char)*at) || (unsigned char)*at >= 0x80)
            found = span_trim((struct span){.data = at, .size = (size_t)(line_end - at)});
        at = line_end + 1;
    }
    return found;
}

/*
 * Returns true if a traceback's line holds nothing but the error's name. IPython ends a traceback
 * with "Name:" when the error has no message.
 */
static bool only_repeats_name(struct span line, struct span name)
{
    AUTO(buffer_free) struct buffer decoded = {0};
    scan_decode(name, &decoded);
    if (line.size > 0 && line.data[line.size - 1] == ':')
        line.size--;
    return span_equals(line, buffer_span(&decoded));
}

void events_add_kernel_error(struct buffer *out, struct span content, bool value_from_traceback)
{
    AUTO(buffer_free) struct buffer traceback = {0};
    events_decode_plain_text(scan_member(content, "traceback"), &traceback);
    struct span name = scan_member(content, "ename");
    struct span message_line = find_message_line(buffer_span(&traceback));

    begin_event(out, "error");
    emit_member_as_string(out, "name", name, "Error");
    if (value_from_traceback && !only_repeats_name(message_line, name))
        emit_string_member(out, "value", message_line);
    else
        emit_member_as_string(out, "value", scan_member(content, "evalue"), "");
    emit_string_member(out, "traceback", buffer_span(&traceback));
    end_event(out);
}

void events_add_kernel_error_notice(struct buffer *out, struct span content, int64_t timestamp_ns)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(scan_member(content, "ename"), &text);
    buffer_add_text(&text, ": ");
    scan_decode(scan_member(content, "evalue"), &text);
    events_add_notice(out, buffer_text(&text), timestamp_ns);
}

void events_add_server_error(struct buffer *out, const char *name, const char *value)
{
    begin_event(out, "error");
    emit_text_member(out, "name", name);
    emit_text_member(out, "value", value);
    emit_text_member(out, "traceback", "");
    end_event(out);
}
