#include "kernels/runtime/requests.h"

#include "kernels/runtime/handlers.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/log.h"

/* Requests that have been received but not yet handled, oldest first. A zeroed queue is empty. */
struct request_queue {
    struct buffer pointers; /* an array of struct message *, which the queue owns */
};

/* Removes and returns the oldest request, or NULL. The caller frees it. */
static struct message *queue_pop(struct request_queue *queue)
{
    struct message *request = NULL;
    if (queue->pointers.size > 0) {
        memcpy(&request, queue->pointers.data, sizeof(void *));
        buffer_drop(&queue->pointers, sizeof(void *));
    }
    return request;
}

/* Moves every request that is waiting on the shell channel into the queue. */
static void queue_fill(struct request_queue *queue, struct channels *channels)
{
    for (;;) {
        struct message *request = channels_receive(channels, CHANNEL_SHELL);
        if (request == NULL)
            return;
        buffer_add(&queue->pointers, &request, sizeof(void *));
    }
}

static void queue_free(struct request_queue *queue)
{
    while (queue->pointers.size > 0) {
        struct message *request = queue_pop(queue);
        message_freep(&request);
    }
    buffer_free(&queue->pointers);
}

static void begin_shell_request(struct runtime *runtime)
{
    runtime->was_interrupted = false;
    backpressure_restore(&runtime->backpressure);
    if (runtime->has_first_request_timer)
        timer_delete(runtime->first_request_timer);
    runtime->has_first_request_timer = false;
}

/* Runs the request's handler and sends the reply. A failed cell adds requests to `aborted`. */
static void dispatch(struct exchange *exchange, enum channel_name channel,
                     struct request_queue *aborted)
{
    struct runtime *runtime = exchange->runtime;
    struct span type = message_type(exchange->request);
    const struct handler *handler = handlers_find(type, channel);
    if (handler == NULL) {
        log_to(runtime->log_fd, "ignored a message of type %.*s", (int)type.size, type.data);
        return;
    }
    emit_begin_object(&exchange->reply);
    handler->handle(exchange);
    emit_end_object(&exchange->reply);

    /*
     * Collect the requests to abort before replying. A cell that the client sends after it has seen
     * the failure must run.
     */
    if (exchange->aborts_queue)
        queue_fill(aborted, runtime->channels);
    if (handler->reply_type != NULL && !runtime_is_new_copy(runtime))
        channels_reply(runtime->channels, channel, exchange->request, handler->reply_type,
                       buffer_span(&exchange->reply));
}

void requests_serve(struct runtime *runtime, enum channel_name channel)
{
    AUTO(queue_free) struct request_queue aborted = {0};
    while (!runtime->is_stopping && !runtime_is_new_copy(runtime)) {
        AUTO(message_freep) struct message *request = queue_pop(&aborted);
        bool is_aborted = request != NULL;
        if (request == NULL)
            request = channels_receive(runtime->channels, channel);
        if (request == NULL)
            return;

        if (scan_is(message_type(request), "execute_request"))
            channels_await_subscriber(runtime->channels);
        if (channel == CHANNEL_SHELL)
            begin_shell_request(runtime);
        channels_publish_status(runtime->channels, request, true);

        struct exchange exchange = {
            .runtime = runtime, .request = request, .is_aborted = is_aborted};
        dispatch(&exchange, channel, &aborted);
        buffer_free(&exchange.reply);
        if (channel == CHANNEL_SHELL)
            backpressure_restore(&runtime->backpressure);
        if (!runtime_is_new_copy(runtime))
            channels_publish_status(runtime->channels, request, false);
    }
}
