#include "common/mcp/revisions.h"

#include "protocol/document.h"

#include <sodium.h>

bool mcp_is_old_revision(const char *revision)
{
    static const char *const known[] = {"2024-11-05", MCP_BATCH_REVISION, "2025-06-18",
                                        MCP_LAST_OLD_REVISION};
    for (size_t i = 0; revision != NULL && i < COUNT_OF(known); i++)
        if (strcmp(revision, known[i]) == 0)
            return true;
    return false;
}

json_t *mcp_meta(const json_t *message, const char *name)
{
    return json_object_get(json_object_get(json_object_get(message, "params"), "_meta"), name);
}

static bool is_text(const json_t *value, const char *text)
{
    return document_text(value) != NULL && strcmp(document_text(value), text) == 0;
}

bool mcp_is_new_era(const json_t *message, const struct http_headers *headers)
{
    const char *version = headers != NULL ? http_headers_find(headers, MCP_VERSION_HEADER) : NULL;
    return mcp_meta(message, MCP_META("protocolVersion")) != NULL ||
           is_text(json_object_get(message, "method"), "server/discover") ||
           (version != NULL && !mcp_is_old_revision(version));
}

/* A header's value may be written as =?base64?VALUE?=. */
static bool header_equals(const struct http_headers *headers, const char *name,
                          const json_t *expected)
{
    static const char prefix[] = "=?base64?";
    const char *value = http_headers_find(headers, name);
    if (value == NULL)
        return false;
    AUTO(buffer_free) struct buffer text = {0};
    struct span trimmed = span_trim(span_of(value));
    const char *end = NULL;
    if (text_starts_with(trimmed.data, prefix)) {
        unsigned char *room = (unsigned char *)buffer_reserve(&text, trimmed.size);
        if (sodium_base642bin(room, trimmed.size, trimmed.data + strlen(prefix),
                              trimmed.size - strlen(prefix), NULL, &text.size, &end,
                              sodium_base64_VARIANT_ORIGINAL) != 0 ||
            !text_starts_with(end, "?="))
            return false;
    } else {
        buffer_add(&text, trimmed.data, trimmed.size);
    }
    return span_equals(buffer_span(&text),
                       (struct span){json_string_value(expected), json_string_length(expected)});
}

static bool headers_match(const json_t *message, const struct http_headers *headers)
{
    const json_t *method = json_object_get(message, "method");
    const json_t *name = json_object_get(json_object_get(message, "params"), "name");
    return header_equals(headers, MCP_VERSION_HEADER,
                         mcp_meta(message, MCP_META("protocolVersion"))) &&
           header_equals(headers, "Mcp-Method", method) &&
           (!is_text(method, "tools/call") || !json_is_string(name) ||
            header_equals(headers, "Mcp-Name", name));
}

struct mcp_fault mcp_check_new_request(const json_t *message, const struct http_headers *headers)
{
    const json_t *version = mcp_meta(message, MCP_META("protocolVersion"));
    if (!json_is_string(version) ||
        !json_is_object(mcp_meta(message, MCP_META("clientCapabilities"))))
        return (struct mcp_fault){
            JSONRPC_INVALID_PARAMS,
            "_meta needs " MCP_META("protocolVersion") " and " MCP_META("clientCapabilities")};
    if (headers != NULL && !headers_match(message, headers))
        return (struct mcp_fault){MCP_HEADER_MISMATCH,
                                  "The header " MCP_VERSION_HEADER
                                  ", Mcp-Method or Mcp-Name is missing, or differs from the body"};
    if (!is_text(version, MCP_NEW_REVISION))
        return (struct mcp_fault){MCP_UNSUPPORTED_VERSION, "Unsupported protocol version"};
    return (struct mcp_fault){0};
}
