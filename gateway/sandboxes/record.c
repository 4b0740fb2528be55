#include "gateway/sandboxes/record.h"

#include "protocol/emit.h"
#include "support/memory.h"
#include "support/system.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_LOG_LINES = 100,
    MAX_MESSAGE_SIZE = 1000,
};

struct sandbox_record sandbox_record_copy(const struct sandbox_record *record)
{
    struct sandbox_record copy = *record;
    copy.spec = sandbox_spec_copy(&record->spec);
    copy.spec.template = NULL;
    sandbox_origin_free(&copy.spec.origin);
    copy.log = json_copy(record->log);
    copy.drop_cause = record->drop_cause != NULL ? text_copy(record->drop_cause) : NULL;
    json_incref(copy.unsaved);
    return copy;
}

void sandbox_record_inherit(struct sandbox_record *record, const struct sandbox_record *paused)
{
    memcpy(record->access_token, paused->access_token, sizeof record->access_token);
    memcpy(record->traffic_token, paused->traffic_token, sizeof record->traffic_token);
    json_decref(record->log);
    record->log = json_copy(paused->log);
    record->pause_mode = paused->pause_mode;
    text_replace(&record->drop_cause, paused->drop_cause);
    json_decref(record->unsaved);
    record->unsaved = json_incref(paused->unsaved);
    record->was_unresponsive = paused->was_unresponsive;
}

void sandbox_record_free(struct sandbox_record *record)
{
    sandbox_spec_free(&record->spec);
    json_decref(record->log);
    free(record->drop_cause);
    json_decref(record->unsaved);
    *record = (struct sandbox_record){0};
}

/* jansson would refuse text that is not UTF-8, and the emitter repairs it. */
static json_t *make_string(const char *text)
{
    AUTO(buffer_free) struct buffer json = {0};
    emit_string(&json, span_of(text));
    return json_loads(buffer_text(&json), JSON_DECODE_ANY, NULL);
}

void sandbox_record_log(struct sandbox_record *record, const char *level, const char *format, ...)
{
    char message[MAX_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    if (record->log == NULL)
        record->log = memory_check(json_array());
    if (json_array_size(record->log) == MAX_LOG_LINES)
        json_array_remove(record->log, 0);
    json_array_append_new(
        record->log, json_pack("[Iso]", (json_int_t)system_unix_ms(), level, make_string(message)));
}

int64_t sandbox_record_deletion_unix_ms(const struct sandbox_record *record)
{
    long retention_s = record->spec.pause.retention_s;
    if (record->status != SANDBOX_PAUSED || retention_s == 0)
        return 0;
    return record->retention_start_unix_ms + retention_s * 1000;
}

/* The stored JSON. Each table lists members by their place in a struct sandbox_record. */

enum member_type {
    MEMBER_BOOL,
    MEMBER_INT,
    MEMBER_LONG,
    MEMBER_TEXT, /* may be NULL */
    MEMBER_KEY,  /* an array of RANDOM_KEY_SIZE */
    MEMBER_JSON, /* may be NULL */
};

struct member {
    const char *name;
    enum member_type type;
    size_t offset;
};

#define FIELD(name) offsetof(struct sandbox_record, name)

static const struct member own_members[] = {
    {"access_token", MEMBER_KEY, FIELD(access_token)},
    {"traffic_token", MEMBER_KEY, FIELD(traffic_token)},
    {"serial", MEMBER_LONG, FIELD(serial)},
    {"start_unix_ms", MEMBER_LONG, FIELD(start_unix_ms)},
    {"end_unix_ms", MEMBER_LONG, FIELD(end_unix_ms)},
    {"cpu_count", MEMBER_INT, FIELD(cpu_count)},
    {"memory_mb", MEMBER_INT, FIELD(memory_mb)},
    {"disk_mb", MEMBER_INT, FIELD(disk_mb)},
    {"log", MEMBER_JSON, FIELD(log)},
    {"retention_start_unix_ms", MEMBER_LONG, FIELD(retention_start_unix_ms)},
    {"drop_cause", MEMBER_TEXT, FIELD(drop_cause)},
    {"unsaved", MEMBER_JSON, FIELD(unsaved)},
    {"was_unresponsive", MEMBER_BOOL, FIELD(was_unresponsive)},
    {0},
};

static const struct member spec_members[] = {
    {"template_name", MEMBER_TEXT, FIELD(spec.template_name)},
    {"template_id", MEMBER_TEXT, FIELD(spec.template_id)},
    {"alias", MEMBER_TEXT, FIELD(spec.alias)},
    {"volume_mounts", MEMBER_JSON, FIELD(spec.volume_mounts)},
    {"metadata", MEMBER_JSON, FIELD(spec.metadata)},
    {"variables", MEMBER_JSON, FIELD(spec.variables)},
    {"idempotency_key", MEMBER_TEXT, FIELD(spec.idempotency_key)},
    {"timeout_s", MEMBER_LONG, FIELD(spec.timeout_s)},
    {"memory_mb", MEMBER_INT, FIELD(spec.memory_mb)},
    {"cpu_count", MEMBER_INT, FIELD(spec.cpu_count)},
    {"is_offline", MEMBER_BOOL, FIELD(spec.is_offline)},
    {"network", MEMBER_JSON, FIELD(spec.network)},
    {"ports_need_token", MEMBER_BOOL, FIELD(spec.ports.needs_token)},
    {"ports_hide_loopback", MEMBER_BOOL, FIELD(spec.ports.hides_loopback)},
    {"host_mask", MEMBER_TEXT, FIELD(spec.ports.host_mask)},
    {"pauses_at_expiry", MEMBER_BOOL, FIELD(spec.pause.at_expiry)},
    {"expiry_is_files_only", MEMBER_BOOL, FIELD(spec.pause.at_expiry_is_files_only)},
    {"resumes_on_traffic", MEMBER_BOOL, FIELD(spec.pause.resumes_on_traffic)},
    {"retention_s", MEMBER_LONG, FIELD(spec.pause.retention_s)},
    {0},
};

/* Returns a new value, or NULL to leave the member out. */
static json_t *value_of(enum member_type type, const void *field)
{
    switch (type) {
    case MEMBER_BOOL:
        return json_boolean(*(const bool *)field);
    case MEMBER_INT:
        return json_integer(*(const int *)field);
    case MEMBER_LONG:
        return json_integer(*(const long *)field);
    case MEMBER_TEXT:
        return *(char *const *)field != NULL ? make_string(*(char *const *)field) : NULL;
    case MEMBER_KEY:
        return json_string(field);
    default:
        return json_incref(*(json_t *const *)field);
    }
}

static json_t *make_object(const struct member *members, const struct sandbox_record *record)
{
    json_t *object = memory_check(json_object());
    for (const struct member *member = members; member->name != NULL; member++) {
        json_t *value = value_of(member->type, (const char *)record + member->offset);
        if (value != NULL)
            json_object_set_new(object, member->name, value);
    }
    return object;
}

char *sandbox_record_format(const struct sandbox_record *record)
{
    json_auto_t *object = make_object(own_members, record);
    json_object_set_new(object, "id", json_string(record->id));
    json_object_set_new(object, "is_files_only",
                        json_boolean(record->pause_mode == PAUSE_FILES_ONLY));
    json_object_set_new(object, "spec", make_object(spec_members, record));
    return memory_check(json_dumps(object, JSON_COMPACT));
}

/* `value` may be NULL. */
static void set_field(enum member_type type, void *field, json_t *value)
{
    switch (type) {
    case MEMBER_BOOL:
        *(bool *)field = json_is_true(value);
        break;
    case MEMBER_INT:
        *(int *)field = (int)json_integer_value(value);
        break;
    case MEMBER_LONG:
        *(long *)field = json_integer_value(value);
        break;
    case MEMBER_TEXT:
        text_replace(field, json_string_value(value));
        break;
    case MEMBER_KEY:
        snprintf(field, RANDOM_KEY_SIZE, "%s",
                 json_is_string(value) ? json_string_value(value) : "");
        break;
    default:
        *(json_t **)field = json_incref(value);
    }
}

static void read_object(const struct member *members, const json_t *object,
                        struct sandbox_record *record)
{
    for (const struct member *member = members; member->name != NULL; member++)
        set_field(member->type, (char *)record + member->offset,
                  json_object_get(object, member->name));
}

bool sandbox_record_parse(const char *text, struct sandbox_record *record, struct error *err)
{
    json_auto_t *object = json_loads(text, JSON_ALLOW_NUL, NULL);
    read_object(own_members, object, record);
    read_object(spec_members, json_object_get(object, "spec"), record);
    const char *id = json_string_value(json_object_get(object, "id"));
    const struct sandbox_spec *spec = &record->spec;
    if (id == NULL || record->access_token[0] == '\0' || record->traffic_token[0] == '\0' ||
        spec->template_name == NULL || spec->template_id == NULL || spec->alias == NULL)
        return error_set(err, ERROR_MALFORMED, "its record is damaged");
    snprintf(record->id, sizeof record->id, "%s", id);
    record->status = SANDBOX_PAUSED;
    record->pause_mode =
        json_is_true(json_object_get(object, "is_files_only")) ? PAUSE_FILES_ONLY : PAUSE_FULL;
    return true;
}
