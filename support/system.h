/* Small facts about the process and its surroundings. */
#pragma once

#include "support/buffer.h"

#include <stdbool.h>
#include <stdint.h>

int64_t system_monotonic_us(void);
int64_t system_monotonic_ms(void);
int64_t system_unix_ns(void);

/* The variable's value; `fallback` when it is unset or empty. */
const char *system_variable(const char *name, const char *fallback);

static inline const char *system_temporary_directory(void)
{
    return system_variable("TMPDIR", "/tmp");
}

/* Whether a process of ours could work in that directory. If not, errno says why. */
bool system_can_enter(const char *path);

/* The path as it is if it is absolute, and else under `base`. The caller frees it. */
char *system_absolute_path(const char *path, const char *base);

/* Whether `path` is `directory` or lies below it, by their names alone. */
bool system_is_within(const char *path, const char *directory);

/* Where a shell would find the program, without resolving links; NULL if nowhere. Free it. */
char *system_find_program(const char *name);

enum {
    SMALL_FILE_SIZE = 4 * 1024 * 1024
};

/* Appends all that there is, even of a file in /proc. On failure, errno says why. */
bool system_read(int fd, size_t most, struct buffer *text);
bool system_read_file(const char *path, size_t most, struct buffer *text);

/* The number on the line that starts with `label`, as in /proc/meminfo; 0 if there is none. */
long long system_labelled_number(const char *text, const char *label);

/* Writes it all, unless the descriptor fails. */
bool system_write(int fd, struct span bytes);

/* A file without a name that holds the bytes, open at its start. On failure, -1 and errno. */
int system_memory_file(struct span bytes);

/* The path of `name` in the running executable's directory. The caller frees it. */
char *system_beside_executable(const char *name);

/* The Python of the `venv` beside the executable, or else PATH's python3. Free it. */
char *system_default_python(void);

/* The link `node` beside the executable, or else PATH's; NULL if there is neither. Free it. */
char *system_default_node(void);
