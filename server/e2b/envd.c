#include "server/e2b/envd.h"

#include "common/http/fetch.h"
#include "protocol/document.h"
#include "protocol/e2b/names.h"
#include "protocol/scan.h"
#include "server/contexts/execute_request.h"
#include "server/contexts/registry.h"
#include "server/contexts/telemetry.h"
#include "support/timer.h"

enum {
    FETCH_DEADLINE_MS = 1000,
    SET_DEADLINE_MS = 30000,
    MAX_RESPONSE_SIZE = 4 * 1024 * 1024,
};

/* Fetches the variables from envd, if there is one, and then sets them in the kernel. */
struct variables_job {
    struct job job;
    struct envd_source source; /* the job has a reference to its variables */
    char *access_token;        /* may be NULL */
    struct fetch *fetch;       /* the request to envd; NULL if none has been sent */
    struct buffer response;
    struct event *set_deadline;
};

static void variables_job_free(struct variables_job *setup)
{
    fetch_free(setup->fetch);
    event_free(setup->set_deadline);
    buffer_free(&setup->response);
    json_decref(setup->source.local_variables);
    free(setup->access_token);
    free(setup);
}

/* Ends the job, so that the cell can run. `failure` is the cause to log, or NULL on success. */
static void finish(struct variables_job *setup, const char *failure)
{
    if (failure != NULL)
        telemetry_context_event(setup->job.context, "sandbox_variables_missing", "", failure);
    context_remove_job(&setup->job);
    variables_job_free(setup);
}

static void set_variables(struct variables_job *setup, json_t *variables)
{
    const struct language *language = context_language(setup->job.context);
    if (language->options.is_third_party && language->quirks == NULL) {
        finish(setup, "this kernel's language cannot be given variables");
        return;
    }
    execute_request_set_variables(context_kernel(setup->job.context), language, variables);
    timer_start(setup->set_deadline, SET_DEADLINE_MS);
}

static void on_response_bytes(void *arg, struct span bytes)
{
    struct variables_job *setup = arg;
    buffer_add(&setup->response, bytes.data, bytes.size);
}

/* Parses envd's response. The parser's error is dropped, because it could quote a secret value. */
static bool parse_variables(struct span response, json_t **variables)
{
    struct error ignored;
    if (!document_parse(response, variables, &ignored))
        return false;
    return document_check_variables(*variables, &ignored);
}

static void on_response_ended(void *arg, int status, const struct error *err)
{
    struct variables_job *setup = arg;
    json_auto_t *variables = NULL;
    if (err != NULL)
        finish(setup, err->text);
    else if (!parse_variables(buffer_span(&setup->response), &variables))
        finish(setup, "envd's answer is not an object of variables");
    else if (json_object_size(variables) == 0)
        finish(setup, NULL);
    else
        set_variables(setup, variables);
}

static void fetch_variables(struct variables_job *setup)
{
    static const struct fetch_observer observer = {
        .received = on_response_bytes,
        .ended = on_response_ended,
    };
    const struct fetch_request request = {
        .method = HTTP_METHOD_GET,
        .path = "/envs",
        .token_header = E2B_ACCESS_TOKEN_HEADER,
        .token = setup->access_token,
        .deadline_ms = FETCH_DEADLINE_MS,
        .max_size = MAX_RESPONSE_SIZE,
    };
    setup->fetch = fetch_start(context_event_base(setup->job.context), setup->source.endpoint,
                               request, &observer, setup);
}

static void start(struct job *job)
{
    struct variables_job *setup = CONTAINER_OF(job, struct variables_job, job);
    if (setup->source.endpoint != NULL)
        fetch_variables(setup);
    else
        set_variables(setup, setup->source.local_variables);
}

static void on_set_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct variables_job *setup = arg;
    kernel_interrupt(context_kernel(setup->job.context));
}

static void on_request_finished(struct job *job, struct span reply)
{
    struct variables_job *setup = CONTAINER_OF(job, struct variables_job, job);
    if (scan_is(scan_member(reply, "status"), "ok"))
        finish(setup, NULL);
    else
        finish(setup, "the kernel failed to set them");
}

static void fail(struct job *job, const struct job_failure *failure)
{
    variables_job_free(CONTAINER_OF(job, struct variables_job, job));
}

static struct job *new_variables_job(void *arg, struct context *context, const char *access_token)
{
    static const struct job_ops ops = {
        .start = start,
        .request_finished = on_request_finished,
        .fail = fail,
    };

    const struct envd_source *source = arg;
    if (source->endpoint == NULL && json_object_size(source->local_variables) == 0)
        return NULL;

    struct variables_job *setup = NEW(struct variables_job);
    *setup = (struct variables_job){
        .job.ops = &ops,
        .source = {.endpoint = source->endpoint,
                   .local_variables = json_incref(source->local_variables)},
        .access_token = access_token != NULL ? text_copy(access_token) : NULL,
        .set_deadline = timer_new(context_event_base(context), on_set_deadline, setup),
    };
    return &setup->job;
}

struct first_cell_hook envd_first_cell_hook(struct envd_source *source)
{
    return (struct first_cell_hook){.new_job = new_variables_job, .arg = source};
}

static void submit_if_used(void *source, struct context *context)
{
    if (context_kernel_has_had_cell(context))
        context_submit(context, new_variables_job(source, context, NULL));
}

void envd_set_in_used_kernels(void *registry, json_t *variables)
{
    registry_for_each(registry, submit_if_used,
                      &(struct envd_source){.local_variables = variables});
}
