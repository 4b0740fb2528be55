#include "server/workspace/system_metrics.h"

#include "protocol/emit.h"
#include "support/memory.h"
#include "support/system.h"

#include <sys/statvfs.h>

/* The first line of /proc/stat is "cpu USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ...". */
enum {
    FIELD_IDLE = 3,
    FIELD_IOWAIT = 4,
    FIELD_COUNT = 8,
};

static struct cpu_ticks read_cpu_ticks(void)
{
    AUTO(buffer_free) struct buffer stat = {0};
    system_read_file("/proc/stat", SMALL_FILE_SIZE, &stat);
    struct cpu_ticks ticks = {0};
    char *at = strchrnul(buffer_text(&stat), ' ');
    for (int field = 0; field < FIELD_COUNT; field++) {
        long long count = strtoll(at, &at, 10);
        ticks.total += count;
        if (field == FIELD_IDLE || field == FIELD_IOWAIT)
            ticks.idle += count;
    }
    return ticks;
}

static void emit_cpu_members(struct buffer *json, struct cpu_ticks *ticks)
{
    const struct cpu_ticks before = *ticks;
    *ticks = read_cpu_ticks();
    double total = (double)(ticks->total - before.total);
    double busy = total - (double)(ticks->idle - before.idle);
    emit_integer_member(json, "cpu_count", sysconf(_SC_NPROCESSORS_ONLN));
    emit_key(json, "cpu_used_pct");
    emit_fixed(json, total > 0 ? 100 * busy / total : 0, 2);
}

static void emit_memory_members(struct buffer *json)
{
    AUTO(buffer_free) struct buffer file = {0};
    system_read_file("/proc/meminfo", SMALL_FILE_SIZE, &file);
    const char *meminfo = buffer_text(&file);
    long long total_kb = system_labelled_number(meminfo, "MemTotal:");
    long long used_kb = total_kb - system_labelled_number(meminfo, "MemAvailable:");
    emit_integer_member(json, "mem_total", total_kb * 1024);
    emit_integer_member(json, "mem_used", used_kb * 1024);
    emit_integer_member(json, "mem_cache", system_labelled_number(meminfo, "Cached:") * 1024);
    emit_integer_member(json, "mem_total_mib", total_kb / 1024);
    emit_integer_member(json, "mem_used_mib", used_kb / 1024);
}

/* Appends a size that may not fit in int64_t, since a FUSE file system can report any size. */
static void emit_size_member(struct buffer *json, const char *name, unsigned long size)
{
    AUTO(freep) char *digits = text_format("%lu", size);
    emit_value_member(json, name, span_of(digits));
}

static void emit_disk_members(struct buffer *json, const char *directory)
{
    struct statvfs disk = {0};
    statvfs(directory, &disk);
    emit_size_member(json, "disk_used", (disk.f_blocks - disk.f_bfree) * disk.f_frsize);
    emit_size_member(json, "disk_total", disk.f_blocks * disk.f_frsize);
}

void system_metrics_emit(struct buffer *json, const char *directory, struct cpu_ticks *ticks)
{
    emit_begin_object(json);
    emit_integer_member(json, "ts", system_unix_ns() / 1000000000);
    emit_cpu_members(json, ticks);
    emit_memory_members(json);
    emit_disk_members(json, directory);
    emit_end_object(json);
}
