/*
 * The gateway's backend for MCP. It relays each call to a sandbox: the one that the call names, or
 * else that of the call's session, or else a new one, which the result then names.
 */
#include "common/mcp/relay.h"
#include "gateway/clients/internal.h"
#include "support/memory.h"

/* A call that waits for its sandbox to start. */
struct waiting_call {
    struct mcp_call *call;
    struct conversation *conversation;
    TAILQ_ENTRY(waiting_call) link;
};

/*
 * A session that has or awaits a sandbox. A call without a session has one until its sandbox is
 * there.
 */
struct conversation {
    struct clients *clients;
    char *key;                        /* NULL without a session, and once the session has ended */
    char sandbox_id[SANDBOX_ID_SIZE]; /* "" until there is one */
    bool is_starting;
    TAILQ_HEAD(, waiting_call) waiting;
    LIST_ENTRY(conversation) link;
};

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
    clients_keep_alive(clients, sandbox->record.id);
    mcp_relay(call, (struct mcp_relay_options){.client = sandbox->upstream,
                                               .note = note,
                                               .on_activity = clients_keep_alive,
                                               .arg = clients,
                                               .subject = sandbox->record.id});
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
    bool has_sandbox = clients_note_creation(sandbox, cause, &err);
    AUTO(freep) char *note = has_sandbox ? make_note(conversation, sandbox) : NULL;
    if (has_sandbox)
        memcpy(conversation->sandbox_id, sandbox->record.id, sizeof conversation->sandbox_id);
    if (has_sandbox && conversation->key == NULL && TAILQ_EMPTY(&conversation->waiting))
        sandbox_kill(sandbox, "abandoned");

    for (struct waiting_call *each = TAILQ_FIRST(&conversation->waiting), *next; each != NULL;
         each = next) {
        next = TAILQ_NEXT(each, link);
        if (has_sandbox)
            relay(conversation->clients, each->call, sandbox, note);
        else
            mcp_call_fail(each->call, &err);
        free(each);
    }
    TAILQ_INIT(&conversation->waiting);
    if (conversation->key == NULL)
        conversation_free(conversation);
}

static void on_cancel(void *arg)
{
    AUTO(freep) struct waiting_call *waiting = arg;
    TAILQ_REMOVE(&waiting->conversation->waiting, waiting, link);
}

static void wait_for_sandbox(struct conversation *conversation, struct mcp_call *call)
{
    struct waiting_call *waiting = NEW(struct waiting_call);
    *waiting = (struct waiting_call){.call = call, .conversation = conversation};
    TAILQ_INSERT_TAIL(&conversation->waiting, waiting, link);
    call->on_cancel = on_cancel;
    call->arg = waiting;
    if (conversation->is_starting)
        return;
    conversation->is_starting = true;
    clients_acquire_sandbox(conversation->clients, "mcp", on_acquired, conversation);
}

static void start_in_named_sandbox(struct clients *clients, struct mcp_call *call,
                                   const char *given)
{
    AUTO(freep) char *id = text_normalize(given);
    const struct sandbox *sandbox = clients_find_sandbox(clients, id);
    if (sandbox != NULL) {
        relay(clients, call, sandbox, NULL);
        return;
    }
    struct error err;
    error_set(&err, ERROR_NOT_FOUND,
              "There is no running sandbox \"%.200s\"; it may have expired. Leave that argument "
              "out to get a new one.",
              id);
    mcp_call_fail(call, &err);
}

static void start_call(void *self, struct mcp_call *call)
{
    struct clients *clients = self;
    if (mcp_call_text(call, MCP_SANDBOX_ARGUMENT) != NULL) {
        start_in_named_sandbox(clients, call, mcp_call_text(call, MCP_SANDBOX_ARGUMENT));
        return;
    }
    struct conversation *conversation = find_conversation(clients, call->conversation);
    if (conversation == NULL) {
        conversation = NEW(struct conversation);
        conversation->clients = clients;
        text_replace(&conversation->key, call->conversation);
        TAILQ_INIT(&conversation->waiting);
        LIST_INSERT_HEAD(&clients->conversations, conversation, link);
    }
    const struct sandbox *sandbox = clients_find_sandbox(clients, conversation->sandbox_id);
    if (sandbox != NULL)
        relay(clients, call, sandbox, NULL);
    else
        wait_for_sandbox(conversation, call);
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
