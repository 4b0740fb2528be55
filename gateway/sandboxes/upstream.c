#include "gateway/sandboxes/upstream.h"

#include "common/http/request.h"
#include "support/timer.h"

#include <curl/curl.h>
#include <event2/keyvalq_struct.h>
#include <sys/queue.h>

enum {
    MAX_HEAD_SIZE = 16 * 1024,
    SMALL_BODY_SIZE = 64 * 1024, /* a body up to this size is sent in one write with the head */
    RECEIVE_BUFFER_SIZE = 256 * 1024,
    MAX_IDLE_CONNECTIONS = 4,
};

/* Each upstream has its own multi handle, so that freeing it closes its idle connections. */
struct upstream {
    struct event_base *base;
    const char *socket_path;
    CURLM *multi;
    struct event *timer;
    LIST_HEAD(, upstream_exchange) exchanges;
    LIST_HEAD(, socket_watch) watches;
};

/* The event for one socket that libcurl has asked us to watch. */
struct socket_watch {
    struct event *event;
    LIST_ENTRY(socket_watch) link;
};

struct upstream_exchange {
    struct upstream *upstream;
    const struct upstream_observer *observer;
    void *arg;
    CURL *easy;
    struct curl_slist *request_headers;
    struct evbuffer *request_body;
    struct evkeyvalq response_headers;
    size_t head_size; /* the bytes of the response's head so far */
    int status;       /* 0 until the response's head is complete */
    LIST_ENTRY(upstream_exchange) link;
};

/* Running libcurl on libevent. */

static void end_exchange(const struct upstream_exchange *exchange, CURLcode code)
{
    bool is_gone = code == CURLE_COULDNT_CONNECT || code == CURLE_GOT_NOTHING ||
                   code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR;
    struct error err;
    error_set(&err, is_gone ? ERROR_UPSTREAM_GONE : ERROR_SYSTEM, "the sandbox's server failed: %s",
              curl_easy_strerror(code));
    bool is_complete = code == CURLE_OK && exchange->status != 0;
    exchange->observer->ended(exchange->arg, exchange->status, is_complete ? NULL : &err);
}

/* Lets libcurl act on a ready socket or on its timer, and ends the exchanges that are done. */
static void on_event(evutil_socket_t fd, short what, void *arg)
{
    struct upstream *upstream = arg;
    int ready = (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
    int count;
    curl_multi_socket_action(upstream->multi, fd >= 0 ? fd : CURL_SOCKET_TIMEOUT, ready, &count);
    for (;;) {
        const CURLMsg *message = curl_multi_info_read(upstream->multi, &count);
        if (message == NULL)
            break;
        char *exchange;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &exchange);
        end_exchange((struct upstream_exchange *)exchange, message->data.result);
    }
}

static void free_watch(struct socket_watch *watch)
{
    LIST_REMOVE(watch, link);
    event_free(watch->event);
    free(watch);
}

/* Implements CURLMOPT_SOCKETFUNCTION: changes which events we wait for on a socket. */
static int watch_socket(CURL *easy, curl_socket_t fd, int wanted, void *arg, void *old_watch)
{
    struct upstream *upstream = arg;
    if (old_watch != NULL)
        free_watch(old_watch);
    if (wanted == CURL_POLL_REMOVE)
        return 0;
    int what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);
    struct socket_watch *watch = NEW(struct socket_watch);
    watch->event =
        memory_check(event_new(upstream->base, fd, (short)(what | EV_PERSIST), on_event, upstream));
    event_add(watch->event, NULL);
    LIST_INSERT_HEAD(&upstream->watches, watch, link);
    curl_multi_assign(upstream->multi, fd, watch);
    return 0;
}

/* Implements CURLMOPT_TIMERFUNCTION. A negative time stops the timer. */
static int set_timer(CURLM *multi, long ms, void *arg)
{
    const struct upstream *upstream = arg;
    if (ms < 0)
        event_del(upstream->timer);
    else
        timer_start(upstream->timer, ms);
    return 0;
}

struct upstream *upstream_new(struct event_base *base, const char *socket_path)
{
    struct upstream *upstream = NEW(struct upstream);
    *upstream = (struct upstream){
        .base = base,
        .socket_path = socket_path,
        .multi = memory_check(curl_multi_init()),
        .timer = timer_new(base, on_event, upstream),
    };
    curl_multi_setopt(upstream->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(upstream->multi, CURLMOPT_SOCKETDATA, upstream);
    curl_multi_setopt(upstream->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(upstream->multi, CURLMOPT_TIMERDATA, upstream);
    curl_multi_setopt(upstream->multi, CURLMOPT_MAXCONNECTS, (long)MAX_IDLE_CONNECTIONS);
    return upstream;
}

void upstream_abort_all(struct upstream *upstream, const struct error *why)
{
    /* Each callback frees its exchange, which removes the exchange from the list. */
    while (!LIST_EMPTY(&upstream->exchanges)) {
        const struct upstream_exchange *exchange = LIST_FIRST(&upstream->exchanges);
        exchange->observer->ended(exchange->arg, exchange->status, why);
    }
}

void upstream_free(struct upstream *upstream)
{
    curl_multi_cleanup(upstream->multi);
    for (struct socket_watch *watch = LIST_FIRST(&upstream->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        free_watch(watch);
    }
    event_free(upstream->timer);
    free(upstream);
}

/* One exchange. */

/* Passes the complete head to the observer. Returns false if its status is not a final one. */
static bool finish_head(struct upstream_exchange *exchange)
{
    long status;
    curl_off_t length;
    curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(exchange->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (status < HTTP_STATUS_OK || status > 599)
        return false;
    exchange->status = (int)status;
    const struct upstream_head head = {
        .status = exchange->status,
        .content_length = length,
        .headers = &exchange->response_headers,
    };
    if (exchange->observer->head_received != NULL)
        exchange->observer->head_received(exchange->arg, head);
    return true;
}

/* Receives one line of the response's head. Returning anything but `size` fails the exchange. */
static size_t on_header(char *data, size_t item_size, size_t size, void *arg)
{
    struct upstream_exchange *exchange = arg;
    struct span text = span_trim((struct span){data, size});
    exchange->head_size += size;
    if (exchange->head_size > MAX_HEAD_SIZE || exchange->status != 0)
        return 0;
    if (text.size == 0)
        return finish_head(exchange) ? size : 0;

    AUTO(freep) char *name = memory_check(strndup(text.data, text.size));
    char *value = name;
    strsep(&value, ":");
    if (value != NULL && strpbrk(value, "\r\n") == NULL)
        evhttp_add_header(&exchange->response_headers, name, value + strspn(value, " \t"));
    return size;
}

static size_t on_body(char *data, size_t item_size, size_t size, void *arg)
{
    const struct upstream_exchange *exchange = arg;
    if (exchange->status == 0)
        return 0;
    if (exchange->observer->body_received == NULL)
        return size;
    if (!exchange->observer->body_received(exchange->arg, (struct span){data, size}))
        return CURL_WRITEFUNC_PAUSE;
    return size;
}

static size_t read_request_body(char *destination, size_t item_size, size_t size, void *body)
{
    return (size_t)evbuffer_remove(body, destination, size);
}

static void set_body(struct upstream_exchange *exchange)
{
    size_t size = evbuffer_get_length(exchange->request_body);
    curl_easy_setopt(exchange->easy, CURLOPT_POST, 1L);
    curl_easy_setopt(exchange->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(exchange->easy, CURLOPT_READFUNCTION, read_request_body);
    curl_easy_setopt(exchange->easy, CURLOPT_READDATA, exchange->request_body);
    if (size <= SMALL_BODY_SIZE)
        curl_easy_setopt(exchange->easy, CURLOPT_POSTFIELDS,
                         size > 0 ? (char *)evbuffer_pullup(exchange->request_body, -1) : "");
}

/*
 * Sets the request's headers. In libcurl's syntax, "Name:" suppresses a header that libcurl would
 * add by itself, and "Name;" sends a header with an empty value.
 */
static void set_headers(struct upstream_exchange *exchange, const struct evkeyvalq *headers)
{
    struct curl_slist **list = &exchange->request_headers;
    *list = memory_check(curl_slist_append(NULL, "Expect:"));
    for (const struct evkeyval *header = headers != NULL ? TAILQ_FIRST(headers) : NULL;
         header != NULL; header = TAILQ_NEXT(header, next)) {
        const char *separator = header->value[0] != '\0' ? ": " : ";";
        AUTO(freep) char *text = text_format("%s%s%s", header->key, separator, header->value);
        *list = memory_check(curl_slist_append(*list, text));
    }
    curl_easy_setopt(exchange->easy, CURLOPT_HTTPHEADER, *list);
}

struct upstream_exchange *upstream_send(struct upstream *upstream, struct upstream_request request,
                                        const struct upstream_observer *observer, void *arg)
{
    struct upstream_exchange *exchange = NEW(struct upstream_exchange);
    CURL *easy = memory_check(curl_easy_init());
    *exchange = (struct upstream_exchange){
        .upstream = upstream,
        .observer = observer,
        .arg = arg,
        .easy = easy,
        .request_body = memory_check(evbuffer_new()),
    };
    TAILQ_INIT(&exchange->response_headers);
    LIST_INSERT_HEAD(&upstream->exchanges, exchange, link);

    curl_easy_setopt(easy, CURLOPT_PRIVATE, exchange);
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, upstream->socket_path);
    curl_easy_setopt(easy, CURLOPT_URL, "http://localhost/");
    curl_easy_setopt(easy, CURLOPT_REQUEST_TARGET, request.target);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, http_method_name(request.method));
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)(request.method == EVHTTP_REQ_HEAD));
    curl_easy_setopt(easy, CURLOPT_PROXY, ""); /* ignores the variable http_proxy */
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_SIZE);
    set_headers(exchange, request.headers);
    if (request.body != NULL)
        evbuffer_add_buffer(exchange->request_body, request.body);
    if (request.method == EVHTTP_REQ_POST)
        set_body(exchange);
    curl_multi_add_handle(upstream->multi, easy);
    return exchange;
}

void upstream_exchange_resume(struct upstream_exchange *exchange)
{
    curl_easy_pause(exchange->easy, CURLPAUSE_CONT);
}

void upstream_exchange_free(struct upstream_exchange *exchange)
{
    if (exchange == NULL)
        return;
    LIST_REMOVE(exchange, link);
    curl_multi_remove_handle(exchange->upstream->multi, exchange->easy);
    curl_easy_cleanup(exchange->easy);
    curl_slist_free_all(exchange->request_headers);
    evhttp_clear_headers(&exchange->response_headers);
    evbuffer_free(exchange->request_body);
    free(exchange);
}
