#include "server/e2b/bodies.h"

#include "protocol/document.h"
#include "protocol/emit.h"

#include <limits.h>

bool body_parse(struct span text, json_t **body, struct error *err)
{
    return document_parse(span_trim(text).size > 0 ? text : span_of("{}"), body, err) ||
           error_wrap(err, "Request body");
}

/* NULL for a member that is absent, null or empty. */
static json_t *optional(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    bool is_empty = json_is_string(value) && json_string_length(value) == 0;
    return json_is_null(value) || is_empty ? NULL : value;
}

bool body_read_text(const json_t *body, const char *name, struct span *text, struct error *err)
{
    const json_t *value = json_object_get(body, name);
    *text = (struct span){json_string_value(value), json_string_length(value)};
    return json_is_string(value) ||
           error_set(err, ERROR_MALFORMED, "%s %s", name,
                     value == NULL ? "is required, and must be a string" : "must be a string");
}

static bool read_count(const json_t *object, const char *name, int most, int *count,
                       struct error *err)
{
    const json_t *value = optional(object, name);
    if (value == NULL)
        return true;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number > most || number != (int)number)
        return error_set(err, ERROR_MALFORMED, "%s must be a whole number from 0 to %d", name,
                         most);
    *count = (int)number;
    return true;
}

bool body_read_cell(json_t *body, struct cell_order *order, struct error *err)
{
    json_t *variables = optional(body, "env_vars");
    if (variables != NULL && !document_check_variables(variables, err))
        return error_wrap(err, "env_vars");
    order->variables = json_object_size(variables) > 0 ? variables : NULL;

    const json_t *allow_stdin = optional(body, "allow_stdin");
    if (allow_stdin != NULL && !json_is_boolean(allow_stdin))
        return error_set(err, ERROR_MALFORMED, "allow_stdin must be true or false");
    order->allow_stdin = json_is_true(allow_stdin);

    return body_read_text(body, "code", &order->code, err) &&
           (optional(body, "stdin") == NULL || body_read_text(body, "stdin", &order->input, err)) &&
           read_count(body, "timeout_ms", INT_MAX, &order->timeout_ms, err);
}

static bool read_cpus(const json_t *given, double *cpus, struct error *err)
{
    const json_t *value = optional(given, "cpus");
    if (value == NULL)
        return true;
    *cpus = json_number_value(value);
    return (json_is_number(value) && limits_cpus_are_valid(*cpus)) ||
           error_set(err, ERROR_MALFORMED, "cpus must be " LIMITS_CPUS_RANGE);
}

bool body_read_limits(json_t *body, struct limits *limits, struct error *err)
{
    json_t *given = optional(body, "limits");
    if (given != NULL && !json_is_object(given))
        return error_set(err, ERROR_MALFORMED, "limits must be an object");

    /*
     * Elsewhere unknown fields are ignored, but a misspelt limit would leave a
     * context without it.
     */
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value)
        if (strcmp(name, "memory_mb") != 0 && strcmp(name, "processes") != 0 &&
            strcmp(name, "cpus") != 0)
            return error_set(err, ERROR_MALFORMED,
                             "limits: %.100s is none of memory_mb, processes and cpus", name);

    return (read_count(given, "memory_mb", LIMITS_MAX_COUNT, &limits->memory_mb, err) &&
            read_count(given, "processes", LIMITS_MAX_COUNT, &limits->processes, err) &&
            read_cpus(given, &limits->cpus, err)) ||
           error_wrap(err, "limits");
}

bool body_read_inquiry(json_t *body, struct buffer *content, struct error *err)
{
    struct span code;
    if (!body_read_text(body, "code", &code, err))
        return false;
    int length = 0;
    for (size_t i = 0; i < code.size; i++)
        length += (code.data[i] & 0xc0) != 0x80;

    int cursor = length;
    int detail = 0;
    if (!read_count(body, "cursor_pos", length, &cursor, err) ||
        !read_count(body, "detail_level", 1, &detail, err))
        return false;
    buffer_printf(content, "{\"cursor_pos\":%d,\"detail_level\":%d,\"code\":", cursor, detail);
    emit_string(content, code);
    buffer_add_text(content, "}");
    return true;
}
