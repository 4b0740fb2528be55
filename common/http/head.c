#include "common/http/head.h"

#include "support/memory.h"

static const struct {
    enum http_method method;
    const char *name;
} methods[] = {
    {HTTP_METHOD_GET, "GET"},       {HTTP_METHOD_POST, "POST"},
    {HTTP_METHOD_HEAD, "HEAD"},     {HTTP_METHOD_PUT, "PUT"},
    {HTTP_METHOD_DELETE, "DELETE"}, {HTTP_METHOD_OPTIONS, "OPTIONS"},
    {HTTP_METHOD_PATCH, "PATCH"},   {HTTP_METHOD_CONNECT, "CONNECT"},
};

const char *http_method_name(enum http_method method)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (methods[i].method == method)
            return methods[i].name;
    return "OTHER";
}

enum http_method http_method_from_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strcmp(methods[i].name, name) == 0)
            return methods[i].method;
    return HTTP_METHOD_OTHER;
}

const char *http_status_phrase(int status)
{
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {101, "Switching Protocols"},
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {303, "See Other"},
        {304, "Not Modified"},
        {307, "Temporary Redirect"},
        {308, "Permanent Redirect"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {415, "Unsupported Media Type"},
        {416, "Range Not Satisfiable"},
        {417, "Expectation Failed"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {507, "Insufficient Storage"},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "";
}

bool http_status_allows_body(int status)
{
    return status >= HTTP_STATUS_OK && status != HTTP_STATUS_NO_CONTENT &&
           status != HTTP_STATUS_NOT_MODIFIED;
}

void http_headers_add(struct http_headers *headers, const char *name, struct span value)
{
    char *copy = memory_check(strndup(value.data, value.size));
    for (char *at = copy; *at != '\0'; at++)
        if ((unsigned char)*at < ' ' && *at != '\t')
            *at = ' ';
    headers->items =
        memory_check(reallocarray(headers->items, headers->count + 1, sizeof *headers->items));
    headers->items[headers->count++] = (struct http_header){.name = text_copy(name), .value = copy};
}

const char *http_headers_find(const struct http_headers *headers, const char *name)
{
    for (size_t i = 0; i < headers->count; i++)
        if (strcasecmp(headers->items[i].name, name) == 0)
            return headers->items[i].value;
    return NULL;
}

size_t http_headers_count(const struct http_headers *headers, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < headers->count; i++)
        if (strcasecmp(headers->items[i].name, name) == 0)
            count++;
    return count;
}

static bool list_has_token(const char *list, const char *token)
{
    while (*list != '\0') {
        size_t size = strcspn(list, ", \t");
        if (size == strlen(token) && strncasecmp(list, token, size) == 0)
            return true;
        list += size + strspn(list + size, ", \t");
    }
    return false;
}

bool http_headers_have_token(const struct http_headers *headers, const char *name,
                             const char *token)
{
    for (size_t i = 0; i < headers->count; i++)
        if (strcasecmp(headers->items[i].name, name) == 0 &&
            list_has_token(headers->items[i].value, token))
            return true;
    return false;
}

void http_headers_write(const struct http_headers *headers, struct buffer *out)
{
    for (size_t i = 0; i < headers->count; i++)
        buffer_printf(out, "%s: %s\r\n", headers->items[i].name, headers->items[i].value);
}

void http_headers_free(struct http_headers *headers)
{
    for (size_t i = 0; i < headers->count; i++) {
        free(headers->items[i].name);
        free(headers->items[i].value);
    }
    free(headers->items);
    *headers = (struct http_headers){0};
}

void http_head_free(struct http_head *head)
{
    buffer_free(&head->target);
    http_headers_free(&head->headers);
    *head = (struct http_head){0};
}
