#include "common/http/parser.h"

#include "common/http/bytes.h"

#include <stdio.h>
#include <sys/param.h>

#define UNSUPPORTED_VERSION "only HTTP/1.0 and HTTP/1.1 are supported"

/* llhttp's callbacks. It may deliver one target, name or value in several parts. */

static int on_message_begin(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    parser->state = llhttp->type == HTTP_REQUEST ? PARSER_IN_FIRST_LINE : PARSER_IN_HEADERS;
    return HPE_OK;
}

static int on_url(llhttp_t *llhttp, const char *data, size_t size)
{
    struct http_parser *parser = llhttp->data;
    buffer_add(&parser->head.target, data, size);
    return HPE_OK;
}

static int on_url_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    parser->state = PARSER_IN_HEADERS;
    return HPE_OK;
}

static int on_header_field(llhttp_t *llhttp, const char *data, size_t size)
{
    struct http_parser *parser = llhttp->data;
    buffer_add(&parser->name, data, size);
    return HPE_OK;
}

static int on_header_value(llhttp_t *llhttp, const char *data, size_t size)
{
    struct http_parser *parser = llhttp->data;
    buffer_add(&parser->value, data, size);
    return HPE_OK;
}

/* Trailers arrive here too, after the body, and are dropped. */
static int on_header_value_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    if (parser->state == PARSER_IN_HEADERS)
        http_headers_add(&parser->head.headers, buffer_text(&parser->name),
                         span_trim(buffer_span(&parser->value)));
    buffer_clear(&parser->name);
    buffer_clear(&parser->value);
    return HPE_OK;
}

static int on_headers_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    parser->state = PARSER_IN_BODY;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *llhttp, const char *data, size_t size)
{
    struct http_parser *parser = llhttp->data;
    if (size == 0)
        return HPE_OK;
    parser->overhead_size = 0;
    if (size == parser->piece.size)
        parser->is_piece_all_body = true;
    else
        evbuffer_add(parser->body, data, size);
    return HPE_OK;
}

static int on_message_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    parser->state = PARSER_AT_END;
    return HPE_PAUSED;
}

static void start_next_message(struct http_parser *parser, llhttp_type_t type)
{
    static const llhttp_settings_t callbacks = {
        .on_message_begin = on_message_begin,
        .on_url = on_url,
        .on_url_complete = on_url_complete,
        .on_header_field = on_header_field,
        .on_header_value = on_header_value,
        .on_header_value_complete = on_header_value_complete,
        .on_headers_complete = on_headers_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };
    llhttp_init(&parser->llhttp, type, &callbacks);
    parser->llhttp.data = parser;
    parser->state = PARSER_BETWEEN_MESSAGES;
    parser->overhead_size = 0;
}

void http_parser_init(struct http_parser *parser, llhttp_type_t type, size_t max_head_size)
{
    *parser = (struct http_parser){.max_head_size = max_head_size};
    start_next_message(parser, type);
}

void http_parser_free(struct http_parser *parser)
{
    http_head_free(&parser->head);
    buffer_free(&parser->name);
    buffer_free(&parser->value);
}

/* Refuses what llhttp accepts, but a proxy in front of us could read in another way. */
static bool check_framing(const struct http_parser *parser, struct error *err)
{
    const struct http_headers *headers = &parser->head.headers;
    if (parser->llhttp.http_major != 1)
        return error_set(err, ERROR_INVALID, UNSUPPORTED_VERSION);
    if (parser->llhttp.content_length > INT64_MAX)
        return error_set(err, ERROR_INVALID, "Content-Length is too large");
    if (http_headers_count(headers, "Host") > 1)
        return error_set(err, ERROR_INVALID, "there is more than one Host header");

    const char *coding = http_headers_find(headers, "Transfer-Encoding");
    if (coding == NULL)
        return true;
    if (parser->llhttp.http_minor == 0)
        return error_set(err, ERROR_INVALID, "HTTP/1.0 has no Transfer-Encoding");
    if (http_headers_find(headers, "Content-Length") != NULL)
        return error_set(err, ERROR_INVALID, "Content-Length conflicts with Transfer-Encoding");
    bool is_chunked = strcasecmp(coding, "chunked") == 0 && (parser->llhttp.flags & F_CHUNKED);
    if (!is_chunked || http_headers_count(headers, "Transfer-Encoding") > 1)
        return error_set(err, ERROR_INVALID, "Transfer-Encoding must be chunked, and only that");
    return true;
}

static void complete_head(struct http_parser *parser)
{
    const llhttp_t *llhttp = &parser->llhttp;
    struct http_head *head = &parser->head;
    bool is_request = llhttp->type == HTTP_REQUEST;
    if (is_request)
        head->method_name = llhttp_method_name(llhttp->method);
    head->status = llhttp->status_code;
    head->is_http_1_0 = llhttp->http_minor == 0;
    head->keeps_alive = llhttp_should_keep_alive(llhttp);

    if (llhttp->flags & F_CONTENT_LENGTH)
        head->body_length = (int64_t)llhttp->content_length;
    else if (is_request && !(llhttp->flags & F_CHUNKED))
        head->body_length = 0;
    else
        head->body_length = HTTP_UNKNOWN_LENGTH;

    /* What follows a CONNECT is not HTTP, so no further request is read. */
    if (is_request && llhttp->method == HTTP_CONNECT) {
        head->body_length = 0;
        head->keeps_alive = false;
    }
    parser->overhead_size = 0;
    if (head->body_length == 0 || (!is_request && !http_status_allows_body(head->status)))
        parser->state = PARSER_AT_END;
}

/* Returns the next bytes to parse: contiguous, and never more of a head than the limit allows. */
static struct span next_piece(const struct http_parser *parser, struct evbuffer *input)
{
    size_t size = evbuffer_get_contiguous_space(input);
    size = size > 0 ? size : 1;
    if (parser->state != PARSER_IN_BODY)
        size = MIN(size, parser->max_head_size + 1 - parser->overhead_size);
    return (struct span){(const char *)evbuffer_pullup(input, (ev_ssize_t)size), size};
}

static size_t ascii_prefix_size(struct span text)
{
    size_t size = 0;
    while (size < text.size && (unsigned char)text.data[size] < 0x80)
        size++;
    return size;
}

/* Replaces llhttp's reason for the mistakes that people make by hand, which it does not name. */
static void explain_error(llhttp_t *llhttp, struct span piece)
{
    const char *at = llhttp_get_error_pos(llhttp);
    struct span parsed = {piece.data, MIN((size_t)(at - piece.data) + 1, piece.size)};
    bool has_bare_lf = false;
    for (size_t i = 1; i < parsed.size; i++)
        if (parsed.data[i] == '\n' && parsed.data[i - 1] != '\r')
            has_bare_lf = true;

    const struct http_parser *parser = llhttp->data;
    if (llhttp_get_errno(llhttp) == HPE_PAUSED_H2_UPGRADE)
        llhttp_set_error_reason(llhttp, UNSUPPORTED_VERSION);
    else if (has_bare_lf && parser->state != PARSER_IN_BODY)
        llhttp_set_error_reason(llhttp, "lines must end in CRLF, and not in LF alone");
    else if (llhttp->type == HTTP_REQUEST && llhttp_get_errno(llhttp) == HPE_INVALID_CONSTANT)
        llhttp_set_error_reason(llhttp, "HTTP/1.1 must follow the URL, in which a space is %20");
}

/* Gives llhttp one piece of the input, and removes what it has used. */
static llhttp_errno_t parse_piece(struct http_parser *parser, struct evbuffer *input)
{
    struct span piece = next_piece(parser, input);

    /* curl sends a target's non-ASCII bytes as they are, and llhttp takes them only encoded. */
    if (parser->llhttp.type == HTTP_REQUEST && parser->state <= PARSER_IN_FIRST_LINE) {
        piece.size = ascii_prefix_size(piece);
        if (piece.size == 0) {
            char escape[sizeof "%FF"];
            snprintf(escape, sizeof escape, "%%%02X", (unsigned char)piece.data[0]);
            evbuffer_drain(input, 1);
            parser->overhead_size++;
            return llhttp_execute(&parser->llhttp, escape, strlen(escape));
        }
    }

    parser->piece = piece;
    parser->is_piece_all_body = false;
    parser->overhead_size += piece.size;
    llhttp_errno_t code = llhttp_execute(&parser->llhttp, piece.data, piece.size);
    size_t used = piece.size;
    if (code == HPE_PAUSED) {
        used = (size_t)(llhttp_get_error_pos(&parser->llhttp) - piece.data);
        parser->overhead_size -= MIN(parser->overhead_size, piece.size - used);
        llhttp_resume(&parser->llhttp);
    } else if (code != HPE_OK) {
        explain_error(&parser->llhttp, piece);
    }
    if (parser->is_piece_all_body)
        http_move_bytes(input, parser->body, used);
    else
        evbuffer_drain(input, used);
    return code;
}

enum http_parse_result http_parser_run(struct http_parser *parser, struct evbuffer *input,
                                       struct evbuffer *body, struct error *err)
{
    parser->body = body;
    while (parser->state != PARSER_AT_END) {
        if (evbuffer_get_length(input) == 0)
            return HTTP_PARSE_NEEDS_INPUT;
        llhttp_errno_t code = parse_piece(parser, input);
        if (code != HPE_OK && code != HPE_PAUSED) {
            error_set(err, ERROR_INVALID, "%s", llhttp_get_error_reason(&parser->llhttp));
            return HTTP_PARSE_ERROR;
        }
        if (parser->overhead_size > parser->max_head_size) {
            error_set(err, ERROR_TOO_LARGE, "the headers are over %zu KiB",
                      parser->max_head_size / 1024);
            return HTTP_PARSE_ERROR;
        }
        if (code == HPE_PAUSED && parser->state == PARSER_IN_BODY) {
            if (!check_framing(parser, err))
                return HTTP_PARSE_ERROR;
            complete_head(parser);
            return HTTP_PARSE_HEAD;
        }
    }
    start_next_message(parser, parser->llhttp.type);
    return HTTP_PARSE_END;
}

struct http_head http_parser_take_head(struct http_parser *parser)
{
    struct http_head head = parser->head;
    parser->head = (struct http_head){0};
    return head;
}

void http_parser_skip_body(struct http_parser *parser)
{
    parser->state = PARSER_AT_END;
}

bool http_parser_is_in_message(const struct http_parser *parser)
{
    return parser->state != PARSER_BETWEEN_MESSAGES;
}

bool http_parser_body_ends_at_eof(const struct http_parser *parser)
{
    return parser->state == PARSER_IN_BODY && llhttp_message_needs_eof(&parser->llhttp);
}
