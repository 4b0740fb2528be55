#include "server/contexts/registry.h"

#include "server/contexts/telemetry.h"
#include "server/contexts/tools.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/param.h>

static const char shutdown_message[] = "The server is shutting down.";

/* One context. A closed context's entry stays in the list until its kernel is gone. */
struct entry {
    struct registry *registry;
    struct context *context;
    bool is_default;               /* for the context's language */
    void (*on_deleted)(void *arg); /* set by registry_delete; otherwise NULL */
    void *on_deleted_arg;
    TAILQ_ENTRY(entry) link;
};

struct registry {
    struct context_settings settings;
    TAILQ_HEAD(, entry) entries; /* oldest first */
    struct arrivals arrivals;
    struct executions *executions;
    bool is_closed;
    struct event *idle_timer;
};

/* Closes the contexts that have been idle for too long, and sets the timer for the next one due. */
static void close_idle_contexts(evutil_socket_t fd, short what, void *arg)
{
    struct registry *registry = arg;
    int64_t timeout_ms = registry->settings.quotas.idle_timeout_ms;
    int64_t next_check_ms = timeout_ms;
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link) {
        if (context_is_closed(entry->context))
            continue;

        /* A default context that has run nothing is kept, as it would only be created again. */
        struct context_status status = context_status(entry->context);
        if (entry->is_default && status.execution_count == 0)
            continue;

        if (status.idle_ms < timeout_ms) {
            next_check_ms = MIN(next_check_ms, timeout_ms - status.idle_ms);
        } else {
            telemetry_context_event(entry->context, "context_deleted", "", "idle");
            context_close(entry->context, "ContextDeleted", "The context was idle for too long.");
        }
    }
    timer_start(registry->idle_timer, next_check_ms);
}

struct registry *registry_new(struct context_settings settings)
{
    struct registry *registry = NEW(struct registry);
    registry->settings = settings;
    registry->executions = executions_new(&registry->settings);
    registry->idle_timer = timer_new(settings.supervisor->base, close_idle_contexts, registry);
    TAILQ_INIT(&registry->entries);
    TAILQ_INIT(&registry->arrivals);
    if (settings.quotas.idle_timeout_ms > 0)
        timer_start(registry->idle_timer, settings.quotas.idle_timeout_ms);
    return registry;
}

/* Frees an entry and its context. This is also each context's `on_ended` callback. */
static void remove_entry(void *arg, struct context *context)
{
    struct entry *entry = arg;
    TAILQ_REMOVE(&entry->registry->entries, entry, link);
    context_free(context);
    if (entry->on_deleted != NULL)
        entry->on_deleted(entry->on_deleted_arg);
    free(entry);
}

void registry_free(struct registry *registry)
{
    /* A request that a worker is still parsing will use the registry when the worker is done. */
    if (!TAILQ_EMPTY(&registry->arrivals))
        worker_pool_drain(registry->settings.supervisor->workers);

    for (struct entry *entry = TAILQ_FIRST(&registry->entries), *next; entry != NULL;
         entry = next) {
        next = TAILQ_NEXT(entry, link);
        remove_entry(entry, entry->context);
    }
    executions_free(registry->executions);
    event_free(registry->idle_timer);
    free(registry);
}

const struct context_settings *registry_settings(const struct registry *registry)
{
    return &registry->settings;
}

struct arrivals *registry_arrivals(struct registry *registry)
{
    return &registry->arrivals;
}

struct executions *registry_executions(const struct registry *registry)
{
    return registry->executions;
}

/* Creating contexts. */

static int count_open_contexts(const struct registry *registry)
{
    int count = 0;
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link)
        if (!context_is_closed(entry->context))
            count++;
    return count;
}

bool registry_check_can_create(const struct registry *registry, struct error *err)
{
    if (registry->is_closed)
        return error_set(err, ERROR_UNAVAILABLE, "%s", shutdown_message);
    int max_contexts = registry->settings.quotas.max_contexts;
    if (max_contexts != 0 && count_open_contexts(registry) >= max_contexts)
        return error_set(err, ERROR_LIMIT,
                         "There are %d contexts already (--max-contexts); delete one first",
                         max_contexts);
    return true;
}

/*
 * Adds a context that has no id yet. `language_name` must be canonical, and `cwd` absolute. Returns
 * NULL on failure.
 */
static struct entry *add_entry(struct registry *registry, const char *language_name,
                               const char *cwd, struct limits limits, struct error *err)
{
    AUTO(language_free) struct language language = {0};
    if (!language_find(language_name, registry->settings.installation, &language, err))
        return NULL;
    if (!registry_check_can_create(registry, err))
        return NULL;

    struct entry *entry = NEW(struct entry);
    entry->registry = registry;
    entry->context = context_new(&registry->settings, &language, cwd, limits, remove_entry, entry);
    TAILQ_INSERT_TAIL(&registry->entries, entry, link);
    return entry;
}

static void assign_id_and_log(struct context *context, const char *request_id, const char *cause)
{
    context_assign_id(context, NULL);
    telemetry_context_event(context, "context_created", request_id, cause);
}

bool registry_create(struct registry *registry, struct context_request request,
                     struct context **context, struct error *err)
{
    const char *base = registry->settings.cwd;
    AUTO(freep)
    char *cwd = request.cwd != NULL ? system_absolute_path(request.cwd, base) : text_copy(base);
    if (!system_can_enter(cwd))
        return error_set(err, ERROR_INVALID, "Cannot use cwd \"%.1000s\": %s", cwd,
                         strerror(errno));
    if (!limits_check_enforceable(request.limits, registry->settings.supervisor->cgroup_root, err))
        return false;

    AUTO(freep) char *language_name = language_canonical_name(request.language);
    struct entry *entry = add_entry(registry, language_name, cwd, request.limits, err);
    if (entry == NULL)
        return false;
    assign_id_and_log(entry->context, request.request_id, "request");
    if (!tools_check_language(request.tools, context_language(entry->context), err)) {
        context_abandon(entry->context);
        return false;
    }
    context_set_tools(entry->context, request.tools);
    *context = entry->context;
    return true;
}

bool registry_create_for_fork(struct registry *registry, const struct context *original,
                              struct context **context, struct error *err)
{
    struct entry *entry = add_entry(registry, context_language(original)->name,
                                    context_cwd(original), context_limits(original), err);
    if (entry == NULL)
        return false;
    assign_id_and_log(entry->context, "", "fork");
    context_set_tools(entry->context, context_tools(original));
    *context = entry->context;
    return true;
}

/* Default contexts. */

static struct entry *find_default(const struct registry *registry, const char *language_name)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link)
        if (entry->is_default && !context_is_closed(entry->context) &&
            strcmp(context_language(entry->context)->name, language_name) == 0)
            return entry;
    return NULL;
}

bool registry_prepare_default(struct registry *registry, const char *language,
                              struct context **context, struct error *err)
{
    const struct context_settings *settings = &registry->settings;
    AUTO(freep) char *language_name = language_canonical_name(language);
    struct entry *entry = find_default(registry, language_name);
    if (entry == NULL) {
        entry = add_entry(registry, language_name, settings->cwd, settings->quotas.limits, err);
        if (entry == NULL)
            return false;
        entry->is_default = true;
    }
    *context = entry->context;
    return true;
}

void registry_assign_pending_ids(struct registry *registry)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link)
        if (context_id(entry->context)[0] == '\0')
            assign_id_and_log(entry->context, "", "default");
}

bool registry_get_default(struct registry *registry, const char *language, struct context **context,
                          struct error *err)
{
    bool exists = registry_prepare_default(registry, language, context, err);
    registry_assign_pending_ids(registry);
    return exists;
}

bool registry_is_default(const struct registry *registry, const struct context *context)
{
    const struct entry *entry = find_default(registry, context_language(context)->name);
    return entry != NULL && entry->context == context;
}

void registry_restart_unused_default(struct registry *registry)
{
    struct entry *entry = find_default(registry, DEFAULT_LANGUAGE);
    if (entry != NULL && context_is_unused(entry->context))
        context_restart(entry->context, "preload");
}

/* Finding and deleting contexts. */

static struct entry *find_by_id(const struct registry *registry, const char *id)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link)
        if (strcmp(context_id(entry->context), id) == 0 && !context_is_closed(entry->context))
            return entry;
    return NULL;
}

bool registry_find(struct registry *registry, const char *id, struct context **context,
                   struct error *err)
{
    AUTO(freep) char *normalized_id = text_normalize(id);
    if (strcmp(normalized_id, "default") == 0)
        return registry_get_default(registry, NULL, context, err);

    registry_assign_pending_ids(registry);
    struct entry *entry = find_by_id(registry, normalized_id);
    if (entry == NULL)
        return error_set(err, ERROR_NOT_FOUND, "Context %.1000s not found", id);
    *context = entry->context;
    return true;
}

void registry_for_each(const struct registry *registry,
                       void (*visit)(void *arg, struct context *context), void *arg)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link)
        if (!context_is_closed(entry->context))
            visit(arg, entry->context);
}

void registry_delete(struct registry *registry, struct context *context,
                     void (*on_deleted)(void *arg), void *arg)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link) {
        if (entry->context == context) {
            entry->on_deleted = on_deleted;
            entry->on_deleted_arg = arg;
        }
    }
    context_close(context, "ContextDeleted", "The context was deleted.");
}

void registry_close(struct registry *registry)
{
    registry->is_closed = true;
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link) {
        if (context_is_closed(entry->context))
            continue;
        telemetry_context_event(entry->context, "context_deleted", "", "shutdown");
        context_close(entry->context, "ServerStopping", shutdown_message);
    }
}

bool registry_is_empty(const struct registry *registry)
{
    return TAILQ_EMPTY(&registry->entries);
}
