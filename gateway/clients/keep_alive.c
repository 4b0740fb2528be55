/*
 * Keeps the clients' sandboxes from expiring while they are in use. Besides the requests that pass
 * through the gateway, a running cell and an open WebSocket count as use. Only the sandbox's server
 * knows of those, so the gateway polls its list of kernels.
 */
#include "gateway/clients/internal.h"
#include "protocol/scan.h"
#include "support/memory.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    MAX_POLL_INTERVAL_MS = 60 * 1000,
    MAX_LIST_SIZE = 1024 * 1024,
};

struct watched_sandbox {
    struct clients *clients;
    char id[SANDBOX_ID_SIZE];
    struct event *timer;
    struct http_exchange *exchange; /* NULL between polls */
    struct buffer reply;
    LIST_ENTRY(watched_sandbox) link;
};

static void watched_free(struct watched_sandbox *watched)
{
    LIST_REMOVE(watched, link);
    event_free(watched->timer);
    http_exchange_free(watched->exchange);
    buffer_free(&watched->reply);
    free(watched);
}

static void extend(const struct watched_sandbox *watched)
{
    struct sandbox *sandbox = clients_find_sandbox(watched->clients, watched->id);
    if (sandbox != NULL)
        sandbox_extend_timeout(sandbox, clients_idle_timeout_s(watched->clients));
}

static void schedule_poll(struct watched_sandbox *watched)
{
    timer_start(watched->timer,
                MIN(watched->clients->settings.idle_timeout_ms / 4 + 1, MAX_POLL_INTERVAL_MS));
}

static bool has_kernel_in_use(struct span kernels)
{
    if (!scan_check(&kernels))
        return false;
    struct scan_cursor cursor = scan_items(kernels);
    for (struct span kernel; scan_next_item(&cursor, &kernel);)
        if (scan_is(scan_member(kernel, "execution_state"), "busy") ||
            !span_equals(scan_member(kernel, "connections"), span_of("0")))
            return true;
    return false;
}

static void on_received(void *arg, struct evbuffer *bytes)
{
    struct watched_sandbox *watched = arg;
    http_collect_body(&watched->reply, bytes, MAX_LIST_SIZE);
}

static void on_ended(void *arg, int status, const struct error *cause)
{
    struct watched_sandbox *watched = arg;
    http_exchange_free(watched->exchange);
    watched->exchange = NULL;
    if (has_kernel_in_use(buffer_span(&watched->reply)))
        extend(watched);
    buffer_clear(&watched->reply);
    schedule_poll(watched);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    static const struct http_client_observer observer = {.received = on_received,
                                                         .ended = on_ended};
    struct watched_sandbox *watched = arg;
    const struct sandbox *sandbox = clients_find_sandbox(watched->clients, watched->id);
    if (sandbox == NULL) {
        watched_free(watched);
        return;
    }
    const struct http_client_request request = {.method = HTTP_METHOD_GET,
                                                .target = "/api/kernels"};
    watched->exchange = http_client_send(sandbox->upstream, request, &observer, watched);
}

void keep_alive_watch(struct clients *clients, const struct sandbox *sandbox)
{
    if (clients->settings.idle_timeout_ms == 0)
        return;
    struct watched_sandbox *watched = NEW(struct watched_sandbox);
    watched->clients = clients;
    memcpy(watched->id, sandbox->record.id, sizeof watched->id);
    watched->timer = timer_new(clients->settings.base, on_timer, watched);
    LIST_INSERT_HEAD(&clients->watched, watched, link);
    schedule_poll(watched);
}

void keep_alive_extend(struct clients *clients, const char *sandbox_id)
{
    const struct watched_sandbox *watched;
    LIST_FOREACH(watched, &clients->watched, link)
        if (strcmp(watched->id, sandbox_id) == 0)
            extend(watched);
}

void keep_alive_free(struct clients *clients)
{
    for (struct watched_sandbox *each = LIST_FIRST(&clients->watched), *next; each != NULL;
         each = next) {
        next = LIST_NEXT(each, link);
        watched_free(each);
    }
}
