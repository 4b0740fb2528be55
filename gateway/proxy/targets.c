#include "gateway/proxy/targets.h"

#include "gateway/proxy/failures.h"
#include "support/memory.h"

const struct sandbox_record *targets_find(const struct proxy *proxy, const char *id)
{
    const struct sandbox_record *record;
    struct error ignored;
    bool is_found = id[0] != '\0' && lifecycle_find(proxy->lifecycle, id, &record, &ignored);
    return is_found && sandbox_record_takes_traffic(record) ? record : NULL;
}

void targets_reply_missing(const struct proxy *proxy, const char *id, struct http_request *request)
{
    const struct sandbox_record *record;
    struct error ignored;
    if (id[0] != '\0' && lifecycle_find(proxy->lifecycle, id, &record, &ignored))
        failures_reply_paused(request, id);
    else
        failures_reply_not_found(request, id);
}

const struct sandbox_record *targets_next(const struct proxy *proxy,
                                          const struct sandbox_record *after)
{
    const struct sandbox_record *record = lifecycle_next(proxy->lifecycle, after);
    while (record != NULL && !sandbox_record_takes_traffic(record))
        record = lifecycle_next(proxy->lifecycle, record);
    return record;
}

struct waiting_request {
    const struct proxy *proxy;
    struct http_request *request;
    char sandbox_id[SANDBOX_ID_SIZE];
    target_forwarder *forward;
};

static void on_woken(void *arg, struct operation_result result, const struct error *err)
{
    AUTO(freep) struct waiting_request *waiting = arg;
    if (err == NULL)
        waiting->forward(waiting->proxy, result.sandbox, waiting->request);
    else if (err->kind == ERROR_NOT_FOUND)
        failures_reply_not_found(waiting->request, waiting->sandbox_id);
    else
        failures_reply_error(waiting->request, err);
}

void targets_wake(const struct proxy *proxy, const struct sandbox_record *record,
                  struct http_request *request, target_forwarder *forward)
{
    if (record->status == SANDBOX_RUNNING) {
        forward(proxy, sandbox_of_record(record), request);
        return;
    }
    struct waiting_request *waiting = NEW(struct waiting_request);
    *waiting = (struct waiting_request){.proxy = proxy, .request = request, .forward = forward};
    memcpy(waiting->sandbox_id, record->id, sizeof waiting->sandbox_id);
    lifecycle_submit(proxy->lifecycle, record->id,
                     (struct operation_request){.type = OPERATION_AUTO_RESUME}, on_woken, waiting);
}
