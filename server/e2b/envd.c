#include "server/e2b/envd.h"

#include "protocol/document.h"
#include "protocol/e2b/names.h"
#include "protocol/scan.h"
#include "server/contexts/execution.h"
#include "server/contexts/telemetry.h"
#include "support/timer.h"

enum {
    FETCH_DEADLINE_MS = 1000,
    SET_DEADLINE_MS = 30000,
    MAX_REPLY_SIZE = 4 * 1024 * 1024,
};

struct fetch {
    struct job job;
    char *token;
    struct client_call *call;
    struct buffer reply;
    struct event *deadline;
};

static void fetch_free(struct job *job)
{
    AUTO(freep) struct fetch *fetch = CONTAINER_OF(job, struct fetch, job);
    client_call_free(fetch->call);
    event_free(fetch->deadline);
    buffer_free(&fetch->reply);
    free(fetch->token);
}

static void conclude(struct job *job, const char *failure)
{
    if (failure != NULL)
        journal_context(job->context, "sandbox_variables_missing", "", failure);
    context_release(job);
    fetch_free(job);
}

static void on_received(void *arg, struct span bytes)
{
    struct fetch *fetch = arg;
    buffer_add(&fetch->reply, bytes.data, bytes.size);
}

static void set_variables(struct fetch *fetch, json_t *variables)
{
    const struct language *language = context_language(fetch->job.context);
    if (language->options.is_stock && language->dialect == NULL) {
        conclude(&fetch->job, "this kernel's language cannot be given variables");
        return;
    }
    execution_set_variables(context_kernel(fetch->job.context), language, variables);
    timer_start(fetch->deadline, SET_DEADLINE_MS);
}

/* A parser's complaint would quote a value, so it is not passed on. */
static void on_fetched(void *arg, const struct error *err)
{
    struct fetch *fetch = arg;
    json_auto_t *variables = NULL;
    struct error why;
    if (err != NULL)
        conclude(&fetch->job, err->text);
    else if (!document_parse(buffer_span(&fetch->reply), &variables, &why) ||
             !document_check_variables(variables, &why))
        conclude(&fetch->job, "envd's answer is not an object of variables");
    else if (json_object_size(variables) == 0)
        conclude(&fetch->job, NULL);
    else
        set_variables(fetch, variables);
}

static void start(struct job *job)
{
    static const struct client_observer observer = {on_received, on_fetched};
    struct fetch *fetch = CONTAINER_OF(job, struct fetch, job);
    const struct interpreter_settings *settings = context_settings(job->context);
    if (settings->envd == NULL) {
        set_variables(fetch, settings->sandbox_variables);
        return;
    }
    const struct client_request request = {
        .method = EVHTTP_REQ_GET,
        .path = "/envs",
        .token_header = E2B_ACCESS_TOKEN_HEADER,
        .token = fetch->token,
        .deadline_ms = FETCH_DEADLINE_MS,
        .max_size = MAX_REPLY_SIZE,
    };
    fetch->call =
        client_send(context_base(job->context), settings->envd, request, &observer, fetch);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct job *job = arg;
    kernel_interrupt(context_kernel(job->context));
}

static void on_finished(struct job *job, struct span reply)
{
    conclude(job,
             scan_is(scan_member(reply, "status"), "ok") ? NULL : "the kernel failed to set them");
}

static void fail(struct job *job, const struct job_failure *failure)
{
    fetch_free(job);
}

bool envd_precede(struct job *cell, const char *token)
{
    static const struct job_kind kind = {.start = start, .finished = on_finished, .fail = fail};

    struct context *context = cell->context;
    const struct interpreter_settings *settings = context_settings(context);
    if (!context_claim_first_cell(context) ||
        (settings->envd == NULL && json_object_size(settings->sandbox_variables) == 0))
        return false;
    struct fetch *fetch = NEW(struct fetch);
    *fetch = (struct fetch){
        .job.kind = &kind,
        .token = token != NULL ? text_copy(token) : NULL,
        .deadline = timer_new(context_base(context), on_deadline, &fetch->job),
    };
    context_give_way(cell, &fetch->job);
    return true;
}
