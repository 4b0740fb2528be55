/*
 * cellrun-tool: calls the tool whose name it was started under (tool_commands.h), and prints the
 * answer. An argument is a string, unless the tool's schema gives its parameter another type.
 */
#include "kernels/bash/tool_commands.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "protocol/tool_protocol.h"
#include "support/memory.h"
#include "support/system.h"

#include <sodium.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    EXIT_USAGE = 2,
    MAX_METADATA_SIZE = 64 * 1024 * 1024,
};

static bool fail_outside_cell(struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "a tool can be called only while its cell is running");
}

/* Reads the metadata into `text`, and finds the tool in it. */
static bool find_tool(const char *name, struct buffer *text, struct span *tool, struct error *err)
{
    AUTO(freep)
    char *path =
        text_format("%s/" TOOL_METADATA_FILE, system_variable(TOOL_DIRECTORY_VARIABLE, ""));
    if (!system_read_file(path, MAX_METADATA_SIZE, text) ||
        !scan_check(&(struct span){text->data, text->size}))
        return fail_outside_cell(err);
    struct scan_cursor cursor = scan_items(scan_member(buffer_span(text), "tools"));
    while (scan_next_item(&cursor, tool))
        if (scan_is(scan_member(*tool, "name"), name))
            return true;
    return fail_outside_cell(err);
}

static struct span properties_of(struct span tool)
{
    return scan_member(scan_member(tool, "parameters"), "properties");
}

/* Help. */

static void print_help(const char *name, struct span tool)
{
    AUTO(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "usage: %s [VALUE]... [--NAME VALUE]...\n", name);
    scan_decode(scan_member(tool, "description"), &text);
    struct scan_cursor cursor = scan_members(properties_of(tool));
    for (struct span key, schema; scan_next_member(&cursor, &key, &schema);) {
        buffer_add_text(&text, "\n  --");
        scan_decode(key, &text);
        buffer_add_text(&text, " ");
        scan_decode(scan_member(schema, "type"), &text);
        buffer_add_text(&text, "  ");
        scan_decode(scan_member(schema, "description"), &text);
    }
    puts(buffer_text(&text));
}

/* Arguments. */

/* Returns true if the schema's `type` is `name`, or is an array with `name` in it. */
static bool has_type(struct span schema, const char *name)
{
    struct span type = scan_member(schema, "type");
    struct scan_cursor cursor = scan_items(type);
    for (struct span item; scan_next_item(&cursor, &item);)
        if (scan_is(item, name))
            return true;
    return scan_is(type, name);
}

static bool emit_argument(struct buffer *out, const char *word, struct span schema,
                          struct error *err)
{
    struct span json = span_of(word);
    if (scan_is(scan_member(schema, "contentEncoding"), "base64")) {
        emit_begin_object(out);
        emit_key(out, TOOL_BYTES_KEY);
        emit_base64(out, span_of(word));
        emit_end_object(out);
    } else if (scan_member(schema, "type").size == 0 || has_type(schema, "string")) {
        emit_string(out, span_of(word));
    } else if (scan_check(&json)) {
        emit_value(out, json);
    } else {
        return error_set(err, ERROR_INVALID,
                         "\"%.200s\" is not JSON, which its parameter takes; see --help", word);
    }
    return true;
}

/*
 * Reads --NAME VALUE, --NAME=VALUE, or --NAME for a boolean. Leaves *words at the last word used.
 */
static bool add_keyword(struct buffer *kwargs, char ***words, struct span properties,
                        struct error *err)
{
    char *rest = **words + strlen("--");
    char *name = strsep(&rest, "=");
    const char *value = rest;
    if (scan_member(properties, name).size == 0)
        for (char *hyphen = name; (hyphen = strchr(hyphen, '-')) != NULL;)
            *hyphen = '_';
    struct span schema = scan_member(properties, name);
    const char *next = (*words)[1];
    bool has_flag_value = next != NULL && (strcmp(next, "true") == 0 || strcmp(next, "false") == 0);
    if (value == NULL && has_type(schema, "boolean") && !has_flag_value)
        value = "true";
    else if (value == NULL && next == NULL)
        return error_set(err, ERROR_INVALID, "--%.200s needs a value", name);
    else if (value == NULL)
        value = *++*words;
    AUTO(buffer_free) struct buffer key = {0};
    emit_string(&key, span_of(name));
    emit_scanned_key(kwargs, buffer_span(&key));
    return emit_argument(kwargs, value, schema, err);
}

/* Appends the call's JSON. */
static bool build_call(struct buffer *call, struct span tool, char **words, struct error *err)
{
    AUTO(buffer_free) struct buffer kwargs = {0};
    emit_begin_object(&kwargs);
    emit_begin_object(call);
    emit_value_member(call, "name", scan_member(tool, "name"));
    emit_key(call, "args");
    emit_begin_array(call);

    struct scan_cursor positional = scan_members(properties_of(tool));
    for (bool takes_options = true; *words != NULL; words++) {
        if (takes_options && strcmp(*words, "--") == 0) {
            takes_options = false;
        } else if (takes_options && text_starts_with(*words, "--")) {
            if (!add_keyword(&kwargs, &words, properties_of(tool), err))
                return false;
        } else {
            struct span schema = {0};
            scan_next_member(&positional, &(struct span){0}, &schema);
            emit_item(call);
            if (!emit_argument(call, *words, schema, err))
                return false;
        }
    }
    emit_end_array(call);
    emit_end_object(&kwargs);
    emit_value_member(call, "kwargs", buffer_span(&kwargs));
    emit_end_object(call);
    return true;
}

/* The call. */

/* Sends a line, and sets *answer to the JSON of the server's line, which `reply` then holds. */
static bool exchange(struct span metadata, struct span line, struct buffer *reply,
                     struct span *answer, struct error *err)
{
    AUTO(buffer_free) struct buffer path = {0};
    scan_decode(scan_member(metadata, "socket"), &path);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", buffer_text(&path));
    AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 || !system_write(fd, line))
        return fail_outside_cell(err);
    do {
        ssize_t size = read(fd, buffer_reserve(reply, BUFSIZ), BUFSIZ);
        if (size <= 0)
            return fail_outside_cell(err);
        reply->size += (size_t)size;
    } while (reply->data[reply->size - 1] != '\n');

    *answer = span_of(strchrnul(buffer_text(reply), ' '));
    if (!scan_check(answer))
        return error_set(err, ERROR_SYSTEM, "the server's answer is not JSON");
    return true;
}

/* Returns false unless the value stands for bytes. */
static bool decode_bytes(struct span value, struct buffer *bytes)
{
    struct scan_cursor cursor = scan_members(value);
    struct span key;
    struct span text;
    if (!scan_next_member(&cursor, &key, &text) || !scan_is(key, TOOL_BYTES_KEY) ||
        scan_type(text) != SCAN_STRING || scan_next_member(&cursor, &key, &text))
        return false;
    AUTO(buffer_free) struct buffer encoded = {0};
    scan_decode(text, &encoded);
    unsigned char *room = (unsigned char *)buffer_reserve(bytes, encoded.size + 1);
    return sodium_base642bin(room, encoded.size, buffer_text(&encoded), encoded.size, NULL,
                             &bytes->size, NULL, sodium_base64_VARIANT_ORIGINAL) == 0;
}

/* Prints bytes as they are, a string as a line, nothing for null, and anything else as JSON. */
static bool print_value(struct span value, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (scan_type(value) != SCAN_NULL && !decode_bytes(value, &text)) {
        buffer_clear(&text);
        if (scan_type(value) == SCAN_STRING)
            scan_decode(value, &text);
        else
            buffer_add(&text, value.data, value.size);
        if (text.size == 0 || text.data[text.size - 1] != '\n')
            buffer_add_text(&text, "\n");
    }
    if (!system_write(STDOUT_FILENO, buffer_span(&text)))
        return error_errno(err, "cannot write to stdout");
    return true;
}

static int print_failure(const char *name, struct span error)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(scan_member(error, "name"), &text);
    if (text.size > 0)
        buffer_add_text(&text, ": ");
    scan_decode(scan_member(error, "message"), &text);
    fprintf(stderr, "%s: %s\n", name, buffer_text(&text));
    return EXIT_FAILURE;
}

static int print_error(const char *name, const struct error *err)
{
    fprintf(stderr, "%s: %s\n", name, err->text);
    return err->kind == ERROR_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    const char *name = program_invocation_short_name;
    AUTO(buffer_free) struct buffer metadata = {0};
    struct span tool;
    struct error err;
    if (!find_tool(name, &metadata, &tool, &err))
        return print_error(name, &err);
    if (argc == 2 && strcmp(argv[1], "--help") == 0) {
        print_help(name, tool);
        return EXIT_SUCCESS;
    }

    AUTO(buffer_free) struct buffer line = {0};
    buffer_add_text(&line, "1 ");
    if (!build_call(&line, tool, argv + 1, &err))
        return print_error(name, &err);
    buffer_add_text(&line, "\n");

    AUTO(buffer_free) struct buffer reply = {0};
    struct span answer;
    if (!exchange(buffer_span(&metadata), buffer_span(&line), &reply, &answer, &err))
        return print_error(name, &err);
    if (scan_member(answer, "error").size > 0)
        return print_failure(name, scan_member(answer, "error"));
    return print_value(scan_member(answer, "value"), &err) ? EXIT_SUCCESS : print_error(name, &err);
}
