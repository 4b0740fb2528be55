/* The operations that bring a paused sandbox back: on a call, or on traffic. */
#include "gateway/pausing/operation.h"

#include "gateway/pausing/origins.h"
#include "support/log.h"
#include "support/memory.h"

#include <sys/param.h>

enum {
    MIN_WAKE_TIMEOUT_S = 300
};

static void finish_resume(struct operation *operation, struct paused_sandbox *entry,
                          struct sandbox *sandbox)
{
    const struct operation_request *request = &operation->request;
    bool was_frozen = entry->sandbox == sandbox;
    sandbox_record_inherit(&sandbox->record, &entry->record);
    sandbox_set_timeout(sandbox, request->type == OPERATION_AUTO_RESUME
                                     ? MAX(sandbox->record.spec.timeout_s, MIN_WAKE_TIMEOUT_S)
                                     : request->timeout_s);
    sandbox_record_log(&sandbox->record, "info", "Resumed%s, %s",
                       request->type == OPERATION_AUTO_RESUME ? " by traffic" : "",
                       was_frozen ? "with its processes" : "from what was saved");
    const struct log_field fields[] = {
        {.name = "sandbox", .text = sandbox->record.id},
        {.name = "from", .text = was_frozen ? "memory" : "disk"},
        {0},
    };
    log_event("sandbox_resumed", fields);

    entry->sandbox = sandbox;
    entry->record.status = SANDBOX_RUNNING;
    struct error err;
    if (!paused_list_update(&operation->lifecycle->paused, entry, &err))
        log_line("%s", err.text);
}

static void on_acquired(void *arg, struct sandbox *sandbox, const struct error *cause)
{
    struct operation *operation = arg;
    struct paused_sandbox *entry =
        paused_list_find(&operation->lifecycle->paused, operation->sandbox_id);
    struct error err;
    if (entry == NULL) {
        if (sandbox != NULL)
            sandbox_kill(sandbox, "killed");
        error_set(&err, ERROR_NOT_FOUND, "the sandbox %s was deleted meanwhile",
                  operation->sandbox_id);
        operation_fail(operation, &err);
    } else if (sandbox == NULL) {
        /* The SDKs take a 404 to mean that the sandbox is gone, and a 403 that the key is bad. */
        err = *cause;
        if (err.kind == ERROR_NOT_FOUND || err.kind == ERROR_FORBIDDEN)
            err.kind = ERROR_SYSTEM;
        error_prefix(&err, "the sandbox stays paused");
        sandbox_record_log(&entry->record, "error", "Cannot resume: %s", cause->text);
        operation_fail(operation, &err);
    } else {
        finish_resume(operation, entry, sandbox);
        operation_succeed(operation,
                          (struct operation_result){.sandbox = sandbox, .has_resumed = true});
    }
}

/* A sandbox's limits are fixed when its processes start. */
static bool changes_size(const struct sandbox *frozen, struct sandbox_spec spec)
{
    spec.template = frozen->kind.template;
    struct limits limits = sandbox_kind_of_spec(&spec, frozen->settings->host->cgroup_root).limits;
    return limits.memory_mb != frozen->kind.limits.memory_mb ||
           limits.cpus != frozen->kind.limits.cpus;
}

/* The caller frees the text. It is shown only if the processes turn out to be gone. */
static char *make_notice(const struct sandbox_record *record)
{
    return text_format(
        "this sandbox's processes ended while it was paused%s%s. It has its files and "
        "its Python state, but not its running commands or the state of other languages",
        record->drop_cause != NULL ? ", because " : "",
        record->drop_cause != NULL ? record->drop_cause : "");
}

static bool resume(struct operation *operation, struct paused_sandbox *entry, struct error *err)
{
    struct lifecycle *lifecycle = operation->lifecycle;
    const struct operation_request *request = &operation->request;
    AUTO(sandbox_spec_free) struct sandbox_spec spec = sandbox_spec_copy(&entry->record.spec);
    spec.memory_mb = request->memory_mb != 0 ? request->memory_mb : spec.memory_mb;
    spec.cpu_count = request->cpu_count != 0 ? request->cpu_count : spec.cpu_count;
    if (request->is_files_only)
        paused_list_drop_processes(&lifecycle->paused, entry, "a reboot was asked for");
    else if (entry->sandbox != NULL && changes_size(entry->sandbox, spec))
        paused_list_drop_processes(&lifecycle->paused, entry, "another size was asked for");

    json_auto_t *description = NULL;
    if (!paused_list_read_description(&lifecycle->paused, entry, &description, err))
        return false;
    AUTO(freep) char *notice = request->is_files_only ? NULL : make_notice(&entry->record);
    const struct origin_source source = {
        .layer_id = entry->layer_id, .description = description, .notice = notice};
    if (!origins_apply(lifecycle->settings.pool, source, &spec, err))
        return error_wrap(err, "the sandbox stays paused");
    memcpy(spec.origin.id, entry->record.id, sizeof spec.origin.id);
    sandbox_pool_acquire(lifecycle->settings.pool, sandbox_spec_copy(&spec), on_acquired,
                         operation);
    return true;
}

bool operation_start_resume(struct operation *operation, const struct sandbox_record *record,
                            struct error *err)
{
    if (record->status != SANDBOX_PAUSED) {
        operation_succeed(operation,
                          (struct operation_result){.sandbox = sandbox_of_record(record)});
        return true;
    }
    if (operation->request.type == OPERATION_AUTO_RESUME && !sandbox_record_takes_traffic(record))
        return error_set(err, ERROR_NOT_FOUND, "the sandbox %s is paused", record->id);
    return resume(operation, CONTAINER_OF(record, struct paused_sandbox, record), err);
}
