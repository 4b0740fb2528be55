#include "gateway/api/forks.h"

#include "common/http/reply.h"
#include "gateway/api/control.h"
#include "gateway/api/members.h"
#include "gateway/api/views.h"
#include "gateway/pausing/origins.h"
#include "protocol/emit.h"
#include "support/memory.h"

enum {
    DEFAULT_TIMEOUT_S = 15,
    MAX_COUNT = 100,
};

struct forking {
    const struct control *control;
    struct http_request *request;
    long count;
    long timeout_s;
    struct saved_state saved;
    long pending_count; /* of the copies, and one more until all have been requested */
    struct list made_ids;
    struct buffer json;
};

/* A copy that was ready early has waited for the others, so every timeout starts over now. */
static void release_pending(struct forking *forking)
{
    if (--forking->pending_count > 0)
        return;
    const struct control *control = forking->control;
    bool has_client_left = http_client_has_left(forking->request);
    for (size_t i = 0; i < forking->made_ids.count; i++) {
        struct sandbox *sandbox = sandbox_pool_find(control->pool, forking->made_ids.items[i]);
        if (sandbox != NULL && has_client_left)
            sandbox_kill(sandbox, "abandoned");
        else if (sandbox != NULL)
            sandbox_set_timeout(sandbox, forking->timeout_s);
    }
    emit_end_array(&forking->json);
    http_reply_buffer(forking->request, HTTP_STATUS_CREATED, "application/json", &forking->json);
    saved_state_free(control->catalog->planner->store, &forking->saved);
    list_free(&forking->made_ids);
    free(forking);
}

static void add_error(struct buffer *json, const struct error *cause)
{
    struct error err;
    creation_note_failure(cause, &err);
    emit_key(json, "error");
    emit_begin_object(json);
    emit_integer_member(json, "code", http_status_of_error(&err));
    emit_text_member(json, "message", err.text);
    emit_end_object(json);
}

static void on_copy_acquired(void *arg, struct sandbox *sandbox, const struct error *err)
{
    struct forking *forking = arg;
    struct buffer *json = &forking->json;
    emit_item(json);
    emit_begin_object(json);
    if (sandbox == NULL) {
        add_error(json, err);
    } else {
        creation_note_success(sandbox);
        sandbox_record_log(&sandbox->record, "info", "Forked from the sandbox %s",
                           forking->request->id);
        sandbox_set_timeout(sandbox, INT32_MAX);
        LIST_ADD(&forking->made_ids, sandbox->record.id);
        emit_key(json, "sandbox");
        view_sandbox_connection(json, &sandbox->record, forking->control->domain);
    }
    emit_end_object(json);
    release_pending(forking);
}

static void on_saved(void *arg, struct operation_result result, const struct error *failure)
{
    struct forking *forking = arg;
    if (failure != NULL) {
        control_reply_error(forking->request, failure);
        free(forking);
        return;
    }
    struct sandbox_pool *pool = forking->control->pool;
    forking->saved = result.saved;
    forking->pending_count = forking->count + 1;
    emit_begin_array(&forking->json);
    sandbox_record_log(&result.sandbox->record, "info", "Forks made: %ld", forking->count);

    AUTO(sandbox_spec_free)
    struct sandbox_spec spec = sandbox_spec_copy(&result.sandbox->record.spec);
    spec.timeout_s = forking->timeout_s;
    text_replace(&spec.idempotency_key, NULL);
    const struct origin_source source = {
        .layer_id = layer_id(&forking->saved.files),
        .description = forking->saved.description,
        .notice = ORIGINS_COPY_NOTICE,
    };
    struct error err;
    bool has_origin = origins_apply(pool, source, &spec, &err);
    for (long i = 0; i < forking->count; i++) {
        if (has_origin)
            sandbox_pool_acquire(pool, sandbox_spec_copy(&spec), on_copy_acquired, forking);
        else
            on_copy_acquired(forking, NULL, &err);
    }
    release_pending(forking);
}

bool forks_create(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    struct forking fields = {
        .control = control, .request = request, .count = 1, .timeout_s = DEFAULT_TIMEOUT_S};
    json_auto_t *body = NULL;
    if (!members_parse_body(request->body, &body, err) ||
        !members_read_number(body, "count", 1, MAX_COUNT, &fields.count, err) ||
        !members_read_number(body, "timeout", 0, INT32_MAX, &fields.timeout_s, err))
        return false;
    struct forking *forking = NEW(struct forking);
    *forking = fields;
    lifecycle_submit(control->lifecycle, request->id,
                     (struct operation_request){.type = OPERATION_COPY}, on_saved, forking);
    return true;
}
