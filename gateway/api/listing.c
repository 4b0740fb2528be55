#include "gateway/api/listing.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "gateway/api/views.h"
#include "support/memory.h"

#include <ctype.h>
#include <limits.h>

enum {
    MAX_PAGE = 100
};

struct query {
    bool wants_running;
    char *template_name;
    int64_t after_unix_ms;
    struct list metadata; /* keys and values alternate */
    bool is_ascending;
    long limit;
    long last_serial; /* of the page before; 0 for the first */
};

static void query_free(struct query *query)
{
    free(query->template_name);
    list_free(&query->metadata);
}

bool listing_parse_time(const char *text, int64_t *unix_ms)
{
    struct tm parts = {0};
    const char *at = strptime(text, "%Y-%m-%d", &parts);
    if (at == NULL || *at == '\0' || strchr("Tt ", *at) == NULL ||
        (at = strptime(at + 1, "%H:%M:%S", &parts)) == NULL)
        return false;
    *unix_ms = timegm(&parts) * 1000;
    bool has_more = false;
    if (*at == '.')
        for (int64_t worth = 100; isdigit((unsigned char)*++at); worth /= 10) {
            *unix_ms += (*at - '0') * worth;
            has_more |= worth == 0 && *at != '0';
        }
    *unix_ms += has_more;
    if (*at == '\0' || strcasecmp(at, "Z") == 0)
        return true;

    /* A plus that was not encoded has become a space. */
    struct tm zone = {0};
    const char *end = strchr("+- ", *at) != NULL ? strptime(at + 1, "%H:%M", &zone) : NULL;
    *unix_ms -= (*at == '-' ? -1 : 1) * (zone.tm_hour * 60LL + zone.tm_min) * 60000;
    return end != NULL && *end == '\0';
}

/* The SDKs encode it three times, and http_parameter has undone one. */
static bool parse_metadata(const char *text, struct list *pairs, struct error *err)
{
    AUTO(freep) char *decoded = memory_check(evhttp_uridecode(text, 0, NULL));
    for (char *rest = decoded, *pair; (pair = strsep(&rest, "&")) != NULL;) {
        const char *key = strsep(&pair, "=");
        if (pair == NULL)
            return error_set(err, ERROR_INVALID,
                             "metadata must be KEY=VALUE pairs, with & between");
        list_add(pairs, memory_check(evhttp_uridecode(key, 1, NULL)));
        list_add(pairs, memory_check(evhttp_uridecode(pair, 1, NULL)));
    }
    return true;
}

static bool parse_states(char *text, bool *wants_running, struct error *err)
{
    *wants_running = text == NULL;
    for (char *rest = text, *given; (given = strsep(&rest, ",")) != NULL;) {
        AUTO(freep) char *state = text_normalize(given);
        if (strcmp(state, "running") != 0 && strcmp(state, "paused") != 0)
            return error_set(err, ERROR_INVALID, "a state is running or paused, not %s", given);
        *wants_running |= strcmp(state, "running") == 0;
    }
    return true;
}

static bool read_query(struct evhttp_request *request, struct query *query, struct error *err)
{
    AUTO(freep) char *states = NULL;
    AUTO(freep) char *after = NULL;
    AUTO(freep) char *metadata = NULL;
    AUTO(freep) char *order = NULL;
    query->limit = MAX_PAGE;
    if (!http_parameter(request, "state", &states, err) ||
        !http_parameter(request, "template", &query->template_name, err) ||
        !http_parameter(request, "startedAfter", &after, err) ||
        !http_parameter(request, "metadata", &metadata, err) ||
        !http_parameter(request, "order", &order, err) ||
        !http_number_parameter(request, "limit", 1, MAX_PAGE, &query->limit, err) ||
        !http_number_parameter(request, "nextToken", 1, LONG_MAX, &query->last_serial, err))
        return false;
    query->is_ascending = order != NULL && strcasecmp(order, "asc") == 0;
    if (order != NULL && !query->is_ascending && strcasecmp(order, "desc") != 0)
        return error_set(err, ERROR_INVALID, "order must be asc or desc");
    if (after != NULL && !listing_parse_time(after, &query->after_unix_ms))
        return error_set(err, ERROR_INVALID, "startedAfter must be like 2026-01-02T03:04:05Z");
    return parse_states(states, &query->wants_running, err) &&
           (metadata == NULL || parse_metadata(metadata, &query->metadata, err));
}

static bool fits(const struct query *query, const struct sandbox *sandbox)
{
    for (size_t i = 0; i < query->metadata.count; i += 2) {
        const char *value =
            json_string_value(json_object_get(sandbox->order.metadata, query->metadata.items[i]));
        if (value == NULL || strcmp(value, query->metadata.items[i + 1]) != 0)
            return false;
    }
    long serial = (long)sandbox->serial;
    bool is_unseen = query->last_serial == 0 || (query->is_ascending ? serial > query->last_serial
                                                                     : serial < query->last_serial);
    return is_unseen && query->wants_running && sandbox->start_unix_ms >= query->after_unix_ms &&
           (query->template_name == NULL ||
            strcasecmp(query->template_name, sandbox->order.template_name) == 0);
}

bool listing_answer(const struct fleet *fleet, struct evhttp_request *request, struct error *err)
{
    AUTO(query_free) struct query query = {0};
    if (!read_query(request, &query, err))
        return false;

    struct sandbox *(*step)(const struct fleet *, const struct sandbox *) =
        query.is_ascending ? fleet_next : fleet_previous;
    struct buffer json = {0};
    buffer_add_text(&json, "[");
    const struct sandbox *last = NULL;
    for (const struct sandbox *sandbox = NULL; (sandbox = step(fleet, sandbox)) != NULL;) {
        if (!fits(&query, sandbox))
            continue;
        if (last != NULL && query.limit == 0) {
            http_set_header(request, "X-Next-Token", "%lu", last->serial);
            break;
        }
        buffer_add_text(&json, last != NULL ? "," : "");
        record_info(&json, sandbox);
        last = sandbox;
        query.limit--;
    }
    buffer_add_text(&json, "]");
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}
