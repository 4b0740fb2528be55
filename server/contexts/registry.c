#include "server/contexts/registry.h"

#include "server/contexts/telemetry.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/param.h>

static const char stopping[] = "The server is shutting down.";

struct entry {
    struct registry *registry;
    struct context *context;
    bool is_default;
    void (*gone)(void *arg);
    void *gone_arg;
    TAILQ_ENTRY(entry) link;
};

struct registry {
    struct interpreter_settings settings;
    TAILQ_HEAD(entries, entry) entries;
    bool closed;
    struct event *sweep; /* of idle contexts */
};

/* A default context that has run nothing would only be made again. */
static void sweep(evutil_socket_t fd, short what, void *arg)
{
    struct registry *registry = arg;
    int64_t allowed_ms = registry->settings.policy.idle_timeout_ms;
    int64_t next_ms = allowed_ms;
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link) {
        struct context_status status = context_status(entry->context);
        if (context_is_closed(entry->context) || (entry->is_default && status.execution_count == 0))
            continue;
        if (status.idle_ms < allowed_ms) {
            next_ms = MIN(next_ms, allowed_ms - status.idle_ms);
            continue;
        }
        journal_context(entry->context, "context_deleted", "", "idle");
        context_close(entry->context, "ContextDeleted", "The context was idle for too long.");
    }
    timer_start(registry->sweep, next_ms);
}

struct registry *registry_new(struct interpreter_settings settings)
{
    struct registry *registry = NEW(struct registry);
    registry->settings = settings;
    registry->sweep = timer_new(settings.supervisor->base, sweep, registry);
    TAILQ_INIT(&registry->entries);
    if (settings.policy.idle_timeout_ms > 0)
        timer_start(registry->sweep, settings.policy.idle_timeout_ms);
    return registry;
}

static void remove_entry(void *arg, struct context *context)
{
    AUTO(freep) struct entry *entry = arg;
    TAILQ_REMOVE(&entry->registry->entries, entry, link);
    context_free(context);
    if (entry->gone != NULL)
        entry->gone(entry->gone_arg);
}

void registry_free(struct registry *registry)
{
    for (struct entry *entry = TAILQ_FIRST(&registry->entries), *next; entry != NULL;
         entry = next) {
        next = TAILQ_NEXT(entry, link);
        remove_entry(entry, entry->context);
    }
    event_free(registry->sweep);
    free(registry);
}

const struct interpreter_settings *registry_settings(const struct registry *registry)
{
    return &registry->settings;
}

static void count_context(void *count, const struct context *context)
{
    ++*(int *)count;
}

bool registry_has_room(const struct registry *registry, struct error *err)
{
    if (registry->closed)
        return error_set(err, ERROR_UNAVAILABLE, "%s", stopping);
    int count = 0;
    int most = registry->settings.policy.max_contexts;
    registry_each(registry, count_context, &count);
    return most == 0 || count < most ||
           error_set(err, ERROR_LIMIT,
                     "There are %d contexts already (--max-contexts); delete one first", most);
}

/* For an order whose language is canonical, and whose cwd is absolute. */
static struct entry *add_entry(struct registry *registry, struct context_order order,
                               struct error *err)
{
    AUTO(language_free) struct language language = {0};
    if (!language_find(order.language, registry->settings.installation, &language, err) ||
        !registry_has_room(registry, err))
        return NULL;

    struct entry *entry = NEW(struct entry);
    entry->registry = registry;
    entry->context =
        context_new(&registry->settings, &language, order.cwd, order.limits, remove_entry, entry);
    TAILQ_INSERT_TAIL(&registry->entries, entry, link);
    return entry;
}

static bool name_and_give(const struct entry *entry, const char *request_id, const char *cause,
                          struct context **context)
{
    if (entry == NULL)
        return false;
    *context = entry->context;
    context_name(*context);
    journal_context(*context, "context_created", request_id, cause);
    return true;
}

void registry_name_prepared(struct registry *registry)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link)
        if (context_id(entry->context)[0] == '\0')
            name_and_give(entry, "", "default", &(struct context *){NULL});
}

bool registry_create(struct registry *registry, struct context_order order,
                     struct context **context, struct error *err)
{
    const char *base = registry->settings.cwd;
    AUTO(freep)
    char *directory = order.cwd != NULL ? system_absolute_path(order.cwd, base) : text_copy(base);
    if (!system_can_enter(directory))
        return error_set(err, ERROR_INVALID, "Cannot use cwd \"%.1000s\": %s", directory,
                         strerror(errno));

    AUTO(freep) char *name = language_canonical_name(order.language);
    order.language = name;
    order.cwd = directory;
    return limits_check_enforceable(order.limits, registry->settings.supervisor->cgroup_root,
                                    err) &&
           name_and_give(add_entry(registry, order, err), order.request_id, "request", context);
}

bool registry_create_like(struct registry *registry, const struct context *original,
                          struct context **context, struct error *err)
{
    const struct context_order order = {context_language(original)->name, context_cwd(original),
                                        context_limits(original), ""};
    return name_and_give(add_entry(registry, order, err), "", "fork", context);
}

static struct entry *find_default(const struct registry *registry, const char *name)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link)
        if (entry->is_default && !context_is_closed(entry->context) &&
            strcmp(context_language(entry->context)->name, name) == 0)
            break;
    return entry;
}

void registry_refresh_default(struct registry *registry)
{
    struct entry *entry = find_default(registry, DEFAULT_LANGUAGE);
    if (entry != NULL && context_is_unused(entry->context))
        context_restart(entry->context, "preload");
}

bool registry_prepare_default(struct registry *registry, const char *language,
                              struct context **context, struct error *err)
{
    AUTO(freep) char *name = language_canonical_name(language);
    struct entry *entry = find_default(registry, name);
    const struct context_order order = {name, registry->settings.cwd,
                                        registry->settings.policy.limits, ""};
    if (entry == NULL && (entry = add_entry(registry, order, err)) == NULL)
        return false;

    entry->is_default = true;
    *context = entry->context;
    return true;
}

bool registry_default(struct registry *registry, const char *language, struct context **context,
                      struct error *err)
{
    bool is_there = registry_prepare_default(registry, language, context, err);
    registry_name_prepared(registry);
    return is_there;
}

static struct entry *find_entry(const struct registry *registry, const char *id)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link)
        if (strcmp(context_id(entry->context), id) == 0 && !context_is_closed(entry->context))
            break;
    return entry;
}

bool registry_find(struct registry *registry, const char *id, struct context **context,
                   struct error *err)
{
    AUTO(freep) char *folded = text_normalize(id);
    if (strcmp(folded, "default") == 0)
        return registry_default(registry, NULL, context, err);

    registry_name_prepared(registry);
    struct entry *entry = find_entry(registry, folded);
    if (entry == NULL)
        return error_set(err, ERROR_NOT_FOUND, "Context %.1000s not found", id);
    *context = entry->context;
    return true;
}

void registry_each(const struct registry *registry,
                   void (*visit)(void *arg, const struct context *context), void *arg)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link)
        if (!context_is_closed(entry->context))
            visit(arg, entry->context);
}

void registry_delete(struct registry *registry, struct context *context, void (*gone)(void *arg),
                     void *arg)
{
    struct entry *entry = find_entry(registry, context_id(context));
    entry->gone = gone;
    entry->gone_arg = arg;
    context_close(context, "ContextDeleted", "The context was deleted.");
}

void registry_close(struct registry *registry)
{
    registry->closed = true;
    struct entry *entry;
    TAILQ_FOREACH(entry, &registry->entries, link) {
        if (!context_is_closed(entry->context))
            journal_context(entry->context, "context_deleted", "", "shutdown");
        context_close(entry->context, "ServerStopping", stopping);
    }
}

bool registry_is_empty(const struct registry *registry)
{
    return TAILQ_EMPTY(&registry->entries);
}
