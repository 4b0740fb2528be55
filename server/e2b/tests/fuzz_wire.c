/*
 * Fuzzes both directions of the API: reads the input as a request's body, and as the content of
 * each kind of kernel message. Whatever JSON is built from the input must be valid.
 */
#include "protocol/scan.h"
#include "server/contexts/events.h"
#include "server/contexts/tools.h"
#include "server/e2b/bodies.h"
#include "server/e2b/views.h"
#include "support/tests/fuzzing.h"

static void read_as_body(struct span input)
{
    json_auto_t *body = NULL;
    struct error err;
    AUTO(buffer_free) struct buffer call_id = {0};
    struct tool_result result;
    if (body_read_tool_result(input, &call_id, &result, &err))
        require(result.value.size > 0 || result.error_message.size > 0);
    if (!body_parse(input, &body, &err))
        return;
    json_auto_t *tools = NULL;
    if (body_read_tools(input, body, &tools, &err)) {
        AUTO(buffer_free) struct buffer array = {0};
        tools_emit(&array, tools);
        require(scan_check(&(struct span){array.data, array.size}));
    }
    struct cell_request request = {0};
    json_t *globals;
    if (body_read_globals(input, body, &globals, &request.globals, &err) &&
        request.globals.size > 0)
        require(scan_check(&request.globals));
    struct limits limits = {0};
    AUTO(buffer_free) struct buffer text = {0};
    require(!body_read_limits(body, &limits, &err) || (limits.memory_mb >= 0 && limits.cpus >= 0));
    if (body_read_introspection(body, &text, &err))
        require(scan_check(&(struct span){text.data, text.size}));
    if (body_read_cell(body, &request, &err) && request.variables != NULL)
        kernel_quirks_find("java")->write_set_variables(&text, request.variables);
}

static void read_as_content(struct span content)
{
    AUTO(buffer_free) struct buffer lines = {0};
    events_add_stream(&lines, content, 1);
    events_add_result(&lines, content, true);
    events_add_kernel_error(&lines, content, true);
    events_add_kernel_error(&lines, content, false);
    events_add_kernel_error_notice(&lines, content, 1);
    events_add_input_request(&lines, content);
    view_completions(&lines, content);
    buffer_add_text(&lines, "\n");
    view_inspection(&lines, content);

    AUTO(list_free) struct list each = fuzz_lines(buffer_span(&lines), 0);
    for (size_t i = 0; i < each.count; i++)
        require(scan_check(&(struct span){each.items[i], strlen(each.items[i])}));
}

static void fuzz(struct span input)
{
    read_as_body(input);
    if (scan_check(&input) && scan_type(input) == SCAN_OBJECT && input.size < SCAN_MAX_DEPTH)
        read_as_content(input);
}
