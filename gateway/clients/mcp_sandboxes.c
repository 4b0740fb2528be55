/*
 * The gateway's backend for MCP. It relays each call to a sandbox: the one that the call names, or
 * else that of the call's session, or else a new one, which the result then names.
 */
#include "common/mcp/call_queue.h"
#include "common/mcp/relay.h"
#include "gateway/clients/internal.h"
#include "support/memory.h"

/*
 * The calls that share a sandbox: all those of a session. A call without a session gets a
 * conversation of its own, which is freed once the sandbox has started.
 */
struct conversation {
    struct clients *clients;
    char *key;                        /* NULL without a session, and once the session has ended */
    char sandbox_id[SANDBOX_ID_SIZE]; /* "" until there is one */
    bool is_starting;
    struct mcp_call_queue waiting; /* for the sandbox to start */
    LIST_ENTRY(conversation) link;
};

static struct conversation *conversation_new(struct clients *clients, const char *key)
{
    struct conversation *conversation = NEW(struct conversation);
    conversation->clients = clients;
    text_replace(&conversation->key, key);
    TAILQ_INIT(&conversation->waiting);
    LIST_INSERT_HEAD(&clients->conversations, conversation, link);
    return conversation;
}

static void conversation_free(struct conversation *conversation)
{
    LIST_REMOVE(conversation, link);
    free(conversation->key);
    free(conversation);
}

/* `key` may be NULL, which matches none. */
static struct conversation *find_conversation(const struct clients *clients, const char *key)
{
    struct conversation *each;
    LIST_FOREACH(each, &clients->conversations, link)
        if (key != NULL && each->key != NULL && strcmp(each->key, key) == 0)
            return each;
    return NULL;
}

static void relay(struct clients *clients, struct mcp_call *call, const struct sandbox *sandbox,
                  const char *note)
{
    keep_alive_extend(clients, sandbox->record.id);
    mcp_relay(call, (struct mcp_relay_options){.client = sandbox->upstream, .note = note});
}

/* Returns what the model must know about its new sandbox, or NULL. The caller frees it. */
static char *make_note(const struct conversation *conversation, const struct sandbox *sandbox)
{
    if (conversation->key == NULL)
        return text_format("[This ran in a new sandbox. To keep its variables and files, "
                           "give " MCP_SANDBOX_ARGUMENT " \"%s\" in later calls.]",
                           sandbox->record.id);
    if (conversation->sandbox_id[0] != '\0')
        return text_copy("[The earlier sandbox had ended, so this ran in a new one. Its variables "
                         "and files are gone.]");
    return NULL;
}

static void on_acquired(void *arg, struct sandbox *sandbox, const struct error *cause)
{
    struct conversation *conversation = arg;
    conversation->is_starting = false;
    struct error err;
    bool has_sandbox = clients_check_acquired(conversation->clients, sandbox, cause, &err);
    AUTO(freep) char *note = has_sandbox ? make_note(conversation, sandbox) : NULL;
    if (has_sandbox)
        memcpy(conversation->sandbox_id, sandbox->record.id, sizeof conversation->sandbox_id);
    if (has_sandbox && conversation->key == NULL && TAILQ_EMPTY(&conversation->waiting))
        sandbox_kill(sandbox, "abandoned");

    for (struct mcp_call *call; (call = mcp_call_queue_take(&conversation->waiting)) != NULL;) {
        if (has_sandbox)
            relay(conversation->clients, call, sandbox, note);
        else
            mcp_call_fail(call, &err);
    }
    if (conversation->key == NULL)
        conversation_free(conversation);
}

static void wait_for_sandbox(struct conversation *conversation, struct mcp_call *call)
{
    mcp_call_queue_add(&conversation->waiting, call);
    if (conversation->is_starting)
        return;
    conversation->is_starting = true;
    clients_acquire_sandbox(conversation->clients, "mcp", on_acquired, conversation);
}

/* Sets *sandbox to NULL if the sandbox has ended. Fails if it is paused. */
static bool find_sandbox(const struct clients *clients, const char *id,
                         const struct sandbox **sandbox, struct error *err)
{
    const struct sandbox_record *record;
    *sandbox = clients_find_sandbox(clients, id);
    if (*sandbox == NULL && lifecycle_find(clients->settings.proxy->lifecycle, id, &record, err))
        return error_set(err, ERROR_CONFLICT,
                         "The sandbox \"%s\" is paused. Its owner must resume it first.", id);
    return true;
}

static bool start_in_named_sandbox(struct clients *clients, struct mcp_call *call,
                                   struct error *err)
{
    AUTO(freep) char *id = text_normalize(mcp_call_text(call, MCP_SANDBOX_ARGUMENT));
    const struct sandbox *sandbox;
    if (!find_sandbox(clients, id, &sandbox, err))
        return false;
    if (sandbox == NULL)
        return error_set(err, ERROR_NOT_FOUND,
                         "There is no running sandbox \"%.200s\"; it may have expired. Leave that "
                         "argument out to get a new one.",
                         id);
    relay(clients, call, sandbox, NULL);
    return true;
}

static bool start_in_conversation(struct clients *clients, struct mcp_call *call, struct error *err)
{
    struct conversation *conversation = find_conversation(clients, call->conversation);
    const struct sandbox *sandbox = NULL;
    if (conversation != NULL && !find_sandbox(clients, conversation->sandbox_id, &sandbox, err))
        return false;
    if (sandbox != NULL) {
        relay(clients, call, sandbox, NULL);
        return true;
    }
    if (call->tool == MCP_WAIT)
        return error_set(err, ERROR_NOT_FOUND,
                         "There is no sandbox to wait in. Give the " MCP_SANDBOX_ARGUMENT
                         " that an earlier result has named, unless it has expired.");
    wait_for_sandbox(
        conversation != NULL ? conversation : conversation_new(clients, call->conversation), call);
    return true;
}

static void start_call(void *clients, struct mcp_call *call)
{
    struct error err;
    bool has_started = mcp_call_text(call, MCP_SANDBOX_ARGUMENT) != NULL
                           ? start_in_named_sandbox(clients, call, &err)
                           : start_in_conversation(clients, call, &err);
    if (!has_started)
        mcp_call_fail(call, &err);
}

static void end_conversation(void *clients, const char *key)
{
    struct conversation *conversation = find_conversation(clients, key);
    if (conversation == NULL)
        return;
    struct sandbox *sandbox = clients_find_sandbox(clients, conversation->sandbox_id);
    if (sandbox != NULL)
        sandbox_kill(sandbox, "killed");
    text_replace(&conversation->key, NULL);
    if (!conversation->is_starting)
        conversation_free(conversation);
}

void mcp_sandboxes_add_routes(struct http_server *server, struct clients *clients)
{
    static const struct mcp_backend backend = {
        .start = start_call, .end_conversation = end_conversation, .has_sandboxes = true};
    clients->mcp = (struct mcp_http){.server = {.backend = &backend, .self = clients},
                                     .api_key = clients->settings.control->api_key};
    mcp_http_add_routes(server, &clients->mcp);
}

void mcp_sandboxes_free(struct clients *clients)
{
    mcp_server_free(&clients->mcp.server);
    for (struct conversation *each = LIST_FIRST(&clients->conversations), *next; each != NULL;
         each = next) {
        next = LIST_NEXT(each, link);
        conversation_free(each);
    }
}
