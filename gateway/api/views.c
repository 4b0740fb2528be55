#include "gateway/api/views.h"

#include "gateway/templates/sizes.h"
#include "protocol/emit.h"
#include "support/memory.h"

static const long long bytes_per_mib = 1024LL * 1024;

static void add_time_member(struct buffer *json, const char *name, int64_t unix_ms)
{
    emit_key(json, name);
    emit_time(json,
              (struct timespec){.tv_sec = unix_ms / 1000, .tv_nsec = unix_ms % 1000 * 1000000});
}

static void add_identity_members(struct buffer *json, const struct sandbox_record *record,
                                 const char *domain)
{
    emit_text_member(json, "sandboxID", record->id);
    emit_text_member(json, "templateID", record->spec.template_id);
    emit_text_member(json, "alias", record->spec.alias);
    emit_text_member(json, "clientID", "cellrun");
    emit_text_member(json, "envdVersion", ENVD_VERSION);
    emit_text_member(json, "domain", domain);
}

void view_sandbox_connection(struct buffer *json, const struct sandbox_record *record,
                             const char *domain)
{
    emit_begin_object(json);
    add_identity_members(json, record, domain);
    emit_text_member(json, "envdAccessToken", record->access_token);
    emit_text_member(json, "trafficAccessToken", record->traffic_token);
    emit_end_object(json);
}

/* Info. */

/* `value` may be NULL, and `fallback` is JSON too. */
static void add_json_member(struct buffer *json, const char *name, const json_t *value,
                            const char *fallback)
{
    AUTO(freep) char *text = json_dumps(value, JSON_COMPACT);
    emit_value_member(json, name, span_of(text != NULL ? text : fallback));
}

static void add_policy_members(struct buffer *json, json_t *policy)
{
    const char *name;
    json_t *value;
    json_object_foreach(policy, name, value) {
        json_auto_t *shown = json_copy(value);
        if (strcmp(name, "egressProxy") == 0)
            json_object_del(shown, "password");
        add_json_member(json, name, shown, "null");
    }
}

static void add_network_member(struct buffer *json, const struct sandbox_spec *spec)
{
    const struct port_settings *ports = &spec->ports;
    emit_key(json, "network");
    emit_begin_object(json);
    emit_bool_member(json, "allowPublicTraffic", !ports->needs_token);
    emit_bool_member(json, "exposeLocalhostPorts", !ports->hides_loopback);
    if (ports->host_mask != NULL)
        emit_text_member(json, "maskRequestHost", ports->host_mask);
    add_policy_members(json, spec->network);
    emit_end_object(json);
}

static void add_pause_members(struct buffer *json, const struct sandbox_record *record)
{
    const struct pause_settings *settings = &record->spec.pause;
    emit_key(json, "lifecycle");
    emit_begin_object(json);
    emit_bool_member(json, "autoResume", settings->resumes_on_traffic);
    emit_text_member(json, "onTimeout", settings->at_expiry ? "pause" : "kill");
    emit_end_object(json);

    emit_key(json, "pausedRetentionSeconds");
    if (settings->retention_s != 0)
        emit_integer(json, settings->retention_s);
    else
        emit_null(json);
    if (sandbox_record_deletion_unix_ms(record) != 0)
        add_time_member(json, "expiresAt", sandbox_record_deletion_unix_ms(record));
    else
        emit_value_member(json, "expiresAt", span_of("null"));

    if (record->status == SANDBOX_PAUSED)
        emit_text_member(json, "pauseMode",
                         record->pause_mode == PAUSE_FULL ? "full" : "filesystem");
    if (record->was_unresponsive)
        emit_bool_member(json, "envdUnresponsiveAtPause", true);

    /* These two are our own, and describe the last pause even after a resume. */
    if (record->drop_cause != NULL)
        emit_text_member(json, "processesDropped", record->drop_cause);
    if (record->unsaved != NULL)
        add_json_member(json, "unsavedContexts", record->unsaved, "[]");
}

static void add_volume_mounts(struct buffer *json, const json_t *mounts)
{
    emit_key(json, "volumeMounts");
    emit_begin_array(json);
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        emit_item(json);
        emit_begin_object(json);
        emit_text_member(json, "name", json_string_value(json_object_get(mount, "name")));
        emit_text_member(json, "path", json_string_value(json_object_get(mount, "path")));
        emit_end_object(json);
    }
    emit_end_array(json);
}

void view_sandbox_info(struct buffer *json, const struct sandbox_record *record, const char *domain)
{
    emit_begin_object(json);
    add_identity_members(json, record, domain);
    add_time_member(json, "startedAt", record->start_unix_ms);
    add_time_member(json, "endAt", record->end_unix_ms);
    emit_text_member(json, "state", record->status == SANDBOX_PAUSED ? "paused" : "running");
    add_pause_members(json, record);
    emit_integer_member(json, "cpuCount", record->cpu_count);
    emit_integer_member(json, "memoryMB", record->memory_mb);
    emit_integer_member(json, "diskSizeMB", record->disk_mb);
    emit_bool_member(json, "allowInternetAccess", !record->spec.is_offline);
    add_network_member(json, &record->spec);
    add_volume_mounts(json, record->spec.volume_mounts);
    add_json_member(json, "metadata", record->spec.metadata, "{}");
    emit_end_object(json);
}

/* The log. */

static void add_log_fields(struct buffer *json, const json_t *line)
{
    add_time_member(json, "timestamp", json_integer_value(json_array_get(line, 0)));
    emit_text_member(json, "level", json_string_value(json_array_get(line, 1)));
    emit_text_member(json, "message", json_string_value(json_array_get(line, 2)));
}

static void add_log_entry(struct buffer *json, const json_t *line)
{
    emit_begin_object(json);
    add_log_fields(json, line);
    emit_value_member(json, "fields", span_of("{}"));
    emit_end_object(json);
}

/* E2B's CLI reads this older form, whose `line` is JSON in a string. */
static void add_log_line(struct buffer *json, const json_t *line)
{
    AUTO(buffer_free) struct buffer inner = {0};
    emit_begin_object(&inner);
    add_log_fields(&inner, line);
    emit_end_object(&inner);
    emit_begin_object(json);
    add_time_member(json, "timestamp", json_integer_value(json_array_get(line, 0)));
    emit_string_member(json, "line", buffer_span(&inner));
    emit_end_object(json);
}

void view_sandbox_logs(struct buffer *json, const struct sandbox_record *record, long start_unix_ms,
                       long limit)
{
    static const struct {
        const char *name;
        void (*add)(struct buffer *json, const json_t *line);
    } forms[] = {{"logs", add_log_line}, {"logEntries", add_log_entry}};
    emit_begin_object(json);
    for (size_t form = 0; form < COUNT_OF(forms); form++) {
        emit_key(json, forms[form].name);
        emit_begin_array(json);
        long count = 0;
        for (size_t i = 0; i < json_array_size(record->log) && count < limit; i++) {
            const json_t *line = json_array_get(record->log, i);
            if (json_integer_value(json_array_get(line, 0)) < start_unix_ms)
                continue;
            emit_item(json);
            forms[form].add(json, line);
            count++;
        }
        emit_end_array(json);
    }
    emit_end_object(json);
}

/* Metrics. */

static void add_sample(struct buffer *json, const struct sandbox *sandbox,
                       const struct sandbox_sample *sample)
{
    emit_begin_object(json);
    emit_integer_member(json, "timestampUnix", sample->unix_ms / 1000);
    add_time_member(json, "timestamp", sample->unix_ms);
    emit_integer_member(json, "cpuCount", sizes_cpu_count(sandbox->kind.limits));
    emit_key(json, "cpuUsedPct");
    emit_fixed(json, sample->cpu_percent / sizes_cpu_count(sandbox->kind.limits), 2);
    emit_integer_member(json, "memUsed", sample->usage.processes.resident_bytes);
    emit_integer_member(json, "memTotal", sizes_memory_mb(sandbox->kind.limits) * bytes_per_mib);
    emit_integer_member(json, "memCache", 0);
    emit_integer_member(json, "diskUsed", sample->usage.disk_bytes);
    emit_integer_member(json, "diskTotal", sandbox->kind.disk_mb * bytes_per_mib);
    emit_end_object(json);
}

void view_sandbox_latest_sample(struct buffer *json, const struct sandbox *sandbox)
{
    add_sample(json, sandbox, &sandbox->samples.items[sandbox->samples.count - 1]);
}

void view_sandbox_metrics(struct buffer *json, const struct sandbox *sandbox, long start_s,
                          long end_s)
{
    emit_begin_array(json);
    for (size_t i = 0; i < sandbox->samples.count; i++) {
        const struct sandbox_sample *sample = &sandbox->samples.items[i];
        int64_t unix_s = sample->unix_ms / 1000;
        if (unix_s < start_s || unix_s > end_s)
            continue;
        emit_item(json);
        add_sample(json, sandbox, sample);
    }
    emit_end_array(json);
}
