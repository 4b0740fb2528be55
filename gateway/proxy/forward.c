#include "gateway/proxy/forward.h"

#include "common/http/reply.h"
#include "gateway/proxy/failures.h"
#include "support/memory.h"

/* A client's request that has been forwarded to a sandbox, and is not completely answered yet. */
struct proxied {
    struct http_forwarding forwarding;
    const struct sandbox_pool *pool;
    char sandbox_id[SANDBOX_ID_SIZE];
    int port;
    struct http_exchange *health_check; /* NULL unless the server has hung up */
};

static void proxied_free(struct proxied *proxied)
{
    http_exchange_free(proxied->health_check);
    free(proxied);
}

/* Answers a request that has failed although its sandbox is alive. */
static void reply_failure(const struct proxied *proxied, const struct error *cause)
{
    if (proxied->port != 0)
        failures_reply_port_error(proxied->forwarding.request, proxied->sandbox_id, proxied->port,
                                  cause);
    else
        failures_reply_error(proxied->forwarding.request, cause);
}

static void on_health_checked(void *arg, int status, const struct error *err)
{
    struct proxied *proxied = arg;
    if (err != NULL && err->kind == ERROR_UPSTREAM_GONE) {
        failures_reply_not_found(proxied->forwarding.request, proxied->sandbox_id);
    } else {
        struct error why;
        error_set(&why, ERROR_SYSTEM, "its server closed the connection without a reply");
        reply_failure(proxied, &why);
    }
    proxied_free(proxied);
}

static void on_client_left(void *arg)
{
    struct proxied *proxied = arg;
    http_reply_client_left(proxied->forwarding.request);
    proxied_free(proxied);
}

/*
 * Answers a request on which the sandbox's server has hung up. Usually the sandbox has died, which
 * the pool may not know yet. But the server may have dropped only this one connection, so the
 * sandbox counts as gone only if a health check finds no server either.
 */
static void explain_hang_up(struct proxied *proxied)
{
    static const struct http_client_observer observer = {.ended = on_health_checked};
    const struct sandbox *sandbox = sandbox_pool_find(proxied->pool, proxied->sandbox_id);
    if (sandbox == NULL) {
        failures_reply_not_found(proxied->forwarding.request, proxied->sandbox_id);
        proxied_free(proxied);
        return;
    }
    const struct http_client_request check = {.method = HTTP_METHOD_GET, .target = "/health"};
    proxied->health_check = http_client_send(sandbox->upstream, check, &observer, proxied);
    http_on_client_left(proxied->forwarding.request, on_client_left, proxied);
}

/* After a response that was broken off, the SDKs learn from /health whether the sandbox is gone. */
static void on_ended(struct http_forwarding *forwarding, const struct error *failure)
{
    struct proxied *proxied = CONTAINER_OF(forwarding, struct proxied, forwarding);
    if (failure != NULL && failure->kind == ERROR_UPSTREAM_GONE) {
        explain_hang_up(proxied);
        return;
    }
    if (failure != NULL)
        reply_failure(proxied, failure);
    proxied_free(proxied);
}

void forward_request(struct http_request *request, struct forward_options options)
{
    struct proxied *proxied = NEW(struct proxied);
    *proxied = (struct proxied){
        .forwarding = {.request = request,
                       .copy_response_headers = options.copy_response_headers,
                       .ended = on_ended},
        .pool = options.pool,
        .port = options.port,
    };
    memcpy(proxied->sandbox_id, options.sandbox->record.id, sizeof proxied->sandbox_id);
    http_forward(&proxied->forwarding, options.sandbox->upstream, options.message);
}
