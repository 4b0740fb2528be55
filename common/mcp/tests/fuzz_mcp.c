/*
 * Fuzzes the JSON-RPC dispatch. Each line of the input is one exchange, and all that is sent must
 * be JSON.
 */
#include "common/mcp/exchange.h"
#include "common/mcp/revisions.h"
#include "protocol/scan.h"
#include "support/tests/fuzzing.h"

/* Leaves calls of `wait` open, so that later lines can cancel them. */
static void start_call(void *self, struct mcp_call *call)
{
    mcp_call_progress(call, span_of("\xff"));
    if (call->tool != MCP_WAIT)
        mcp_call_finish_with_text(call, span_of(mcp_tool_name(call->tool)), false);
}

static void check_json(void *arg, struct span json)
{
    require(scan_check(&json) && memchr(json.data, '\n', json.size) == NULL);
}

static void check_answer(void *arg, const struct mcp_answer *answer)
{
    if (answer->json.size > 0)
        check_json(arg, answer->json);
    require((answer->json.size == 0) == (answer->http_status == HTTP_STATUS_ACCEPTED));
}

static void fuzz(struct span input)
{
    static const struct mcp_backend backend = {.start = start_call, .has_sandboxes = true};
    static const struct mcp_exchange_observer observer = {.notify = check_json,
                                                          .done = check_answer};
    AUTO(list_free) struct list lines = fuzz_lines(input, 2);
    AUTO(http_headers_free) struct http_headers headers = {0};
    http_headers_add(&headers, MCP_VERSION_HEADER, span_of(MCP_NEW_REVISION));
    http_headers_add(&headers, "Mcp-Method", span_of("tools/call"));
    http_headers_add(&headers, "Mcp-Name", span_of(lines.items[lines.count - 1]));

    struct mcp_server server = {.backend = &backend};
    for (size_t i = 0; i < lines.count; i++) {
        mcp_exchange_start(&server, span_of(lines.items[i]), NULL, &observer, NULL);
        mcp_exchange_start(&server, span_of(lines.items[i]), &(struct http_headers){0}, &observer,
                           NULL);
        struct mcp_exchange *waiting =
            mcp_exchange_start(&server, span_of(lines.items[i]), &headers, &observer, NULL);
        if (waiting != NULL)
            mcp_exchange_abandon(waiting);
    }
    mcp_server_free(&server);
}
