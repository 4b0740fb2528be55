#include "gateway/egress/greeting.h"

#include "common/http/parser.h"
#include "support/memory.h"
#include "support/url.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

static void set_name(struct greeting *greeting, struct span text)
{
    AUTO(freep) char *given = memory_check(strndup(text.data, text.size));
    AUTO(freep) char *name = url_host_name(given);
    if (strlen(given) == text.size && policy_is_name(name))
        snprintf(greeting->name, sizeof greeting->name, "%s", name);
}

/* The extension has the list's size, and then its only entry's type, size and name. */
static int on_client_hello(SSL *ssl, int *alert, void *greeting)
{
    const size_t name_offset = 2 + 1 + 2;
    const unsigned char *list;
    size_t size;
    if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &list, &size) && size > name_offset)
        set_name(greeting, (struct span){(const char *)list + name_offset, size - name_offset});
    return SSL_CLIENT_HELLO_ERROR; /* which ends the handshake */
}

/* Lets OpenSSL begin a handshake, since a hello may be split over any number of records. */
static bool parse_tls(struct greeting_parser *parser, struct span bytes, struct greeting *greeting)
{
    if (parser->tls_context == NULL)
        parser->tls_context = memory_check(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_client_hello_cb(parser->tls_context, on_client_hello, greeting);

    SSL *ssl = memory_check(SSL_new(parser->tls_context));
    BIO *input = memory_check(BIO_new_mem_buf(bytes.data, (int)bytes.size));
    BIO_set_mem_eof_return(input, -1);
    SSL_set_bio(ssl, input, memory_check(BIO_new(BIO_s_null())));
    ERR_clear_error();
    bool needs_more = SSL_get_error(ssl, SSL_accept(ssl)) == SSL_ERROR_WANT_READ;
    SSL_free(ssl);
    ERR_clear_error();
    greeting->protocol = GREETING_TLS;
    return !needs_more;
}

static bool parse_http(struct span bytes, struct greeting *greeting)
{
    AUTO(http_parser_free) struct http_parser parser;
    http_parser_init(&parser, HTTP_REQUEST, GREETING_MAX_SIZE);
    struct evbuffer *input = memory_check(evbuffer_new());
    struct evbuffer *body = memory_check(evbuffer_new());
    evbuffer_add(input, bytes.data, bytes.size);
    struct error ignored;
    enum http_parse_result result = http_parser_run(&parser, input, body, &ignored);
    evbuffer_free(input);
    evbuffer_free(body);
    if (result != HTTP_PARSE_HEAD)
        return result != HTTP_PARSE_NEEDS_INPUT;

    AUTO(http_head_free) struct http_head head = http_parser_take_head(&parser);
    greeting->protocol = GREETING_HTTP;
    if (http_headers_count(&head.headers, "Host") == 1)
        set_name(greeting, span_of(http_headers_find(&head.headers, "Host")));
    return true;
}

void greeting_parser_free(struct greeting_parser *parser)
{
    SSL_CTX_free(parser->tls_context);
}

bool greeting_parse(struct greeting_parser *parser, struct span bytes, struct greeting *greeting)
{
    *greeting = (struct greeting){.protocol = GREETING_OTHER};
    if (bytes.size == 0)
        return false;
    bool is_complete = bytes.data[0] == SSL3_RT_HANDSHAKE ? parse_tls(parser, bytes, greeting)
                                                          : parse_http(bytes, greeting);
    return is_complete || bytes.size >= GREETING_MAX_SIZE;
}
