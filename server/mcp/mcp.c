#include "server/mcp/mcp.h"

#include "protocol/document.h"
#include "server/mcp/internal.h"
#include "support/memory.h"

enum {
    MAX_CONTEXT_NAME_SIZE = 128
};

static bool looks_like_id(const char *name)
{
    return strlen(name) == UUID_SIZE - 1 && strspn(name, "0123456789abcdef-") == UUID_SIZE - 1;
}

static bool find_named_context(struct mcp *mcp, const char *name, const char *language,
                               struct context **context, struct error *err)
{
    if (looks_like_id(name))
        return registry_find(mcp->registry, name, context, err);
    const char *id = document_text(json_object_get(mcp->context_ids, name));
    if (id != NULL && registry_find(mcp->registry, id, context, err))
        return true;
    if (id != NULL) {
        json_object_del(mcp->context_ids, name);
        return error_set(err, ERROR_NOT_FOUND,
                         "The context \"%s\" has been deleted. Call again to start a new one.",
                         name);
    }
    if (strlen(name) > MAX_CONTEXT_NAME_SIZE)
        return error_set(err, ERROR_INVALID, "A context's name may have up to %d bytes",
                         MAX_CONTEXT_NAME_SIZE);

    const struct context_request request = {.language = language,
                                            .limits =
                                                registry_settings(mcp->registry)->quotas.limits,
                                            .request_id = ""};
    if (!registry_create(mcp->registry, request, context, err))
        return false;
    json_object_set_new(mcp->context_ids, name, json_string(context_id(*context)));
    return true;
}

bool mcp_find_context(struct mcp *mcp, const struct mcp_call *call, const char *language,
                      struct context **context, struct error *err)
{
    const char *given = mcp_call_text(call, "context");
    AUTO(freep) char *name = text_normalize(given != NULL ? given : "default");
    if (strcmp(name, "default") == 0)
        return registry_get_default(mcp->registry, language, context, err) &&
               context_check_queue_limit(*context, err);
    if (!find_named_context(mcp, name, language, context, err))
        return false;
    AUTO(freep) char *wanted = language_canonical_name(language);
    const char *actual = context_language(*context)->name;

    /* A context that run_command has made must not get code that was meant for Python. */
    bool must_match = language != NULL || strcmp(actual, "bash") == 0;
    if (must_match && strcmp(wanted, actual) != 0)
        return error_set(err, ERROR_INVALID,
                         "The context \"%s\" runs %s. For %.100s, use a context with another name.",
                         name, actual, wanted);
    return context_check_queue_limit(*context, err);
}

static void start_call(void *mcp, struct mcp_call *call)
{
    static tool_starter *const starters[MCP_TOOL_COUNT] = {
        [MCP_RUN_CODE] = runs_start_code,          [MCP_RUN_COMMAND] = runs_start_command,
        [MCP_WAIT] = runs_start_waiting,           [MCP_READ_FILE] = file_tools_start_read,
        [MCP_WRITE_FILE] = file_tools_start_write, [MCP_CHECKPOINT] = checkpoints_start_save,
        [MCP_RESTORE] = checkpoints_start_restore,
    };
    struct error err;
    if (!starters[call->tool](mcp, call, &err))
        mcp_call_fail(call, &err);
}

struct mcp *mcp_new(struct http_server *server, struct registry *registry)
{
    static const struct mcp_backend backend = {.start = start_call};
    struct mcp *mcp = NEW(struct mcp);
    *mcp = (struct mcp){
        .http.server = {.backend = &backend, .self = mcp},
        .registry = registry,
        .scratch.account = registry_settings(registry)->supervisor->settings.account,
        .context_ids = memory_check(json_object()),
    };
    TAILQ_INIT(&mcp->runs);
    mcp_http_add_routes(server, &mcp->http);
    return mcp;
}

void mcp_free(struct mcp *mcp)
{
    mcp_server_free(&mcp->http.server);
    runs_free(mcp);
    scratch_free(&mcp->scratch);
    json_decref(mcp->context_ids);
    free(mcp);
}
