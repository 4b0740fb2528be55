#include "gateway/api/views.h"

#include "protocol/emit.h"
#include "support/memory.h"

#define ENVD_VERSION "0.6.4" /* the lowest for which the SDKs allow everything */

/* Older SDKs derive the interpreter's address from it, and without one would use E2B's cloud. */
#define DOMAIN "cellrun.localhost"

static const long long mib = 1024LL * 1024;

static int cpu_count(const struct sandbox *sandbox)
{
    double cpus = sandbox->blueprint->limits.cpus;
    return cpus > 0 ? (int)(cpus + 0.999) : (int)sysconf(_SC_NPROCESSORS_ONLN);
}

static long long memory_mb(const struct sandbox *sandbox)
{
    int limit = sandbox->blueprint->limits.memory_mb;
    return limit > 0 ? limit : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / mib;
}

static void add_time(struct buffer *json, const char *name, int64_t unix_ms)
{
    buffer_printf(json, ",\"%s\":", name);
    emit_time(json, (struct timespec){unix_ms / 1000, unix_ms % 1000 * 1000000});
}

static void begin(struct buffer *json, const struct sandbox *sandbox)
{
    buffer_printf(json, "{\"sandboxID\":\"%s\"", sandbox->id);
    emit_text_member(json, "templateID", sandbox->order.template_name);
    emit_text_member(json, "alias", sandbox->order.template_name);
    emit_text_member(json, "clientID", "cellrun");
    emit_text_member(json, "envdVersion", ENVD_VERSION);
    emit_text_member(json, "domain", DOMAIN);
}

void record_access(struct buffer *json, const struct sandbox *sandbox)
{
    begin(json, sandbox);
    emit_text_member(json, "envdAccessToken", sandbox->access_token);
    emit_text_member(json, "trafficAccessToken", sandbox->traffic_token);
    buffer_add_text(json, "}");
}

void record_info(struct buffer *json, const struct sandbox *sandbox)
{
    AUTO(freep) char *metadata = json_dumps(sandbox->order.metadata, JSON_COMPACT);
    begin(json, sandbox);
    add_time(json, "startedAt", sandbox->start_unix_ms);
    add_time(json, "endAt", sandbox->end_unix_ms);
    buffer_add_text(json, ",\"pausedRetentionSeconds\":null,\"expiresAt\":null"); /* if paused */
    buffer_printf(json,
                  ",\"state\":\"running\",\"cpuCount\":%d,\"memoryMB\":%lld,\"diskSizeMB\":%d,"
                  "\"allowInternetAccess\":%s,\"metadata\":%s}",
                  cpu_count(sandbox), memory_mb(sandbox), sandbox->blueprint->disk_mb,
                  emit_flag(!sandbox->order.is_offline), metadata != NULL ? metadata : "{}");
}

void record_samples(struct buffer *json, const struct sandbox *sandbox, long first_s, long last_s)
{
    buffer_add_text(json, "[");
    for (size_t i = 0, shown = 0; i < sandbox->sample_count; i++) {
        const struct sample *sample = &sandbox->samples[i];
        long second = (long)(sample->unix_ms / 1000);
        if (second < first_s || second > last_s)
            continue;
        buffer_printf(json, "%s{\"timestampUnix\":%ld", shown++ > 0 ? "," : "", second);
        add_time(json, "timestamp", sample->unix_ms);
        buffer_printf(json,
                      ",\"cpuCount\":%d,\"cpuUsedPct\":%.2f,\"memUsed\":%ld,\"memTotal\":%lld,"
                      "\"memCache\":0,\"diskUsed\":%lld,\"diskTotal\":%lld}",
                      cpu_count(sandbox), sample->cpu_percent / cpu_count(sandbox),
                      sample->usage.processes.resident_bytes, memory_mb(sandbox) * mib,
                      sample->usage.disk_bytes, sandbox->blueprint->disk_mb * mib);
    }
    buffer_add_text(json, "]");
}
