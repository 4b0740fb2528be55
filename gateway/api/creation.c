#include "gateway/api/creation.h"

#include "common/http/reply.h"
#include "gateway/api/control.h"
#include "support/log.h"
#include "support/memory.h"

/* One sandbox that has been requested from the pool, and the clients that wait for it. */
struct creation {
    const struct control *control;
    struct sandbox_spec spec;
    LIST_HEAD(, client) clients; /* never empty */
    LIST_ENTRY(creation) link;
};

struct client {
    struct creation *creation;
    struct http_request *request;
    LIST_ENTRY(client) link;
};

static void creation_free(struct creation *creation)
{
    LIST_REMOVE(creation, link);
    sandbox_spec_free(&creation->spec);
    free(creation);
}

/* Replies. */

static void log_creation(const char *event, const char *id, const struct sandbox_spec *spec)
{
    const struct log_field fields[] = {
        {.name = "sandbox", .text = id},
        {.name = "template", .text = spec->template_name},
        {0},
    };
    log_event(event, fields);
}

void creation_note_success(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->record.spec;
    log_creation("sandbox_created", sandbox->record.id, spec);
    sandbox_record_log(&sandbox->record, "info", "Created from the template %s",
                       spec->template_name);
    if (sandbox->kind.template->id != NULL || spec->origin.layer_id != NULL)
        records_count_spawn(sandbox->settings->planner->store, spec->template_id);
}

void creation_note_failure(const struct error *cause, struct error *err)
{
    *err = *cause;

    /* Here the host has refused the gateway something. A 403 would blame the client. */
    if (err->kind == ERROR_FORBIDDEN)
        err->kind = ERROR_SYSTEM;
    error_prefix(err, "cannot create a sandbox");
    log_line("%s", err->text);
}

static bool has_every_client_left(const struct creation *creation)
{
    const struct client *client;
    LIST_FOREACH(client, &creation->clients, link)
        if (!http_client_has_left(client->request))
            return false;
    return true;
}

static void on_sandbox_acquired(void *arg, struct sandbox *sandbox, const struct error *cause)
{
    struct creation *creation = arg;
    struct error err;
    if (sandbox == NULL) {
        creation_note_failure(cause, &err);
    } else {
        creation_note_success(sandbox);
        if (has_every_client_left(creation))
            sandbox_kill(sandbox, "abandoned");
    }

    struct client *next;
    for (struct client *client = LIST_FIRST(&creation->clients); client != NULL; client = next) {
        next = LIST_NEXT(client, link);
        if (sandbox == NULL)
            control_reply_error(client->request, &err);
        else
            control_reply_connection(creation->control, client->request, HTTP_STATUS_CREATED,
                                     &sandbox->record);
        free(client);
    }
    creation_free(creation);
}

/* Waiting clients. */

static void on_client_left(void *arg)
{
    struct client *client = arg;
    struct creation *creation = client->creation;
    http_reply_client_left(client->request);
    LIST_REMOVE(client, link);
    free(client);
    if (!LIST_EMPTY(&creation->clients))
        return;
    log_creation("create_abandoned", "", &creation->spec);
    sandbox_pool_cancel(creation->control->pool, creation);
    creation_free(creation);
}

static void add_client(struct creation *creation, struct http_request *request)
{
    struct client *client = NEW(struct client);
    *client = (struct client){.creation = creation, .request = request};
    LIST_INSERT_HEAD(&creation->clients, client, link);
    http_on_client_left(request, on_client_left, client);
}

/* Repeated requests. */

static bool have_same_key(const struct sandbox_spec *a, const struct sandbox_spec *b)
{
    return a->idempotency_key != NULL && b->idempotency_key != NULL &&
           strcmp(a->idempotency_key, b->idempotency_key) == 0;
}

/* Fails if `repeat` asks for another sandbox than `first` did, such as one without a network. */
static bool check_repeat(const struct sandbox_spec *first, const struct sandbox_spec *repeat,
                         struct error *err)
{
    if (!sandbox_spec_equals(first, repeat))
        return error_set(err, ERROR_CONFLICT,
                         "the Idempotency-Key %s belongs to a create with other settings",
                         repeat->idempotency_key);
    return true;
}

static struct creation *find_creation_by_key(const struct creations *creations,
                                             const struct sandbox_spec *spec)
{
    struct creation *creation;
    LIST_FOREACH(creation, creations, link)
        if (have_same_key(&creation->spec, spec))
            return creation;
    return NULL;
}

static const struct sandbox_record *find_sandbox_by_key(struct lifecycle *lifecycle,
                                                        const struct sandbox_spec *spec)
{
    if (spec->idempotency_key == NULL)
        return NULL;
    const struct sandbox_record *record = lifecycle_next(lifecycle, NULL);
    while (record != NULL && !have_same_key(&record->spec, spec))
        record = lifecycle_next(lifecycle, record);
    return record;
}

bool creation_request(struct control *control, const struct sandbox_spec *spec,
                      struct http_request *request, struct error *err)
{
    struct creations *creations = &control->creations;
    if (http_client_has_left(request)) {
        log_creation("create_abandoned", "", spec);
        http_reply_client_left(request);
        return true;
    }
    const struct sandbox_record *record = find_sandbox_by_key(control->lifecycle, spec);
    if (record != NULL) {
        if (!check_repeat(&record->spec, spec, err))
            return false;
        control_reply_connection(control, request, HTTP_STATUS_CREATED, record);
        return true;
    }
    struct creation *creation = find_creation_by_key(creations, spec);
    if (creation != NULL) {
        if (!check_repeat(&creation->spec, spec, err))
            return false;
        add_client(creation, request);
        return true;
    }

    creation = NEW(struct creation);
    *creation = (struct creation){.control = control, .spec = sandbox_spec_copy(spec)};
    LIST_INSERT_HEAD(creations, creation, link);
    add_client(creation, request);
    sandbox_pool_acquire(control->pool, sandbox_spec_copy(spec), on_sandbox_acquired, creation);
    return true;
}
