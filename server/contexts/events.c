#include "server/contexts/events.h"

#include "protocol/emit.h"
#include "protocol/scan.h"

#include <ctype.h>
#include <inttypes.h>

/* The MIME types that have a key of their own; all others go under "extra". */
static const struct format {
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

void event_count(struct buffer *out, int execution_count)
{
    buffer_printf(out, "{\"type\":\"number_of_executions\",\"execution_count\":%d}\n",
                  execution_count);
}

void event_keepalive(struct buffer *out)
{
    buffer_add_text(out, "{\"type\":\"keepalive\"}\n");
}

void event_end(struct buffer *out)
{
    buffer_add_text(out, "{\"type\":\"end_of_execution\"}\n");
}

static void begin_text(struct buffer *out, const char *stream, int64_t timestamp_ns)
{
    buffer_printf(out, "{\"type\":\"%s\",\"timestamp\":%" PRId64 ",\"text\":", stream,
                  timestamp_ns);
}

void event_stream(struct buffer *out, struct span content, int64_t timestamp_ns)
{
    struct span text = scan_member(content, "text");
    if (scan_type(text) != SCAN_STRING || text.size == strlen("\"\""))
        return;
    bool is_stderr = scan_is(scan_member(content, "name"), "stderr");
    begin_text(out, is_stderr ? "stderr" : "stdout", timestamp_ns);
    emit_value(out, text);
    buffer_add_text(out, "}\n");
}

void event_stdout(struct buffer *out, struct span text, int64_t timestamp_ns)
{
    begin_text(out, "stdout", timestamp_ns);
    emit_string(out, text);
    buffer_add_text(out, "}\n");
}

void event_notice(struct buffer *out, const char *text, int64_t timestamp_ns)
{
    AUTO(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "cellrun: %s\n", text);
    begin_text(out, "stderr", timestamp_ns);
    emit_string(out, buffer_span(&line));
    buffer_add_text(out, "}\n");
}

static const struct format *find_format(struct span mime_type)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (scan_is(mime_type, formats[i].mime_type))
            return &formats[i];
    return NULL;
}

/* The value of the cell 'hi' is hi: one pair of quotes goes, and nothing is unescaped. */
static void emit_unquoted(struct buffer *out, struct span string)
{
    AUTO(buffer_free) struct buffer decoded = {0};
    scan_decode(string, &decoded);
    struct span text = buffer_span(&decoded);
    if (text.size >= 2 && (text.data[0] == '\'' || text.data[0] == '"') &&
        text.data[text.size - 1] == text.data[0])
        text = (struct span){text.data + 1, text.size - 2};
    emit_string(out, text);
}

void event_result(struct buffer *out, struct span content, bool is_main)
{
    buffer_printf(out, "{\"type\":\"result\",\"is_main_result\":%s", emit_flag(is_main));

    AUTO(buffer_free) struct buffer extra = {0};
    struct scan_cursor cursor = scan_members(scan_member(content, "data"));
    for (struct span mime_type, value; scan_next_member(&cursor, &mime_type, &value);) {
        const struct format *format = find_format(mime_type);
        if (format == NULL) {
            buffer_add_text(&extra, extra.size > 0 ? "," : "");
            emit_value(&extra, mime_type);
            buffer_add_text(&extra, ":");
            emit_value(&extra, value);
        } else if (scan_type(value) != SCAN_NULL) {
            buffer_printf(out, ",\"%s\":", format->key);
            if (strcmp(format->key, "text") == 0 && scan_type(value) == SCAN_STRING)
                emit_unquoted(out, value);
            else
                emit_value(out, value);
        }
    }
    buffer_add_text(out, ",\"extra\":{");
    buffer_add(out, extra.data, extra.size);
    buffer_add_text(out, "}}\n");
}

/* Returns the end of the terminal escape sequence at `at` (ECMA-48). */
static const char *skip_escape(const char *at, const char *end)
{
    int kind = ++at < end ? (unsigned char)*at : 0;
    if (kind == ']') { /* a title or a link, up to BEL or ESC \ */
        while (at < end && *at != '\a' && *at != '\033' && *at != '\n')
            at++;
        return at < end && *at == '\a' ? at + 1 : at;
    }
    char last_parameter = kind == '[' ? '?' : '/';
    for (at += kind == '['; at < end && *at >= ' ' && *at <= last_parameter;)
        at++;
    return at < end && *at >= '0' && *at <= '~' ? at + 1 : at;
}

static void add_without_escapes(struct buffer *out, struct span text)
{
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        const char *escape = memchr(at, '\033', (size_t)(end - at));
        buffer_add(out, at, (size_t)((escape != NULL ? escape : end) - at));
        at = escape != NULL ? skip_escape(escape, end) : end;
    }
}

void event_read_lines(struct span lines, struct buffer *out)
{
    AUTO(buffer_free) struct buffer joined = {0};
    scan_decode(lines, &joined); /* for a kernel that sends one string and not a list */
    const char *separator = "";
    struct scan_cursor cursor = scan_items(lines);
    for (struct span line; scan_next_item(&cursor, &line); separator = "\n") {
        buffer_add_text(&joined, separator);
        scan_decode(line, &joined);
    }
    add_without_escapes(out, buffer_span(&joined));
}

/* The last line that starts with a letter: frames are indented, and quoted code has a margin. */
static struct span find_message(struct span traceback)
{
    struct span found = span_trim(traceback);
    for (const char *at = traceback.data, *end = at + traceback.size; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *stop = newline != NULL ? newline : end;
        if (isalpha((unsigned char)*at) || (unsigned char)*at >= 0x80)
            found = span_trim((struct span){at, (size_t)(stop - at)});
        at = stop + 1;
    }
    return found;
}

/* IPython ends the traceback of an error that has no message with "Name:". */
static bool repeats_name(struct span message, struct span name)
{
    AUTO(buffer_free) struct buffer decoded = {0};
    scan_decode(name, &decoded);
    if (message.size > 0 && message.data[message.size - 1] == ':')
        message.size--;
    return span_equals(message, buffer_span(&decoded));
}

/* The SDKs need a string here, whatever the kernel sent. */
static void emit_as_string(struct buffer *out, struct span value, const char *fallback)
{
    if (scan_type(value) == SCAN_STRING)
        emit_value(out, value);
    else
        emit_string(out, scan_type(value) > SCAN_NULL ? value : span_of(fallback));
}

void event_kernel_error(struct buffer *out, struct span content, bool value_from_traceback)
{
    AUTO(buffer_free) struct buffer traceback = {0};
    event_read_lines(scan_member(content, "traceback"), &traceback);
    struct span name = scan_member(content, "ename");
    struct span message = find_message(buffer_span(&traceback));

    buffer_add_text(out, "{\"type\":\"error\",\"name\":");
    emit_as_string(out, name, "Error");
    buffer_add_text(out, ",\"value\":");
    if (value_from_traceback && !repeats_name(message, name))
        emit_string(out, message);
    else
        emit_as_string(out, scan_member(content, "evalue"), "");
    buffer_add_text(out, ",\"traceback\":");
    emit_string(out, buffer_span(&traceback));
    buffer_add_text(out, "}\n");
}

void event_further_error(struct buffer *out, struct span content, int64_t timestamp_ns)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(scan_member(content, "ename"), &text);
    buffer_add_text(&text, ": ");
    scan_decode(scan_member(content, "evalue"), &text);
    event_notice(out, buffer_text(&text), timestamp_ns);
}

void event_input_request(struct buffer *out, struct span content)
{
    buffer_printf(out, "{\"type\":\"input_request\",\"password\":%s,\"prompt\":",
                  emit_flag(scan_flag(scan_member(content, "password"), false)));
    emit_as_string(out, scan_member(content, "prompt"), "");
    buffer_add_text(out, "}\n");
}

void event_error(struct buffer *out, const char *name, const char *value)
{
    buffer_printf(out, "{\"type\":\"error\",\"name\":\"%s\",\"value\":", name);
    emit_string(out, span_of(value));
    buffer_add_text(out, ",\"traceback\":\"\"}\n");
}
