#include "server/jupyter/client_requests.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "server/contexts/telemetry.h"
#include "server/jupyter/framing.h"
#include "support/memory.h"

struct request;

struct request_type {
    const char *channel;
    const char *name;
    const char *reply_name; /* NULL if it has no reply */

    /* Handles the request, and frees it now or later. */
    void (*handle)(struct request *request);
};

struct request {
    struct job job;
    struct hub *hub;
    client_number client;
    const struct request_type *type;
    struct buffer frame; /* `decoded` points into it */
    struct framed_message decoded;
    bool has_started;

    /* Only for an execute_request that is in the queue. */
    bool is_cell;
    bool was_requeued;
    bool is_aborted;
    struct cell_telemetry telemetry;
};

static struct request *request_of(struct job *job)
{
    return CONTAINER_OF(job, struct request, job);
}

static struct context *context_of(const struct request *request)
{
    return hub_context(request->hub);
}

static bool content_flag(const struct request *request, const char *name, bool fallback)
{
    return scan_bool(scan_member(request->decoded.message.content, name), fallback);
}

/* Answering. */

static void finish(struct request *request, const char *outcome)
{
    if (request->is_cell)
        telemetry_cell_ended(context_of(request), &request->telemetry, outcome);
    framed_message_free(&request->decoded);
    buffer_free(&request->frame);
    free(request);
}

static void send_child(const struct request *request, client_number client, const char *channel,
                       const char *type, struct span content)
{
    hub_send(request->hub, client, channel, type,
             (struct message){.parent = request->decoded.message.header, .content = content});
}

static void send_reply(const struct request *request, struct span content)
{
    if (request->type->reply_name != NULL)
        send_child(request, request->client, request->type->channel, request->type->reply_name,
                   content);
}

static void send_status(const struct request *request, const char *state)
{
    hub_send_status(request->hub, request->has_started ? ALL_CLIENTS : request->client,
                    request->decoded.message.header, state);
}

/* Replies in the kernel's place, with the statuses that a client waits for. */
static void answer(struct request *request, struct span content, const char *outcome)
{
    if (!request->has_started)
        send_status(request, "busy");
    if (request->is_cell && scan_is(scan_member(content, "status"), "error"))
        send_child(request, ALL_CLIENTS, "iopub", "error", content);
    send_reply(request, content);
    send_status(request, "idle");

    /* The client has just been told "idle", although the kernel works on another request. */
    if (context_status(context_of(request)).is_busy)
        hub_send_status(request->hub, request->client, (struct span){0}, "busy");
    finish(request, outcome);
}

static void answer_with_error(struct request *request, const char *name, const char *text,
                              const char *outcome)
{
    AUTO(freep) char *line = text_format("%s: %s", name, text);
    AUTO(buffer_free) struct buffer content = {0};
    emit_begin_object(&content);
    emit_text_member(&content, "status", "error");
    emit_text_member(&content, "ename", name);
    emit_text_member(&content, "evalue", text);
    emit_integer_member(&content, "execution_count",
                        context_status(context_of(request)).execution_count);
    emit_key(&content, "traceback");
    emit_begin_array(&content);
    emit_item(&content);
    emit_string(&content, span_of(line));
    emit_end_array(&content);
    emit_end_object(&content);
    answer(request, buffer_span(&content), outcome);
}

/* Requests as jobs. */

/* Tells our Python kernel to give this cell's results in Jupyter's form, and not in E2B's. */
static void start_cell(struct request *request, struct message *message)
{
    struct context *context = context_of(request);
    if (!content_flag(request, "silent", false) && content_flag(request, "store_history", true))
        context_next_execution_count(context);
    telemetry_cell_started(context, &request->telemetry);
    if (!context_language(context)->options.is_third_party)
        message->metadata = span_of("{\"cellrun_jupyter\":true}");
}

static void start(struct job *job)
{
    struct request *request = request_of(job);
    if (request->is_aborted) {
        context_remove_job(job);
        answer(request, span_of("{\"status\":\"aborted\"}"), "interrupted");
        return;
    }
    if (request->is_cell && !request->was_requeued && context_requeue_if_first_cell(job, NULL)) {
        request->was_requeued = true;
        return;
    }
    struct message message = request->decoded.message;
    if (request->is_cell)
        start_cell(request, &message);
    request->has_started = true;
    kernel_forward(context_kernel(job->context), &message, request->type->reply_name != NULL);
}

/* The kernel cannot abort a client's later cells itself, because they wait in our queue. */
static void abort_later_cells(const struct request *failed)
{
    if (!failed->is_cell || content_flag(failed, "silent", false) ||
        !content_flag(failed, "stop_on_error", true))
        return;
    for (struct job *job = NULL; (job = context_next_queued_job(context_of(failed), job)) != NULL;)
        if (job->ops == failed->job.ops && request_of(job)->client == failed->client)
            request_of(job)->is_aborted = request_of(job)->is_cell;
}

static void on_request_finished(struct job *job, struct span reply)
{
    struct request *request = request_of(job);
    context_remove_job(job);
    if (reply.size == 0 && request->type->reply_name != NULL) {
        answer_with_error(request, "ExecutionAborted", "The kernel gave no reply.", "error");
        return;
    }
    bool has_failed = !scan_is(scan_member(reply, "status"), "ok");
    if (has_failed)
        abort_later_cells(request);
    send_reply(request, reply);
    finish(request, has_failed ? "error" : "ok");
}

static void on_raw_stdout(struct job *job, struct span text)
{
    AUTO(buffer_free) struct buffer content = {0};
    emit_begin_object(&content);
    emit_text_member(&content, "name", "stdout");
    emit_string_member(&content, "text", text);
    emit_end_object(&content);
    send_child(request_of(job), ALL_CLIENTS, "iopub", "stream", buffer_span(&content));
}

static void on_input_requested(struct job *job, struct span content)
{
    const struct request *request = request_of(job);
    if (hub_is_connected(request->hub, request->client))
        send_child(request, request->client, "stdin", "input_request", content);
    else
        context_end_input(job->context);
}

static bool interrupt(struct job *job)
{
    struct request *request = request_of(job);
    if (request->has_started)
        kernel_interrupt(context_kernel(job->context));
    else
        request->is_aborted = request->is_cell;
    return request->has_started || request->is_cell;
}

static void fail(struct job *job, const struct job_failure *failure)
{
    if (request_of(job)->has_started)
        abort_later_cells(request_of(job));
    answer_with_error(request_of(job), failure->name, failure->error.text, "context_lost");
}

/* The handlers. */

static void submit(struct request *request, bool survives_restart)
{
#define COMMON_OPS                                                                                 \
    .start = start, .request_finished = on_request_finished, .raw_stdout = on_raw_stdout,          \
    .input_requested = on_input_requested, .interrupt = interrupt, .fail = fail
    static const struct job_ops ops = {COMMON_OPS};
    static const struct job_ops lasting_ops = {COMMON_OPS, .survives_restart = true};
#undef COMMON_OPS

    struct error err;
    if (context_is_closed(context_of(request))) {
        answer_with_error(request, "ContextDeleted", "The context was deleted.", "context_lost");
    } else if (!context_check_queue_limit(context_of(request), &err)) {
        answer_with_error(request, "QueueFull", err.text, "error");
    } else {
        request->job =
            (struct job){.ops = survives_restart ? &lasting_ops : &ops, .has_client = true};
        context_submit(context_of(request), &request->job);
    }
}

static void handle_in_queue(struct request *request)
{
    submit(request, false);
}

static void handle_execute(struct request *request)
{
    AUTO(buffer_free) struct buffer code = {0};
    scan_decode(scan_member(request->decoded.message.content, "code"), &code);
    request->is_cell = true;
    request->telemetry = telemetry_cell_queued(context_of(request), "",
                                               telemetry_summarize_code(buffer_span(&code)));
    submit(request, false);
}

/*
 * Clients send this first, so it must not wait for the cell of whoever else is using the context.
 */
static void handle_kernel_info(struct request *request)
{
    const struct context *context = context_of(request);
    if (context_status(context).is_busy)
        answer(request, kernel_info(context_kernel(context)), "ok");
    else
        submit(request, true);
}

static void handle_interrupt(struct request *request)
{
    context_interrupt(context_of(request));
    send_reply(request, span_of("{\"status\":\"ok\"}"));
    finish(request, "ok");
}

static void handle_shutdown(struct request *request)
{
    struct context *context = context_of(request);
    bool is_restart = content_flag(request, "restart", false);
    send_reply(request, hub_shutdown_reply(is_restart));
    finish(request, "ok");
    if (context_is_closed(context))
        return;
    telemetry_context_event(context, is_restart ? "context_restarting" : "context_deleted", "",
                            is_restart ? "" : "request");
    if (is_restart)
        context_restart(context, "request");
    else
        context_close(context, "ContextDeleted", "The context was deleted.");
}

static void handle_input(struct request *request)
{
    struct kernel *kernel = context_kernel(context_of(request));
    AUTO(buffer_free) struct buffer line = {0};
    scan_decode(scan_member(request->decoded.message.content, "value"), &line);
    if (kernel != NULL && kernel_awaits_input(kernel))
        kernel_send_input(kernel, buffer_span(&line));
    finish(request, "ok");
}

static void handle_unsupported(struct request *request)
{
    answer_with_error(request, "Unsupported", "cellrun does not pass this request on.", "error");
}

static const struct request_type request_types[] = {
    {"shell", "execute_request", "execute_reply", handle_execute},
    {"shell", "kernel_info_request", "kernel_info_reply", handle_kernel_info},
    {"shell", "complete_request", "complete_reply", handle_in_queue},
    {"shell", "inspect_request", "inspect_reply", handle_in_queue},
    {"shell", "is_complete_request", "is_complete_reply", handle_in_queue},
    {"shell", "history_request", "history_reply", handle_in_queue},
    {"shell", "comm_info_request", "comm_info_reply", handle_in_queue},
    {"shell", "comm_open", NULL, handle_in_queue},
    {"shell", "comm_msg", NULL, handle_in_queue},
    {"shell", "comm_close", NULL, handle_in_queue},
    {"shell", "shutdown_request", "shutdown_reply", handle_shutdown},
    {"control", "kernel_info_request", "kernel_info_reply", handle_kernel_info},
    {"control", "interrupt_request", "interrupt_reply", handle_interrupt},
    {"control", "shutdown_request", "shutdown_reply", handle_shutdown},
    {"control", "debug_request", "debug_reply", handle_unsupported},
    {"control", "create_subshell_request", "create_subshell_reply", handle_unsupported},
    {"control", "delete_subshell_request", "delete_subshell_reply", handle_unsupported},
    {"control", "list_subshell_request", "list_subshell_reply", handle_unsupported},
    {"stdin", "input_reply", NULL, handle_input},
};

bool client_requests_receive(struct hub *hub, client_number client, struct span frame, bool is_text,
                             bool is_v1, struct error *err)
{
    struct request *request = NEW(struct request);
    *request = (struct request){.hub = hub, .client = client};
    buffer_add(&request->frame, frame.data, frame.size);
    bool is_message =
        framing_decode(buffer_span(&request->frame), is_text, is_v1, &request->decoded, err);
    for (size_t i = 0; is_message && i < COUNT_OF(request_types); i++) {
        const struct request_type *type = &request_types[i];
        if (strcmp(request->decoded.channel, type->channel) == 0 &&
            scan_is(message_type(&request->decoded.message), type->name)) {
            request->type = type;
            type->handle(request);
            return true;
        }
    }
    finish(request, "ok");
    return is_message;
}

void client_requests_end_prompt(struct hub *hub, client_number client)
{
    struct job *job = context_running_job(hub_context(hub));
    if (job != NULL && job->ops->start == start && request_of(job)->client == client &&
        kernel_awaits_input(context_kernel(job->context)))
        context_end_input(job->context);
}
