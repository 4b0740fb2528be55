#include "server/e2b/intake.h"

#include "common/http/reply.h"
#include "protocol/scan.h"
#include "server/contexts/large_document.h"
#include "server/e2b/bodies.h"
#include "support/memory.h"

#include <stdio.h>

enum {
    MAX_NAME_SIZE = 4096 /* of a context's id or language, as JSON */
};

/* A request that is large, or that arrived while a large one was being parsed. */
struct deferred {
    struct arrival arrival;
    struct work work;
    struct intake intake;
    const struct intake_route *route;

    /* From a large body, before it is parsed. */
    struct buffer context_id;
    struct buffer language;
    bool is_well_formed;

    bool has_failed;
    struct error failure;
};

bool intake_find_context(struct registry *registry, const char *id, const char *language,
                         struct context **context, struct error *err)
{
    if (id == NULL)
        return registry_get_default(registry, language, context, err);
    if (language != NULL)
        return error_set(err, ERROR_INVALID, "Give context_id or language, but not both");
    return registry_find(registry, id, context, err);
}

static bool has_large_body(const struct http_request *request, const struct intake_route *route)
{
    return route->read != NULL && request->body.size >= LARGE_MESSAGE_SIZE;
}

static bool read_body(struct intake *intake, const struct intake_route *route, struct error *err)
{
    if (route->read == NULL)
        return true;
    if (!body_parse(intake->request->body, &intake->body, err))
        return false;
    intake->cell.is_large = has_large_body(intake->request, route);
    return route->read(intake, err);
}

static void intake_free(struct intake *intake)
{
    if (intake->cell.is_large)
        large_document_release(registry_settings(intake->registry)->supervisor->workers,
                               intake->body);
    else
        json_decref(intake->body);
    json_decref(intake->tools);
    buffer_free(&intake->content);
}

/* Deferred requests. */

static void proceed(struct arrival *arrival)
{
    AUTO(freep) struct deferred *deferred = CONTAINER_OF(arrival, struct deferred, arrival);
    struct intake *intake = &deferred->intake;
    if (deferred->has_failed || !deferred->route->handle(intake, &deferred->failure))
        http_reply_error(intake->request, &deferred->failure);
    intake_free(intake);
    buffer_free(&deferred->context_id);
    buffer_free(&deferred->language);
}

/* Records the request's context. If there is no such context, the handler will report that. */
static void note_context(struct deferred *deferred, const char *id, const char *language)
{
    struct context *context;
    struct error ignored;
    if (intake_find_context(deferred->intake.registry, id, language, &context, &ignored))
        snprintf(deferred->arrival.context_id, UUID_SIZE, "%s", context_id(context));
}

static void advance(struct deferred *deferred, enum arrival_state state)
{
    arrivals_advance(registry_arrivals(deferred->intake.registry), &deferred->arrival, state);
}

static void submit(struct deferred *deferred, struct work work)
{
    deferred->work = work;
    worker_pool_submit(registry_settings(deferred->intake.registry)->supervisor->workers,
                       &deferred->work);
}

static bool parse(struct work *work, struct error *err)
{
    struct deferred *deferred = CONTAINER_OF(work, struct deferred, work);
    deferred->has_failed = !read_body(&deferred->intake, deferred->route, &deferred->failure);
    return true;
}

static void on_parsed(struct work *work, const struct error *err)
{
    advance(CONTAINER_OF(work, struct deferred, work), ARRIVAL_PARSED);
}

static void start_parsing(struct deferred *deferred)
{
    submit(deferred, (struct work){.run = parse, .done = on_parsed});
    advance(deferred, ARRIVAL_ROUTED);
}

/* Replaces *name, since of two members with the same key the parser keeps the last. */
static void decode_name(struct span value, struct buffer *name)
{
    buffer_clear(name);
    if (value.size <= MAX_NAME_SIZE)
        scan_decode(value, name);
}

/*
 * Finds the context's id and language with the scanner, which is many times faster than the parser.
 * Requests for other contexts then need not wait for the parser.
 */
static bool scan_names(struct work *work, struct error *err)
{
    struct deferred *deferred = CONTAINER_OF(work, struct deferred, work);
    struct span body = span_without_bom(deferred->intake.request->body);
    deferred->is_well_formed = scan_check(&body);
    if (!deferred->is_well_formed)
        return true;

    struct span key;
    struct span value;
    for (struct scan_cursor cursor = scan_members(body); scan_next_member(&cursor, &key, &value);) {
        if (scan_is(key, "context_id"))
            decode_name(value, &deferred->context_id);
        else if (scan_is(key, "language"))
            decode_name(value, &deferred->language);
    }
    return true;
}

static const char *text_or_null(struct buffer *text)
{
    return text->size > 0 ? buffer_text(text) : NULL;
}

static void on_names_scanned(struct work *work, const struct error *err)
{
    struct deferred *deferred = CONTAINER_OF(work, struct deferred, work);
    if (deferred->is_well_formed)
        note_context(deferred, text_or_null(&deferred->context_id),
                     text_or_null(&deferred->language));
    start_parsing(deferred);
}

static void defer(struct intake intake, const struct intake_route *route)
{
    struct deferred *deferred = NEW(struct deferred);
    *deferred = (struct deferred){.arrival.proceed = proceed, .intake = intake, .route = route};
    arrivals_add(registry_arrivals(intake.registry), &deferred->arrival);
    if (intake.request->id != NULL)
        note_context(deferred, intake.request->id, NULL);

    if (!has_large_body(intake.request, route)) {
        deferred->has_failed = !read_body(&deferred->intake, route, &deferred->failure);
        if (route->has_context_in_body && !deferred->has_failed)
            note_context(deferred, deferred->intake.context_id, deferred->intake.language);
        advance(deferred, ARRIVAL_PARSED);
    } else if (route->has_context_in_body) {
        submit(deferred, (struct work){.run = scan_names, .done = on_names_scanned});
    } else {
        start_parsing(deferred);
    }
}

bool intake_start(struct registry *registry, struct http_request *request,
                  const struct intake_route *route, struct error *err)
{
    /* An unknown context is reported ahead of a malformed body, and saves parsing that body. */
    struct context *context;
    if (request->id != NULL && !registry_find(registry, request->id, &context, err))
        return false;

    AUTO(intake_free) struct intake intake = {.registry = registry, .request = request};
    if (has_large_body(request, route) || !TAILQ_EMPTY(registry_arrivals(registry))) {
        defer(intake, route);
        return true;
    }
    if (!read_body(&intake, route, err))
        return false;
    return route->handle(&intake, err);
}
