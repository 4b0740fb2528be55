#include "common/process/cgroup_file.h"

#include "support/memory.h"
#include "support/scoped.h"
#include "support/system.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

bool cgroup_file_write(const char *cgroup, const char *file, const char *format, ...)
{
    AUTO(freep) char *path = text_format("%s/%s", cgroup, file);
    AUTO(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char value[256];
    va_list args;
    va_start(args, format);
    vsnprintf(value, sizeof value, format, args);
    va_end(args);

    /* system_write retries, which matters: any pending signal fails a write of a v1 memory limit.
     */
    return system_write(fd, span_of(value));
}

char *cgroup_file_read(const char *cgroup, const char *file)
{
    AUTO(freep) char *path = text_format("%s/%s", cgroup, file);
    struct buffer text = {0};
    system_read_file(path, SMALL_FILE_SIZE, &text);
    return buffer_text(&text);
}

bool cgroup_file_exists(const char *cgroup, const char *file)
{
    AUTO(freep) char *path = text_format("%s/%s", cgroup, file);
    return access(path, F_OK) == 0;
}

bool cgroup_list_has(const char *list, const char *word)
{
    AUTO(freep) char *copy = text_copy(list);
    for (char *rest = copy, *item; (item = strsep(&rest, ", \n")) != NULL;)
        if (strcmp(item, word) == 0)
            return true;
    return false;
}
