#include "support/system.h"

#include "support/memory.h"

#include <libgen.h>
#include <string.h>
#include <time.h>

static int64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t system_monotonic_ms(void)
{
    return read_clock_ns(CLOCK_MONOTONIC) / 1000000;
}

int64_t system_unix_ns(void)
{
    return read_clock_ns(CLOCK_REALTIME);
}

const char *system_variable(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : fallback;
}

bool system_can_enter(const char *path)
{
    AUTO(freep) char *inside = text_format("%s/.", path);
    return access(inside, X_OK) == 0;
}

char *system_absolute_path(const char *path, const char *base)
{
    if (path[0] == '/')
        return text_copy(path);
    return text_format("%s%s%s", base, base[strlen(base) - 1] == '/' ? "" : "/", path);
}

char *system_beside_executable(const char *name)
{
    AUTO(freep) char *executable = realpath("/proc/self/exe", NULL);
    return text_format("%s/%s", executable != NULL ? dirname(executable) : ".", name);
}

char *system_default_python(void)
{
    /* A venv's python must keep its own path; only the link to the venv is followed. */
    AUTO(freep) char *link = system_beside_executable("venv");
    AUTO(freep) char *venv = realpath(link, NULL);
    return venv != NULL ? text_format("%s/bin/python", venv) : text_copy(CELLRUN_BASE_PYTHON);
}
