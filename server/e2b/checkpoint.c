#include "server/e2b/checkpoint.h"

#include "common/http/reply.h"
#include "protocol/document.h"
#include "protocol/e2b/checkpoint.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "server/contexts/saving.h"
#include "server/e2b/bodies.h"
#include "server/e2b/views.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <glob.h>

/* The caller frees the path. */
static char *file_of(const struct context *context)
{
    return text_format(CHECKPOINT_DIRECTORY "/%s", context_id(context));
}

/* Saving. */

struct checkpoint {
    struct registry *registry;
    struct http_request *request;
    int deadline_ms;
    int pending_count; /* unfinished saves, plus 1 while post_save is still queueing them */
    struct buffer json;
    struct list files; /* those that the answer refers to */
};

static void emit_notices(struct buffer *json, const struct list *notices)
{
    emit_key(json, "notices");
    emit_begin_array(json);
    for (size_t i = 0; i < notices->count; i++) {
        emit_item(json);
        emit_string(json, span_of(notices->items[i]));
    }
    emit_end_array(json);
}

/* `unsaved` may be NULL, and `report` empty. */
static void add_item(struct checkpoint *checkpoint, struct context *context, const char *unsaved,
                     struct span report)
{
    const struct context_checkpoint *saved = context_checkpoint(context);
    bool has_file =
        saved->execution_count > 0 || saved->is_restoring || saved->has_failed_to_restore;
    if (has_file)
        list_add(&checkpoint->files, file_of(context));
    struct buffer *json = &checkpoint->json;
    emit_item(json);
    emit_begin_object(json);
    emit_text_member(json, "id", context_id(context));
    emit_text_member(json, "language", context_language(context)->name);
    emit_text_member(json, "cwd", context_cwd(context));
    emit_key(json, "limits");
    view_limits(json, context_limits(context));
    if (context_tools(context) != NULL) {
        AUTO(freep)
        char *tools =
            memory_check(json_dumps(context_tools(context), JSON_COMPACT | JSON_ENSURE_ASCII));
        emit_value_member(json, "tools", span_of(tools));
    }
    emit_bool_member(json, "is_default", registry_is_default(checkpoint->registry, context));
    emit_bool_member(json, "has_file", has_file);
    if (!saved->has_failed_to_restore)
        emit_notices(json, context_notices(context));
    if (unsaved != NULL)
        emit_text_member(json, "unsaved", unsaved);
    if (report.size > 0 && scan_type(scan_member(report, "skipped")) == SCAN_ARRAY)
        emit_value_member(json, "skipped", scan_member(report, "skipped"));
    emit_end_object(json);
}

/* Removes the files of contexts that have been deleted or restarted. */
static void remove_other_files(const struct list *wanted)
{
    glob_t found = {0};
    glob(CHECKPOINT_DIRECTORY "/*", 0, NULL, &found);
    AUTO(list_free) struct list others = {0};
    for (size_t i = 0; i < found.gl_pathc; i++)
        LIST_ADD(&others, found.gl_pathv[i]);
    globfree(&found);
    for (size_t i = 0; i < wanted->count; i++)
        list_remove(&others, wanted->items[i]);
    for (size_t i = 0; i < others.count; i++)
        unlink(others.items[i]);
}

static void release_pending(struct checkpoint *checkpoint)
{
    if (--checkpoint->pending_count > 0)
        return;
    remove_other_files(&checkpoint->files);
    emit_end_array(&checkpoint->json);
    emit_end_object(&checkpoint->json);
    http_reply_buffer(checkpoint->request, HTTP_STATUS_OK, "application/json", &checkpoint->json);
    list_free(&checkpoint->files);
    free(checkpoint);
}

static void on_saved(void *checkpoint, struct context *context, struct span report,
                     const struct error *err)
{
    if (err == NULL)
        *context_checkpoint(context) =
            (struct context_checkpoint){.execution_count = context_status(context).execution_count};
    if (!context_is_closed(context))
        add_item(checkpoint, context, err != NULL ? err->text : NULL, report);
    release_pending(checkpoint);
}

/* Returns why the context cannot be saved now, or NULL if it can. */
static const char *find_obstacle(const struct context *context)
{
    struct context_status status = context_status(context);
    struct error ignored;
    if (!saving_check_language(context, &ignored))
        return "Only Python's state can be saved";
    return status.is_busy || status.queue_length > 0 ? "The context was busy" : NULL;
}

static void save_context(void *arg, struct context *context)
{
    struct checkpoint *checkpoint = arg;
    int execution_count = context_status(context).execution_count;
    const struct context_checkpoint *saved = context_checkpoint(context);
    bool has_new_state = !saved->is_restoring && execution_count != saved->execution_count;
    const char *obstacle = has_new_state ? find_obstacle(context) : NULL;
    if (!has_new_state || obstacle != NULL) {
        add_item(checkpoint, context, obstacle, (struct span){0});
        return;
    }
    AUTO(freep) char *path = file_of(context);
    checkpoint->pending_count++;
    saving_save(context, path, checkpoint->deadline_ms, on_saved, checkpoint);
}

static bool post_save(void *registry, struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    if (!body_parse(request->body, &body, err))
        return false;
    struct checkpoint *checkpoint = NEW(struct checkpoint);
    *checkpoint = (struct checkpoint){
        .registry = registry,
        .request = request,
        .deadline_ms = (int)json_number_value(json_object_get(body, "deadline_ms")),
        .pending_count = 1,
    };
    emit_begin_object(&checkpoint->json);
    emit_key(&checkpoint->json, "contexts");
    emit_begin_array(&checkpoint->json);
    registry_assign_pending_ids(registry);
    registry_for_each(registry, save_context, checkpoint);
    release_pending(checkpoint);
    return true;
}

/* Restoring. */

static void note_lost_state(struct context *context, const char *why)
{
    list_add(context_notices(context),
             text_format("this context starts without its state. %s", why));
}

static void on_restored(void *arg, struct context *context, struct span report,
                        const struct error *err)
{
    *context_checkpoint(context) = (struct context_checkpoint){
        .execution_count = context_status(context).execution_count,
        .has_failed_to_restore = err != NULL,
    };
    if (err != NULL)
        note_lost_state(context, err->text);
}

static bool recreate(struct registry *registry, json_t *item, struct context **context,
                     struct error *err)
{
    struct context_request request = {.request_id = "", .tools = json_object_get(item, "tools")};
    const char *id;
    if (!body_read_context(item, &request, err) || !document_optional_text(item, "id", &id, err))
        return false;
    if (request.cwd != NULL && !system_can_enter(request.cwd))
        request.cwd = NULL;
    if (json_is_true(json_object_get(item, "is_default"))
            ? !registry_prepare_default(registry, request.language, context, err)
            : !registry_create(registry, request, context, err))
        return false;
    context_assign_id(*context, id);
    return true;
}

static void add_notice_once(struct context *context, const char *notice)
{
    if (notice == NULL)
        return;
    list_remove(context_notices(context), notice);
    LIST_ADD(context_notices(context), notice);
}

static void restore_context(struct context *context, const json_t *item, const json_t *body)
{
    const char *notice = document_text(json_object_get(body, "notice"));
    const char *unsaved = document_text(json_object_get(item, "unsaved"));
    add_notice_once(context, notice);
    const json_t *unshown = json_object_get(item, "notices");
    for (size_t i = 0; i < json_array_size(unshown); i++)
        add_notice_once(context, document_text(json_array_get(unshown, i)));
    struct error ignored;
    if (!json_is_true(json_object_get(item, "has_file")) ||
        !saving_check_language(context, &ignored)) {
        if (unsaved != NULL)
            note_lost_state(context, unsaved);
        return;
    }
    if (unsaved != NULL)
        list_add(context_notices(context),
                 text_format("this context has the state of an earlier save. %s", unsaved));
    AUTO(freep) char *path = file_of(context);
    const struct restore_options options = {.reseeds =
                                                json_is_true(json_object_get(body, "reseeds"))};
    context_checkpoint(context)->is_restoring = true;
    saving_restore(context, path, options, on_restored, NULL);
}

static bool post_restore(void *registry, struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    if (!body_parse(request->body, &body, err))
        return false;
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(body, "contexts"), index, item) {
        struct context *context;
        struct error why;
        if (recreate(registry, item, &context, &why))
            restore_context(context, item, body);
        else
            log_line("cannot bring back a context: %s", why.text);
    }
    http_reply_json(request, span_of("null"));
    return true;
}

void checkpoint_add_routes(struct http_server *server, struct registry *registry)
{
    static const struct http_route routes[] = {
        {HTTP_METHOD_POST, CHECKPOINT_SAVE_PATH, post_save},
        {HTTP_METHOD_POST, CHECKPOINT_RESTORE_PATH, post_restore},
        {0},
    };
    static const struct http_api api = {.routes = routes};
    http_server_add_api(server, &api, registry);
}
