/* All contexts, oldest first, and each language's default among them. Owns them. */
#pragma once

#include "server/contexts/context.h"

struct registry;

struct registry *registry_new(struct interpreter_settings settings);
void registry_free(struct registry *registry);

const struct interpreter_settings *registry_settings(const struct registry *registry);

/* Whether there may be one more context. */
MUST_USE bool registry_has_room(const struct registry *registry, struct error *err);

struct context_order {
    const char *language; /* as the client gave it; may be NULL */
    const char *cwd;      /* may be NULL; a relative one is under the default */
    struct limits limits;
    const char *request_id; /* may be empty */
};

MUST_USE bool registry_create(struct registry *registry, struct context_order order,
                              struct context **context, struct error *err);

/* A context with the language, cwd and limits of `original`, and no kernel yet. */
MUST_USE bool registry_create_like(struct registry *registry, const struct context *original,
                                   struct context **context, struct error *err);

/* Gives Python's default context a new kernel, if nobody could tell. */
void registry_refresh_default(struct registry *registry);

/*
 * Makes a language's default context before any client has come. It gets its id only when one does,
 * since the server may meanwhile be copied into many sandboxes from a snapshot.
 */
MUST_USE bool registry_prepare_default(struct registry *registry, const char *language,
                                       struct context **context, struct error *err);

/* Gives those their ids. The calls that find a context do this themselves. */
void registry_name_prepared(struct registry *registry);

/* The language's default context, made now if there is none. */
MUST_USE bool registry_default(struct registry *registry, const char *language,
                               struct context **context, struct error *err);

/* The id "default" stands for Python's default context. */
MUST_USE bool registry_find(struct registry *registry, const char *id, struct context **context,
                            struct error *err);

void registry_each(const struct registry *registry,
                   void (*visit)(void *arg, const struct context *context), void *arg);

/* The context is out of sight at once. `gone` is called when its kernel has been reaped. */
void registry_delete(struct registry *registry, struct context *context, void (*gone)(void *arg),
                     void *arg);

/* Ends every context, and refuses to make more. */
void registry_close(struct registry *registry);

bool registry_is_empty(const struct registry *registry);
