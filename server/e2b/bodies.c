#include "server/e2b/bodies.h"

#include "protocol/document.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "protocol/utf8.h"
#include "server/contexts/tools.h"
#include "support/memory.h"

#include <limits.h>
#include <sodium.h>

enum {
    MAX_IDEMPOTENCY_KEY_SIZE = 255
};

bool body_parse(struct span text, json_t **body, struct error *err)
{
    if (span_trim(text).size == 0)
        text = span_of("{}");
    if (!document_parse(text, body, err))
        return error_wrap(err, "Request body");
    return true;
}

/* Returns a member of an object, or NULL if the member is absent, null or an empty string. */
static json_t *get_optional(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    bool is_empty_string = json_is_string(value) && json_string_length(value) == 0;
    if (json_is_null(value) || is_empty_string)
        return NULL;
    return value;
}

bool body_read_string(const json_t *body, const char *name, struct span *text, struct error *err)
{
    const json_t *value = json_object_get(body, name);
    if (value == NULL)
        return error_set(err, ERROR_MALFORMED, "%s is required, and must be a string", name);
    if (!json_is_string(value))
        return error_set(err, ERROR_MALFORMED, "%s must be a string", name);
    *text = (struct span){.data = json_string_value(value), .size = json_string_length(value)};
    return true;
}

/* Reads a whole number from 0 to `max`. If the member is absent, leaves *result as it is. */
static bool read_optional_integer(const json_t *object, const char *name, int max, int *result,
                                  struct error *err)
{
    const json_t *value = get_optional(object, name);
    if (value == NULL)
        return true;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number > max || number != (int)number)
        return error_set(err, ERROR_MALFORMED, "%s must be a whole number from 0 to %d", name, max);
    *result = (int)number;
    return true;
}

static bool read_optional_flag(const json_t *object, const char *name, bool *flag,
                               struct error *err)
{
    const json_t *value = get_optional(object, name);
    if (value != NULL && !json_is_boolean(value))
        return error_set(err, ERROR_MALFORMED, "%s must be true or false", name);
    *flag = json_is_true(value);
    return true;
}

/*
 * Returns a member's own text from a body that body_parse has accepted. The parsed value has lost
 * the difference between 1 and 1.0, and the digits of large numbers.
 */
static struct span find_member_text(struct span text, const char *name)
{
    struct span found = {0};
    struct span key;
    struct span value;
    struct scan_cursor cursor = scan_members(span_trim(span_without_bom(text)));
    while (scan_next_member(&cursor, &key, &value))
        if (scan_is(key, name))
            found = value; /* the parser too keeps the last of two */
    return found;
}

bool body_read_tools(struct span text, const json_t *body, json_t **tools, struct error *err)
{
    if (get_optional(body, "tools") != NULL &&
        !tools_parse(find_member_text(text, "tools"), tools, err))
        return error_wrap(err, "tools");
    return true;
}

bool body_read_globals(struct span text, json_t *body, json_t **globals, struct span *json,
                       struct error *err)
{
    *globals = get_optional(body, "variables");
    if (*globals != NULL && !tools_check_globals(*globals, err))
        return error_wrap(err, "variables");
    if (json_object_size(*globals) == 0)
        return true;

    /* The text must outlive the request, so the body gets a copy as a further member. */
    struct span own_text = find_member_text(text, "variables");
    json_t *copy = memory_check(json_stringn_nocheck(own_text.data, own_text.size));
    json_object_set_new(body, "variables_text", copy);
    *json = (struct span){json_string_value(copy), own_text.size};
    return true;
}

static int add_to_hash(const char *bytes, size_t size, void *state)
{
    return crypto_generichash_update(state, (const unsigned char *)bytes, size);
}

bool body_read_execution(const json_t *body, const char *idempotency_key,
                         struct execution_options *options, struct error *err)
{
    if (!read_optional_flag(body, "detach", &options->is_detached, err) ||
        !read_optional_integer(body, "detach_timeout_ms", INT_MAX, &options->detach_timeout_ms,
                               err))
        return false;
    if (idempotency_key == NULL || idempotency_key[0] == '\0')
        return true;
    if (strlen(idempotency_key) > MAX_IDEMPOTENCY_KEY_SIZE)
        return error_set(err, ERROR_INVALID, "Idempotency-Key is over %d bytes",
                         MAX_IDEMPOTENCY_KEY_SIZE);
    options->idempotency_key = idempotency_key;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof options->fingerprint);
    json_dump_callback(body, add_to_hash, &state, JSON_SORT_KEYS | JSON_COMPACT);
    crypto_generichash_final(&state, options->fingerprint, sizeof options->fingerprint);
    return true;
}

static bool read_tool_error(struct span error, struct tool_result *result, struct error *err)
{
    struct span name = scan_member(error, "name");
    result->error_name = scan_type(name) == SCAN_STRING ? name : (struct span){0};
    result->error_message = scan_type(error) == SCAN_OBJECT ? scan_member(error, "message") : error;
    if (scan_type(result->error_message) != SCAN_STRING)
        return error_set(err, ERROR_MALFORMED,
                         "error must be a string, or an object with a message");
    return true;
}

bool body_read_tool_result(struct span text, struct buffer *call_id, struct tool_result *result,
                           struct error *err)
{
    text = span_without_bom(text);
    if (!scan_check(&text) || scan_type(text) != SCAN_OBJECT)
        return error_set(err, ERROR_MALFORMED, "Request body: not a JSON object");
    if (scan_type(scan_member(text, "call_id")) != SCAN_STRING)
        return error_set(err, ERROR_MALFORMED, "call_id is required, and must be a string");
    scan_decode(scan_member(text, "call_id"), call_id);
    *result =
        (struct tool_result){.call_id = buffer_text(call_id), .value = scan_member(text, "value")};

    struct span error = scan_member(text, "error");
    bool has_error = scan_type(error) > SCAN_NULL;
    if (has_error ? scan_type(result->value) > SCAN_NULL : scan_type(result->value) == SCAN_ABSENT)
        return error_set(err, ERROR_MALFORMED, "Give either value or error; a value may be null");
    return !has_error || read_tool_error(error, result, err);
}

bool body_read_cell(json_t *body, struct cell_request *request, struct error *err)
{
    json_t *variables = get_optional(body, "env_vars");
    if (variables != NULL && !document_check_variables(variables, err))
        return error_wrap(err, "env_vars");
    request->variables = json_object_size(variables) > 0 ? variables : NULL;

    if (!read_optional_flag(body, "allow_stdin", &request->allow_stdin, err))
        return false;
    if (!body_read_string(body, "code", &request->code, err))
        return false;
    request->document = body;
    request->code_summary = telemetry_summarize_code(request->code);
    bool has_stdin = get_optional(body, "stdin") != NULL;
    if (has_stdin && !body_read_string(body, "stdin", &request->input, err))
        return false;
    return read_optional_integer(body, "timeout_ms", INT_MAX, &request->timeout_ms, err) &&
           read_optional_integer(body, "tool_timeout_ms", INT_MAX, &request->tool_timeout_ms, err);
}

static bool read_limit_values(const json_t *object, struct limits *limits, struct error *err)
{
    if (!read_optional_integer(object, "memory_mb", LIMITS_MAX_COUNT, &limits->memory_mb, err))
        return false;
    if (!read_optional_integer(object, "processes", LIMITS_MAX_COUNT, &limits->processes, err))
        return false;

    const json_t *cpus = get_optional(object, "cpus");
    if (cpus == NULL)
        return true;
    if (!json_is_number(cpus) || !limits_cpus_are_valid(json_number_value(cpus)))
        return error_set(err, ERROR_MALFORMED, "cpus must be " LIMITS_CPUS_RANGE);
    limits->cpus = json_number_value(cpus);
    return true;
}

bool body_read_limits(json_t *body, struct limits *limits, struct error *err)
{
    json_t *object = get_optional(body, "limits");
    if (object != NULL && !json_is_object(object))
        return error_set(err, ERROR_MALFORMED, "limits must be an object");

    /* Unknown fields are ignored elsewhere, but a misspelt limit must not pass unnoticed. */
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value)
        if (strcmp(name, "memory_mb") != 0 && strcmp(name, "processes") != 0 &&
            strcmp(name, "cpus") != 0)
            return error_set(err, ERROR_MALFORMED,
                             "limits: %.100s is none of memory_mb, processes and cpus", name);

    if (!read_limit_values(object, limits, err))
        return error_wrap(err, "limits");
    return true;
}

bool body_read_context(json_t *body, struct context_request *request, struct error *err)
{
    if (!document_optional_text(body, "language", &request->language, err))
        return false;
    if (!document_optional_text(body, "cwd", &request->cwd, err))
        return false;
    return body_read_limits(body, &request->limits, err);
}

/* Counts the code points in UTF-8 text, which are the unit of Jupyter's cursor positions. */
static int count_code_points(struct span text)
{
    int count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += !utf8_is_continuation(text.data[i]);
    return count;
}

bool body_read_introspection(json_t *body, struct buffer *content, struct error *err)
{
    struct span code;
    if (!body_read_string(body, "code", &code, err))
        return false;

    int length = count_code_points(code);
    int cursor_pos = length;
    if (!read_optional_integer(body, "cursor_pos", length, &cursor_pos, err))
        return false;
    int detail_level = 0;
    if (!read_optional_integer(body, "detail_level", 1, &detail_level, err))
        return false;

    emit_begin_object(content);
    emit_integer_member(content, "cursor_pos", cursor_pos);
    emit_integer_member(content, "detail_level", detail_level);
    emit_string_member(content, "code", code);
    emit_end_object(content);
    return true;
}
