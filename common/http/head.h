/* The head of an HTTP/1.x message, request or response: its first line and its headers. */
#pragma once

#include "support/buffer.h"

#include <llhttp.h> /* for the HTTP_STATUS_ constants */
#include <stdint.h>

/* Each method is a bit, so that a route can take several. */
enum http_method {
    HTTP_METHOD_GET = 1 << 0,
    HTTP_METHOD_POST = 1 << 1,
    HTTP_METHOD_HEAD = 1 << 2,
    HTTP_METHOD_PUT = 1 << 3,
    HTTP_METHOD_DELETE = 1 << 4,
    HTTP_METHOD_OPTIONS = 1 << 5,
    HTTP_METHOD_PATCH = 1 << 6,
    HTTP_METHOD_CONNECT = 1 << 7,
    HTTP_METHOD_OTHER = 1 << 8,
    HTTP_METHOD_ANY = (1 << 9) - 1,
};

/* Returns the name of one method, such as "GET". */
const char *http_method_name(enum http_method method);

/* Returns the method with that name, or HTTP_METHOD_OTHER. */
enum http_method http_method_from_name(const char *name);

/* Returns the reason phrase for a status, or "" for one that we do not know. */
const char *http_status_phrase(int status);

/* Returns false for the statuses that never have a body: 1xx, 204 and 304. */
bool http_status_allows_body(int status);

/* Headers, in order. It owns their names and values. A zeroed struct is empty. */
struct http_headers {
    struct http_header {
        char *name;
        char *value;
    } * items;
    size_t count;
};

/* Appends a copy of a header. Control characters become spaces, so a value cannot end its line. */
void http_headers_add(struct http_headers *headers, const char *name, struct span value);

/* Returns the value of the first header with that name, in any letter case, or NULL. */
const char *http_headers_find(const struct http_headers *headers, const char *name);

/* Returns how many headers have that name, in any letter case. */
size_t http_headers_count(const struct http_headers *headers, const char *name);

/* Returns true if a header with that name has `token` in its comma-separated list, in any case. */
bool http_headers_have_token(const struct http_headers *headers, const char *name,
                             const char *token);

/* Appends one "Name: value" line for each header. */
void http_headers_write(const struct http_headers *headers, struct buffer *out);

/* Frees the headers, and leaves the struct empty. */
void http_headers_free(struct http_headers *headers);

/* A body's length when it is known only at its end: it is chunked, or ends with the connection. */
enum {
    HTTP_UNKNOWN_LENGTH = -1
};

/* A head as the parser (parser.h) gives it. A zeroed struct is safe to free. */
struct http_head {
    const char *method_name; /* of a request; static */
    struct buffer target;    /* of a request: the path and the query, still percent-encoded */
    int status;              /* of a response */
    struct http_headers headers;
    int64_t body_length; /* or HTTP_UNKNOWN_LENGTH */
    bool is_http_1_0;
    bool keeps_alive; /* the sender allows another message on this connection */
};

void http_head_free(struct http_head *head);
