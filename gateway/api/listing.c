#include "gateway/api/listing.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "gateway/api/views.h"
#include "protocol/e2b/names.h"
#include "protocol/emit.h"
#include "support/memory.h"
#include "support/url.h"

#include <ctype.h>
#include <limits.h>
#include <sys/param.h>

enum {
    MAX_PAGE_SIZE = 100
};

struct query {
    bool includes_running;
    bool includes_paused;
    char *template_name; /* NULL matches every template */
    int64_t started_after_unix_ms;
    struct list metadata; /* keys and values alternate */
    bool is_ascending;
    long page_size;
    long last_serial; /* of the last sandbox on the previous page; 0 for the first page */
};

static void query_free(struct query *query)
{
    free(query->template_name);
    list_free(&query->metadata);
}

/* Parsing a time. */

/* Reads the digits after a decimal point as milliseconds, rounded up. Returns where they end. */
static const char *parse_fraction(const char *digits, int64_t *ms)
{
    bool must_round_up = false;
    *ms = 0;
    for (int64_t place_ms = 100; isdigit((unsigned char)*digits); digits++) {
        *ms += (*digits - '0') * place_ms;
        if (place_ms == 0 && *digits != '0')
            must_round_up = true;
        place_ms /= 10;
    }
    if (must_round_up)
        (*ms)++;
    return digits;
}

/* Parses "", "Z" or an offset such as "+02:00", into milliseconds east of UTC. */
static bool parse_zone(const char *text, int64_t *offset_ms)
{
    *offset_ms = 0;
    if (text[0] == '\0' || strcasecmp(text, "Z") == 0)
        return true;

    /* A plus sign that the client did not percent-encode has been decoded as a space. */
    if (strchr("+- ", text[0]) == NULL)
        return false;
    struct tm zone = {0};
    const char *end = strptime(text + 1, "%H:%M", &zone);
    if (end == NULL || *end != '\0')
        return false;
    int64_t magnitude_ms = (zone.tm_hour * 60LL + zone.tm_min) * 60000;
    *offset_ms = text[0] == '-' ? -magnitude_ms : magnitude_ms;
    return true;
}

bool listing_parse_time(const char *text, int64_t *unix_ms)
{
    struct tm fields = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &fields);
    if (rest == NULL || *rest == '\0' || strchr("Tt ", *rest) == NULL)
        return false;
    rest = strptime(rest + 1, "%H:%M:%S", &fields);
    if (rest == NULL)
        return false;
    int64_t fraction_ms = 0;
    if (*rest == '.')
        rest = parse_fraction(rest + 1, &fraction_ms);
    int64_t offset_ms;
    if (!parse_zone(rest, &offset_ms))
        return false;
    *unix_ms = timegm(&fields) * 1000 + fraction_ms - offset_ms;
    return true;
}

/* Parsing the query. */

/*
 * Parses the metadata filter, KEY=VALUE&KEY=VALUE. The SDKs percent-encode it three times: each key
 * and value, then the joined pairs, and then the query parameter, which http_parameter has decoded.
 */
static bool parse_metadata(const char *text, struct list *pairs, struct error *err)
{
    AUTO(buffer_free) struct buffer decoded = {0};
    url_decode(span_of(text), &decoded);
    char *rest = buffer_text(&decoded);
    while (rest != NULL) {
        char *value = strsep(&rest, "&");
        const char *key = strsep(&value, "=");
        if (value == NULL)
            return error_set(err, ERROR_INVALID,
                             "metadata must be KEY=VALUE pairs, with & between");
        list_add(pairs, url_decode_query_text(key));
        list_add(pairs, url_decode_query_text(value));
    }
    return true;
}

/* Parses a list of states with commas between, and overwrites the commas. NULL means all states. */
static bool parse_states(char *text, struct query *query, struct error *err)
{
    query->includes_running = query->includes_paused = text == NULL;
    char *rest = text;
    while (rest != NULL) {
        const char *given = strsep(&rest, ",");
        AUTO(freep) char *state = text_normalize(given);
        if (strcmp(state, "running") == 0)
            query->includes_running = true;
        else if (strcmp(state, "paused") == 0)
            query->includes_paused = true;
        else
            return error_set(err, ERROR_INVALID, "a state is running or paused, not %s", given);
    }
    return true;
}

static bool parse_query(struct http_request *request, struct query *query, struct error *err)
{
    AUTO(freep) char *states = NULL;
    AUTO(freep) char *started_after = NULL;
    AUTO(freep) char *metadata = NULL;
    AUTO(freep) char *order = NULL;
    if (!http_parameter(request, "state", &states, err))
        return false;
    if (!http_parameter(request, "template", &query->template_name, err))
        return false;
    if (!http_parameter(request, "startedAfter", &started_after, err))
        return false;
    if (!http_parameter(request, "metadata", &metadata, err))
        return false;
    if (!http_parameter(request, "order", &order, err))
        return false;
    if (!http_number_parameter(request, "limit", 1, MAX_PAGE_SIZE, &query->page_size, err))
        return false;
    if (!http_number_parameter(request, "nextToken", 1, LONG_MAX, &query->last_serial, err))
        return false;

    query->is_ascending = order != NULL && strcasecmp(order, "asc") == 0;
    if (order != NULL && !query->is_ascending && strcasecmp(order, "desc") != 0)
        return error_set(err, ERROR_INVALID, "order must be asc or desc");
    if (started_after != NULL && !listing_parse_time(started_after, &query->started_after_unix_ms))
        return error_set(err, ERROR_INVALID, "startedAfter must be like 2026-01-02T03:04:05Z");
    if (!parse_states(states, query, err))
        return false;
    if (metadata != NULL)
        return parse_metadata(metadata, &query->metadata, err);
    return true;
}

/* Making a page. */

static bool is_of_template(const struct sandbox_spec *spec, const char *name)
{
    return strcasecmp(name, spec->template_id) == 0 || strcasecmp(name, spec->alias) == 0 ||
           strcasecmp(name, spec->template_name) == 0;
}

static bool matches_filters(const struct query *query, const struct sandbox_record *record)
{
    bool is_included =
        record->status == SANDBOX_PAUSED ? query->includes_paused : query->includes_running;
    if (!is_included || record->start_unix_ms < query->started_after_unix_ms)
        return false;
    if (query->template_name != NULL && !is_of_template(&record->spec, query->template_name))
        return false;
    for (size_t i = 0; i < query->metadata.count; i += 2) {
        const char *key = query->metadata.items[i];
        const char *value = json_string_value(json_object_get(record->spec.metadata, key));
        if (value == NULL || strcmp(value, query->metadata.items[i + 1]) != 0)
            return false;
    }
    return true;
}

struct match {
    int64_t position; /* grows in the order that the query asks for */
    const struct sandbox_record *record;
};

static int64_t position_of(const struct query *query, int64_t serial)
{
    return query->is_ascending ? serial : -serial;
}

static int compare_matches(const void *a, const void *b)
{
    int64_t first = ((const struct match *)a)->position;
    int64_t second = ((const struct match *)b)->position;
    return (first > second) - (first < second);
}

/* Appends a struct match for each sandbox after the previous page. Returns how many of all run. */
static long find_matches(struct lifecycle *lifecycle, const struct query *query,
                         struct buffer *matches)
{
    long running_count = 0;
    for (const struct sandbox_record *record = NULL;
         (record = lifecycle_next(lifecycle, record)) != NULL;) {
        if (!matches_filters(query, record))
            continue;
        running_count += record->status != SANDBOX_PAUSED;
        const struct match match = {position_of(query, record->serial), record};
        if (query->last_serial == 0 || match.position > position_of(query, query->last_serial))
            buffer_add(matches, &match, sizeof match);
    }
    return running_count;
}

bool listing_reply(struct lifecycle *lifecycle, const char *domain, struct http_request *request,
                   bool is_paged, struct error *err)
{
    AUTO(query_free) struct query query = {.page_size = is_paged ? MAX_PAGE_SIZE : LONG_MAX};
    if (!parse_query(request, &query, err))
        return false;
    AUTO(buffer_free) struct buffer found = {0};
    long running_count = find_matches(lifecycle, &query, &found);
    struct match *matches = (void *)buffer_text(&found);
    size_t count = found.size / sizeof *matches;
    qsort(matches, count, sizeof *matches, compare_matches);

    struct buffer json = {0};
    emit_begin_array(&json);
    size_t page_size = MIN(count, (size_t)query.page_size);
    for (size_t i = 0; i < page_size; i++) {
        emit_item(&json);
        view_sandbox_info(&json, matches[i].record, domain);
    }
    emit_end_array(&json);
    if (count > page_size)
        http_set_header(request, E2B_NEXT_TOKEN_HEADER, "%lld",
                        (long long)matches[page_size - 1].record->serial);
    if (query.includes_running)
        http_set_header(request, "X-Total-Running", "%ld", running_count);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}
