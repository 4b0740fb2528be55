#include "gateway/sandboxes/upstream.h"

#include "common/http/request.h"
#include "support/timer.h"

#include <curl/curl.h>
#include <event2/keyvalq_struct.h>
#include <sys/queue.h>

enum {
    MAX_HEAD_SIZE = 16 * 1024,
    SMALL_BODY_SIZE = 64 * 1024, /* goes out with the head, in one write */
    RECEIVE_SIZE = 256 * 1024,
    KEPT_CONNECTIONS = 4,
};

/* Each has a multi handle of its own, so that its kept connections end with it. */
struct line {
    struct event_base *base;
    const char *socket_path;
    CURLM *multi;
    struct event *timer;
    LIST_HEAD(, exchange) exchanges;
    LIST_HEAD(, socket_watch) watches;
};

struct socket_watch {
    struct event *event;
    LIST_ENTRY(socket_watch) link;
};

struct exchange {
    struct line *line;
    const struct line_observer *observer;
    void *arg;
    CURL *easy;
    struct curl_slist *sent_headers;
    struct evbuffer *body;
    struct evkeyvalq headers;
    size_t head_size;
    int status; /* 0 until the head has come */
    LIST_ENTRY(exchange) link;
};

/* libcurl on libevent. */

static void end_exchange(const struct exchange *exchange, CURLcode code)
{
    bool is_gone = code == CURLE_COULDNT_CONNECT || code == CURLE_GOT_NOTHING ||
                   code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR;
    struct error err;
    error_set(&err, is_gone ? ERROR_UPSTREAM_GONE : ERROR_SYSTEM, "the sandbox's server failed: %s",
              curl_easy_strerror(code));
    bool is_whole = code == CURLE_OK && exchange->status != 0;
    exchange->observer->ended(exchange->arg, exchange->status, is_whole ? NULL : &err);
}

static void on_event(evutil_socket_t fd, short what, void *arg)
{
    struct line *line = arg;
    int ready = (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
    int count;
    curl_multi_socket_action(line->multi, fd >= 0 ? fd : CURL_SOCKET_TIMEOUT, ready, &count);
    for (const CURLMsg *news; (news = curl_multi_info_read(line->multi, &count)) != NULL;) {
        char *exchange;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &exchange);
        end_exchange((struct exchange *)exchange, news->data.result);
    }
}

static void drop_watch(struct socket_watch *watch)
{
    LIST_REMOVE(watch, link);
    event_free(watch->event);
    free(watch);
}

static int watch_socket(CURL *easy, curl_socket_t fd, int wanted, void *arg, void *earlier)
{
    struct line *line = arg;
    if (earlier != NULL)
        drop_watch(earlier);
    if (wanted == CURL_POLL_REMOVE)
        return 0;
    int what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);
    struct socket_watch *watch = NEW(struct socket_watch);
    watch->event =
        memory_check(event_new(line->base, fd, (short)(what | EV_PERSIST), on_event, line));
    event_add(watch->event, NULL);
    LIST_INSERT_HEAD(&line->watches, watch, link);
    curl_multi_assign(line->multi, fd, watch);
    return 0;
}

static int set_timer(CURLM *multi, long ms, void *arg)
{
    const struct line *line = arg;
    if (ms < 0)
        event_del(line->timer);
    else
        timer_start(line->timer, ms);
    return 0;
}

struct line *line_new(struct event_base *base, const char *socket_path)
{
    struct line *line = NEW(struct line);
    *line = (struct line){
        .base = base,
        .socket_path = socket_path,
        .multi = memory_check(curl_multi_init()),
        .timer = timer_new(base, on_event, line),
    };
    curl_multi_setopt(line->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(line->multi, CURLMOPT_SOCKETDATA, line);
    curl_multi_setopt(line->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(line->multi, CURLMOPT_TIMERDATA, line);
    curl_multi_setopt(line->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    return line;
}

void line_hang_up(struct line *line, const struct error *why)
{
    for (const struct exchange *exchange; (exchange = LIST_FIRST(&line->exchanges)) != NULL;)
        exchange->observer->ended(exchange->arg, exchange->status, why);
}

void line_free(struct line *line)
{
    curl_multi_cleanup(line->multi);
    for (struct socket_watch *watch = LIST_FIRST(&line->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        drop_watch(watch);
    }
    event_free(line->timer);
    free(line);
}

/* One exchange. */

static bool end_head(struct exchange *exchange)
{
    long status;
    curl_off_t length;
    curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(exchange->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (status < HTTP_STATUS_OK || status > 599)
        return false;
    exchange->status = (int)status;
    if (exchange->observer->began != NULL)
        exchange->observer->began(exchange->arg,
                                  (struct line_head){exchange->status, length, &exchange->headers});
    return true;
}

/* Anything but its size makes libcurl give up. */
static size_t on_header(char *data, size_t one, size_t size, void *arg)
{
    struct exchange *exchange = arg;
    struct span text = span_trim((struct span){data, size});
    exchange->head_size += size;
    if (exchange->head_size > MAX_HEAD_SIZE || exchange->status != 0)
        return 0;
    if (text.size == 0)
        return end_head(exchange) ? size : 0;

    AUTO(freep) char *name = memory_check(strndup(text.data, text.size));
    char *value = name;
    strsep(&value, ":");
    if (value != NULL && strpbrk(value, "\r\n") == NULL)
        evhttp_add_header(&exchange->headers, name, value + strspn(value, " \t"));
    return size;
}

static size_t on_body(char *data, size_t one, size_t size, void *arg)
{
    const struct exchange *exchange = arg;
    if (exchange->status == 0)
        return 0;
    bool is_taken = exchange->observer->received == NULL ||
                    exchange->observer->received(exchange->arg, (struct span){data, size});
    return is_taken ? size : CURL_WRITEFUNC_PAUSE;
}

static size_t give_body(char *room, size_t one, size_t size, void *body)
{
    return (size_t)evbuffer_remove(body, room, size);
}

static void set_body(struct exchange *exchange)
{
    size_t size = evbuffer_get_length(exchange->body);
    curl_easy_setopt(exchange->easy, CURLOPT_POST, 1L);
    curl_easy_setopt(exchange->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(exchange->easy, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(exchange->easy, CURLOPT_READDATA, exchange->body);
    if (size <= SMALL_BODY_SIZE)
        curl_easy_setopt(exchange->easy, CURLOPT_POSTFIELDS,
                         size > 0 ? (char *)evbuffer_pullup(exchange->body, -1) : "");
}

/* To libcurl, "Name:" drops a header of its own, and "Name;" is an empty one. */
static void set_headers(struct exchange *exchange, const struct evkeyvalq *headers)
{
    struct curl_slist **list = &exchange->sent_headers;
    *list = memory_check(curl_slist_append(NULL, "Expect:"));
    for (const struct evkeyval *header = headers != NULL ? TAILQ_FIRST(headers) : NULL;
         header != NULL; header = TAILQ_NEXT(header, next)) {
        AUTO(freep)
        char *text =
            text_format("%s%s%s", header->key, header->value[0] ? ": " : ";", header->value);
        *list = memory_check(curl_slist_append(*list, text));
    }
    curl_easy_setopt(exchange->easy, CURLOPT_HTTPHEADER, *list);
}

struct exchange *line_send(struct line *line, struct line_request request,
                           const struct line_observer *observer, void *arg)
{
    struct exchange *exchange = NEW(struct exchange);
    CURL *easy = memory_check(curl_easy_init());
    *exchange = (struct exchange){line, observer, arg, easy, .body = memory_check(evbuffer_new())};
    TAILQ_INIT(&exchange->headers);
    LIST_INSERT_HEAD(&line->exchanges, exchange, link);

    curl_easy_setopt(easy, CURLOPT_PRIVATE, exchange);
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, line->socket_path);
    curl_easy_setopt(easy, CURLOPT_URL, "http://localhost/");
    curl_easy_setopt(easy, CURLOPT_REQUEST_TARGET, request.target);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, http_method_name(request.method));
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)(request.method == EVHTTP_REQ_HEAD));
    curl_easy_setopt(easy, CURLOPT_PROXY, ""); /* whatever http_proxy says */
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_SIZE);
    set_headers(exchange, request.headers);
    if (request.body != NULL)
        evbuffer_add_buffer(exchange->body, request.body);
    if (request.method == EVHTTP_REQ_POST)
        set_body(exchange);
    curl_multi_add_handle(line->multi, easy);
    return exchange;
}

void exchange_resume(struct exchange *exchange)
{
    curl_easy_pause(exchange->easy, CURLPAUSE_CONT);
}

void exchange_free(struct exchange *exchange)
{
    if (exchange == NULL)
        return;
    LIST_REMOVE(exchange, link);
    curl_multi_remove_handle(exchange->line->multi, exchange->easy);
    curl_easy_cleanup(exchange->easy);
    curl_slist_free_all(exchange->sent_headers);
    evhttp_clear_headers(&exchange->headers);
    evbuffer_free(exchange->body);
    free(exchange);
}
