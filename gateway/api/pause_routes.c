#include "gateway/api/pause_routes.h"

#include "common/http/reply.h"
#include "gateway/api/control.h"
#include "gateway/api/members.h"
#include "gateway/api/requests.h"
#include "support/memory.h"

bool pause_routes_pause(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    json_auto_t *body = NULL;
    struct operation_request pause = {.type = OPERATION_PAUSE};
    if (!members_parse_body(request->body, &body, err) ||
        !members_set_if_false(body, "memory", &pause.is_files_only, err) ||
        !members_read_flag(body, "requireHealthyGuest", &pause.requires_server, err))
        return false;
    lifecycle_submit(control->lifecycle, request->id, pause, control_reply_when_done, request);
    return true;
}

bool pause_routes_set_retention(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    json_auto_t *body = NULL;
    struct operation_request change = {.type = OPERATION_SET_RETENTION};
    if (!members_parse_body(request->body, &body, err) ||
        !requests_read_retention(body, &change.retention_s, err))
        return false;
    if (json_object_get(body, "pausedRetentionSeconds") == NULL)
        return error_set(err, ERROR_MALFORMED,
                         "pausedRetentionSeconds is missing; null means for ever");
    lifecycle_submit(control->lifecycle, request->id, change, control_reply_when_done, request);
    return true;
}

/* Connecting and resuming. */

struct connection {
    const struct control *control;
    struct http_request *request;
    long timeout_s;
    bool must_resume;
};

static void on_running(void *arg, struct operation_result result, const struct error *failure)
{
    AUTO(freep) struct connection *connection = arg;
    struct error err;
    if (failure == NULL && connection->must_resume && !result.has_resumed) {
        error_set(&err, ERROR_CONFLICT, "the sandbox %s is running", result.sandbox->record.id);
        failure = &err;
    }
    if (failure != NULL) {
        control_reply_error(connection->request, failure);
        return;
    }
    sandbox_extend_timeout(result.sandbox, connection->timeout_s);
    control_reply_connection(connection->control, connection->request,
                             result.has_resumed ? HTTP_STATUS_CREATED : HTTP_STATUS_OK,
                             &result.sandbox->record);
}

static bool start_connecting(const struct control *control, struct http_request *request,
                             bool must_resume, struct error *err)
{
    json_auto_t *body = NULL;
    struct operation_request resume = {.type = OPERATION_RESUME};
    if (!members_parse_body(request->body, &body, err) ||
        !requests_parse_timeout(request->body, false, &resume.timeout_s, err) ||
        !members_set_if_false(body, "memory", &resume.is_files_only, err) ||
        !members_read_size(body, "memoryMB", &resume.memory_mb, err) ||
        !members_read_size(body, "cpuCount", &resume.cpu_count, err))
        return false;
    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){.control = control,
                                      .request = request,
                                      .timeout_s = resume.timeout_s,
                                      .must_resume = must_resume};
    lifecycle_submit(control->lifecycle, request->id, resume, on_running, connection);
    return true;
}

bool pause_routes_connect(void *control, struct http_request *request, struct error *err)
{
    return start_connecting(control, request, false, err);
}

bool pause_routes_resume(void *control, struct http_request *request, struct error *err)
{
    return start_connecting(control, request, true, err);
}
