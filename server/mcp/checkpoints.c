/*
 * The tools checkpoint and restore. A checkpoint is a saved context (server/contexts/saving.h) in
 * the scratch directory.
 */
#include "protocol/scan.h"
#include "server/contexts/saving.h"
#include "server/mcp/internal.h"
#include "support/memory.h"
#include "support/url.h"

enum {
    MAX_NAME_SIZE = 64
};

struct operation {
    struct mcp_call *call; /* NULL once it has been cancelled */
    struct job *save;      /* NULL for a restore, which is never cut short */
    char *summary;
};

static void on_done(void *arg, struct context *context, struct span report, const struct error *err)
{
    AUTO(freep) struct operation *operation = arg;
    AUTO(freep) char *summary = operation->summary;
    if (operation->call == NULL)
        return;
    if (err != NULL) {
        mcp_call_fail(operation->call, err);
        return;
    }
    AUTO(buffer_free) struct buffer text = {0};
    buffer_add_text(&text, summary);
    struct scan_cursor cursor = scan_items(scan_member(report, "skipped"));
    for (struct span item; text.size < 5000 && scan_next_item(&cursor, &item);) {
        buffer_add_text(&text, "\nLeft out ");
        scan_decode(scan_member(item, "name"), &text);
        buffer_add_text(&text, ": ");
        scan_decode(scan_member(item, "reason"), &text);
    }
    mcp_call_finish_with_text(operation->call, buffer_span(&text), false);
}

static void on_cancel(void *arg)
{
    struct operation *operation = arg;
    operation->call = NULL;
    if (operation->save != NULL)
        saving_cancel(operation->save);
}

static struct operation *operation_new(struct mcp_call *call, const char *verb, const char *name)
{
    struct operation *operation = NEW(struct operation);
    *operation = (struct operation){
        .call = call, .summary = text_format("%s the checkpoint \"%s\".", verb, name)};
    call->on_cancel = on_cancel;
    call->arg = operation;
    return operation;
}

/* Sets *name and *path, which the caller frees even after a failure. */
static bool find_file(struct mcp *mcp, const struct mcp_call *call, char **name, char **path,
                      struct error *err)
{
    const char *given = mcp_call_text(call, "name");
    *name = text_normalize(given != NULL ? given : "latest");
    if (strlen(*name) > MAX_NAME_SIZE)
        return error_set(err, ERROR_INVALID, "A checkpoint's name may have up to %d bytes",
                         MAX_NAME_SIZE);
    AUTO(freep) char *encoded = url_encode(*name);
    AUTO(freep) char *file_name = text_format("checkpoint-%s", encoded);
    return scratch_path(&mcp->scratch, file_name, path, err);
}

bool checkpoints_start_save(struct mcp *mcp, struct mcp_call *call, struct error *err)
{
    AUTO(freep) char *name = NULL;
    AUTO(freep) char *path = NULL;
    struct context *context;
    if (!find_file(mcp, call, &name, &path, err) ||
        !mcp_find_context(mcp, call, NULL, &context, err) || !saving_check_language(context, err))
        return false;
    struct operation *operation = operation_new(call, "Saved", name);
    operation->save = saving_save(context, path, 0, on_done, operation);
    return true;
}

bool checkpoints_start_restore(struct mcp *mcp, struct mcp_call *call, struct error *err)
{
    AUTO(freep) char *name = NULL;
    AUTO(freep) char *path = NULL;
    if (!find_file(mcp, call, &name, &path, err))
        return false;
    if (access(path, F_OK) < 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "There is no checkpoint \"%s\", so nothing has changed", name);
    struct context *context;
    if (!mcp_find_context(mcp, call, NULL, &context, err) || !saving_check_language(context, err))
        return false;
    telemetry_context_event(context, "context_restarting", "", "");
    context_restart(context, "request");
    saving_restore(context, path, (struct restore_options){0}, on_done,
                   operation_new(call, "Restored", name));
    return true;
}
