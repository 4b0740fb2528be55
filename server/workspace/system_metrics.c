#include "server/workspace/system_metrics.h"

#include "support/system.h"

#include <sys/statvfs.h>

/* The first line is "cpu USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ...". */
static struct cpu_ticks read_ticks(void)
{
    AUTO(buffer_free) struct buffer stat = {0};
    system_read_file("/proc/stat", SMALL_FILE_SIZE, &stat);
    struct cpu_ticks ticks = {0};
    char *at = strchrnul(buffer_text(&stat), ' ');
    for (int field = 0; field < 8; field++) {
        long long count = strtoll(at, &at, 10);
        ticks.all += count;
        ticks.idle += field == 3 || field == 4 ? count : 0;
    }
    return ticks;
}

void vitals_render(struct buffer *json, const char *directory, struct cpu_ticks *ticks)
{
    const struct cpu_ticks before = *ticks;
    *ticks = read_ticks();
    double all = (double)(ticks->all - before.all);
    double busy = all - (double)(ticks->idle - before.idle);

    AUTO(buffer_free) struct buffer memory = {0};
    system_read_file("/proc/meminfo", SMALL_FILE_SIZE, &memory);
    long long total_kb = system_labelled_number(buffer_text(&memory), "MemTotal:");
    long long used_kb = total_kb - system_labelled_number(memory.data, "MemAvailable:");

    struct statvfs disk = {0};
    statvfs(directory, &disk);
    buffer_printf(json,
                  "{\"ts\":%ld,\"cpu_count\":%ld,\"cpu_used_pct\":%.2f,\"mem_total\":%lld,"
                  "\"mem_used\":%lld,\"mem_cache\":%lld,\"mem_total_mib\":%lld,"
                  "\"mem_used_mib\":%lld,\"disk_used\":%lu,\"disk_total\":%lu}",
                  (long)(system_unix_ns() / 1000000000), sysconf(_SC_NPROCESSORS_ONLN),
                  all > 0 ? 100 * busy / all : 0, total_kb * 1024, used_kb * 1024,
                  system_labelled_number(memory.data, "Cached:") * 1024, total_kb / 1024,
                  used_kb / 1024, (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
                  disk.f_blocks * disk.f_frsize);
}
