/*
 * Parses HTTP/1.x messages with llhttp, one after another, for the server and the client alike. It
 * removes the chunked coding from bodies, and refuses any message whose length is ambiguous.
 */
#pragma once

#include "common/http/head.h"
#include "support/error.h"

#include <event2/buffer.h>

enum http_parse_result {
    HTTP_PARSE_NEEDS_INPUT, /* all the input is used up */
    HTTP_PARSE_HEAD,        /* the head is complete; take it with http_parser_take_head */
    HTTP_PARSE_END,         /* the message is complete; the rest of the input is left alone */
    HTTP_PARSE_ERROR,       /* ERROR_TOO_LARGE for a head over the limit, else ERROR_INVALID */
};

/* Embed it. The fields are private. */
struct http_parser {
    llhttp_t llhttp;
    size_t max_head_size;
    enum {
        PARSER_BETWEEN_MESSAGES,
        PARSER_IN_FIRST_LINE,
        PARSER_IN_HEADERS,
        PARSER_IN_BODY,
        PARSER_AT_END, /* the message is complete, and the caller has not been told yet */
    } state;
    size_t overhead_size; /* bytes read since the start of the message, or the last body byte */
    struct http_head head;
    struct buffer name; /* of the header that is being read */
    struct buffer value;

    /* For one call to llhttp. */
    struct span piece;
    bool is_piece_all_body;
    struct evbuffer *body;
};

/* `type` is HTTP_REQUEST or HTTP_RESPONSE. `max_head_size` also limits trailers. */
void http_parser_init(struct http_parser *parser, llhttp_type_t type, size_t max_head_size);
void http_parser_free(struct http_parser *parser);

/*
 * Consumes `input` up to the next result, and appends the body's bytes to `body`. After
 * HTTP_PARSE_END, the next call starts on the next message. After an error, do not call it again.
 */
enum http_parse_result http_parser_run(struct http_parser *parser, struct evbuffer *input,
                                       struct evbuffer *body, struct error *err);

/* After HTTP_PARSE_HEAD: returns the head, which the caller then owns. */
struct http_head http_parser_take_head(struct http_parser *parser);

/* After HTTP_PARSE_HEAD: the message has no body whatever its head says, as a reply to HEAD. */
void http_parser_skip_body(struct http_parser *parser);

/* Returns true from the first byte of a message to its end. Blank lines before it do not count. */
bool http_parser_is_in_message(const struct http_parser *parser);

/* Returns true if the end of the connection would now complete the message, and not cut it off. */
bool http_parser_body_ends_at_eof(const struct http_parser *parser);
