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

static void add_identity_members(struct buffer *json, const struct sandbox *sandbox)
{
    emit_text_member(json, "sandboxID", sandbox->id);
    const struct sandbox_template *template = sandbox->kind.template;
    bool is_built = template->id != NULL;
    emit_text_member(json, "templateID", is_built ? template->id : sandbox->spec.template_name);
    emit_text_member(json, "alias",
                     is_built ? template->names.items[0] : sandbox->spec.template_name);
    emit_text_member(json, "clientID", "cellrun");
    emit_text_member(json, "envdVersion", ENVD_VERSION);
    emit_text_member(json, "domain", sandbox->settings->domain);
}

void view_sandbox_connection(struct buffer *json, const struct sandbox *sandbox)
{
    emit_begin_object(json);
    add_identity_members(json, sandbox);
    emit_text_member(json, "envdAccessToken", sandbox->access_token);
    emit_text_member(json, "trafficAccessToken", sandbox->traffic_token);
    emit_end_object(json);
}

static void add_network_member(struct buffer *json, const struct port_settings *ports)
{
    emit_key(json, "network");
    emit_begin_object(json);
    emit_bool_member(json, "allowPublicTraffic", !ports->needs_token);
    emit_bool_member(json, "exposeLocalhostPorts", !ports->hides_loopback);
    if (ports->host_mask != NULL)
        emit_text_member(json, "maskRequestHost", ports->host_mask);
    emit_end_object(json);
}

void view_sandbox_info(struct buffer *json, const struct sandbox *sandbox)
{
    emit_begin_object(json);
    add_identity_members(json, sandbox);
    add_time_member(json, "startedAt", sandbox->start_unix_ms);
    add_time_member(json, "endAt", sandbox->end_unix_ms);

    /* These two have values only for a paused sandbox. */
    emit_key(json, "pausedRetentionSeconds");
    emit_null(json);
    emit_key(json, "expiresAt");
    emit_null(json);

    emit_text_member(json, "state", "running");
    emit_integer_member(json, "cpuCount", sizes_cpu_count(sandbox->kind.limits));
    emit_integer_member(json, "memoryMB", sizes_memory_mb(sandbox->kind.limits));
    emit_integer_member(json, "diskSizeMB", sandbox->kind.disk_mb);
    emit_bool_member(json, "allowInternetAccess", !sandbox->spec.is_offline);
    add_network_member(json, &sandbox->spec.ports);
    AUTO(freep) char *metadata = json_dumps(sandbox->spec.metadata, JSON_COMPACT);
    emit_value_member(json, "metadata", span_of(metadata != NULL ? metadata : "{}"));
    emit_end_object(json);
}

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
