#include "server/e2b/saved_contexts.h"

#include "common/http/reply.h"
#include "protocol/document.h"
#include "protocol/emit.h"
#include "server/contexts/saving.h"
#include "server/e2b/views.h"
#include "support/system.h"

/* A relative path starts from the server's directory. The caller frees the result. */
static char *resolve_path(const struct intake *intake)
{
    const char *base = registry_settings(intake->registry)->cwd;
    return system_absolute_path(intake->path + (text_starts_with(intake->path, "~/") ? 2 : 0),
                                base);
}

/* Saving. */

static void on_saved(void *request, struct context *context, struct span report,
                     const struct error *err)
{
    if (err != NULL) {
        http_reply_error(request, err);
        return;
    }
    struct buffer json = {0};
    emit_value(&json, report);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
}

static void on_save_client_left(void *job)
{
    saving_cancel(job);
}

static bool read_save(struct intake *intake, struct error *err)
{
    if (!document_optional_text(intake->body, "path", &intake->path, err))
        return false;
    if (intake->path == NULL)
        return error_set(err, ERROR_MALFORMED, "path is missing");
    return true;
}

static bool submit_save(struct intake *intake, struct error *err)
{
    struct http_request *request = intake->request;
    struct context *context;
    if (!registry_find(intake->registry, request->id, &context, err) ||
        !saving_check_language(context, err) || !context_check_queue_limit(context, err))
        return false;
    AUTO(freep) char *path = resolve_path(intake);
    http_on_client_left(request, on_save_client_left,
                        saving_save(context, path, 0, on_saved, request));
    return true;
}

bool saved_contexts_post_save(void *registry, struct http_request *request, struct error *err)
{
    static const struct intake_route route = {.read = read_save, .handle = submit_save};
    return intake_start(registry, request, &route, err);
}

/* Restoring. */

static void on_restored(void *request, struct context *context, struct span report,
                        const struct error *err)
{
    if (err != NULL || http_client_has_left(request))
        context_abandon(context);
    if (err != NULL) {
        http_reply_error(request, err);
        return;
    }
    struct buffer json = {0};
    view_restored_context(&json, context, report);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
}

static void on_restore_client_left(void *context)
{
    context_abandon(context);
}

bool saved_contexts_restore(struct intake *intake, struct context *context, struct error *err)
{
    if (!saving_check_language(context, err)) {
        context_abandon(context);
        return false;
    }
    AUTO(freep) char *path = resolve_path(intake);
    bool has_cwd = intake->new_context.cwd != NULL;
    const struct restore_options options = {.keeps_cwd = has_cwd, .adopts_cwd = !has_cwd};
    saving_restore(context, path, options, on_restored, intake->request);
    http_on_client_left(intake->request, on_restore_client_left, context);
    return true;
}
