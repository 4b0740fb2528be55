#include "support/system.h"

#include "support/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

static int64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t system_monotonic_us(void)
{
    return read_clock_ns(CLOCK_MONOTONIC) / 1000;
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

char *system_expand_path(const char *path, const char *base)
{
    if (path[0] == '~' && (path[1] == '/' || path[1] == '\0'))
        return text_format("%s%s", system_variable("HOME", ""), path + 1);
    return system_absolute_path(path, base);
}

/* Removes the last "/name" from the path, unless the path is empty. */
static void remove_last_component(struct buffer *path)
{
    while (path->size > 0) {
        path->size--;
        if (path->data[path->size] == '/')
            return;
    }
}

char *system_clean_path(const char *path)
{
    AUTO(freep) char *copy = text_copy(path);
    struct buffer clean = {0};
    for (char *rest = copy; rest != NULL;) {
        const char *component = strsep(&rest, "/");
        if (strcmp(component, "..") == 0)
            remove_last_component(&clean);
        else if (component[0] != '\0' && strcmp(component, ".") != 0)
            buffer_printf(&clean, "/%s", component);
    }
    if (clean.size == 0)
        buffer_add_text(&clean, "/");
    return buffer_text(&clean);
}

bool system_is_within(const char *path, const char *directory)
{
    size_t size = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    return strncmp(path, directory, size) == 0 && (path[size] == '\0' || path[size] == '/');
}

bool system_is_within_any(const char *path, const struct list *directories)
{
    for (size_t i = 0; i < directories->count; i++)
        if (system_is_within(path, directories->items[i]))
            return true;
    return false;
}

char *system_find_program(const char *name)
{
    AUTO(freep) char *here = getcwd(NULL, 0);
    AUTO(freep) char *search = text_copy(strchr(name, '/') ? "" : system_variable("PATH", ""));
    for (char *rest = search, *entry; (entry = strsep(&rest, ":")) != NULL;) {
        AUTO(freep) char *directory = system_absolute_path(entry, here != NULL ? here : "/");
        AUTO(freep) char *path = system_absolute_path(name, directory);
        if (access(path, X_OK) == 0 && !system_can_enter(path))
            return text_copy(path);
    }
    return NULL;
}

bool system_read(int fd, size_t most, struct buffer *text)
{
    const size_t piece_size = 16384;
    while (text->size <= most) {
        ssize_t size = read(fd, buffer_reserve(text, piece_size), piece_size);
        if (size <= 0)
            return size == 0;
        text->size += (size_t)size;
    }
    errno = EFBIG;
    return false;
}

bool system_read_file(const char *path, size_t most, struct buffer *text)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    return system_read(fd, most, text);
}

long long system_labelled_number(const char *text, const char *label)
{
    for (const char *at = text; (at = strstr(at, label)) != NULL; at++)
        if (at == text || at[-1] == '\n')
            return strtoll(at + strlen(label), NULL, 10);
    return 0;
}

bool system_write(int fd, struct span bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(fd, bytes.data + done, bytes.size - done));
        if (size < 0)
            return false;
        done += (size_t)size;
    }
    return true;
}

int system_memory_file(struct span bytes)
{
    AUTO(closep) int fd = memfd_create("cellrun", MFD_CLOEXEC);
    if (fd < 0 || !system_write(fd, bytes))
        return -1;
    lseek(fd, 0, SEEK_SET);
    return take_fd(&fd);
}

int system_memory_file_of_list(const struct list *list)
{
    AUTO(buffer_free) struct buffer text = {0};
    for (size_t i = 0; i < list->count; i++)
        buffer_add(&text, list->items[i], strlen(list->items[i]) + 1);
    return system_memory_file(buffer_span(&text));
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
    char *python =
        venv != NULL ? text_format("%s/bin/python", venv) : system_find_program("python3");
    return python != NULL ? python : text_copy(CELLRUN_BASE_PYTHON);
}

char *system_default_node(void)
{
    AUTO(freep) char *link = system_beside_executable("node");
    char *linked = realpath(link, NULL);
    return linked != NULL ? linked : system_find_program("node");
}
