#include "server/interpreter/registry.h"

#include "support/memory.h"
#include "support/system.h"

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
    struct registry_settings settings;
    TAILQ_HEAD(entries, entry) entries;
    bool closed;
};

struct registry *registry_new(struct registry_settings settings)
{
    struct registry *registry = NEW(struct registry);
    registry->settings = settings;
    TAILQ_INIT(&registry->entries);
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
    free(registry);
}

static struct entry *add_entry(struct registry *registry, const char *name, const char *cwd,
                               struct error *err)
{
    if (registry->closed) {
        error_set(err, ERROR_UNAVAILABLE, "%s", stopping);
        return NULL;
    }
    AUTO(language_free) struct language language = {0};
    if (!language_find(name, registry->settings.installation, &language, err))
        return NULL;

    struct entry *entry = NEW(struct entry);
    entry->registry = registry;
    entry->context =
        context_new(registry->settings.supervisor, &language, cwd, remove_entry, entry);
    TAILQ_INSERT_TAIL(&registry->entries, entry, link);
    return entry;
}

bool registry_create(struct registry *registry, const char *language, const char *cwd,
                     struct context **context, struct error *err)
{
    const char *base = registry->settings.cwd;
    AUTO(freep) char *directory = cwd != NULL ? system_absolute_path(cwd, base) : text_copy(base);
    if (!system_can_enter(directory))
        return error_set(err, ERROR_INVALID, "Cannot use cwd \"%.1000s\": %s", directory,
                         strerror(errno));

    AUTO(freep) char *name = language_canonical_name(language);
    struct entry *entry = add_entry(registry, name, directory, err);
    if (entry == NULL)
        return false;
    *context = entry->context;
    return true;
}

bool registry_create_like(struct registry *registry, const struct context *original,
                          struct context **context, struct error *err)
{
    struct entry *entry =
        add_entry(registry, context_language(original)->name, context_cwd(original), err);
    if (entry != NULL)
        *context = entry->context;
    return entry != NULL;
}

struct installation registry_installation(const struct registry *registry)
{
    return registry->settings.installation;
}

const struct supervisor *registry_supervisor(const struct registry *registry)
{
    return registry->settings.supervisor;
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
        context_restart(entry->context);
}

bool registry_default(struct registry *registry, const char *language, struct context **context,
                      struct error *err)
{
    AUTO(freep) char *name = language_canonical_name(language);
    struct entry *entry = find_default(registry, name);
    if (entry == NULL && (entry = add_entry(registry, name, registry->settings.cwd, err)) == NULL)
        return false;

    entry->is_default = true;
    *context = entry->context;
    return true;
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
    AUTO(freep) char *folded = text_fold(id);
    if (strcmp(folded, "default") == 0)
        return registry_default(registry, NULL, context, err);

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
    TAILQ_FOREACH(entry, &registry->entries, link)
        context_close(entry->context, "ServerStopping", stopping);
}

bool registry_is_empty(const struct registry *registry)
{
    return TAILQ_EMPTY(&registry->entries);
}
