/* Helpers for clocks, environment variables, paths and small files. */
#pragma once

#include "support/buffer.h"
#include "support/list.h"

#include <stdbool.h>
#include <stdint.h>

int64_t system_monotonic_us(void);
int64_t system_monotonic_ms(void);
int64_t system_unix_ns(void);

static inline int64_t system_unix_ms(void)
{
    return system_unix_ns() / 1000000;
}

/* Returns an environment variable's value, or `fallback` if it is unset or empty. */
const char *system_variable(const char *name, const char *fallback);

static inline const char *system_temporary_directory(void)
{
    return system_variable("TMPDIR", "/tmp");
}

/* Returns true if `path` is a directory that this thread may enter. If not, errno says why. */
bool system_can_enter(const char *path);

/* Returns `path` if it is absolute, and else `base`/`path`. The caller frees the result. */
char *system_absolute_path(const char *path, const char *base);

/* Like system_absolute_path, but also expands a leading ~, which a shell leaves in --name=~/x. */
char *system_expand_path(const char *path, const char *base);

/*
 * Returns `path` as an absolute path without ".", ".." or extra slashes. It follows no links. The
 * caller frees the result.
 */
char *system_clean_path(const char *path);

/* Returns true if `path` is `directory` or lies below it. Compares names; follows no links. */
bool system_is_within(const char *path, const char *directory);

/* Returns true if system_is_within holds for any of the directories. */
bool system_is_within_any(const char *path, const struct list *directories);

/*
 * Returns the absolute path at which a shell would find the program, or NULL. Links are not
 * resolved. The caller frees the result.
 */
char *system_find_program(const char *name);

/* A size limit for files that should be small, such as settings and those in /proc. */
enum {
    SMALL_FILE_SIZE = 4 * 1024 * 1024
};

/*
 * These two read to the end of the file, and append the bytes to `text`. They fail with EFBIG if
 * there are more than `most` bytes. On any failure, errno says why.
 */
bool system_read(int fd, size_t most, struct buffer *text);
bool system_read_file(const char *path, size_t most, struct buffer *text);

/*
 * Finds the line of `text` that starts with `label`, such as "MemTotal:" in /proc/meminfo, and
 * returns the number that follows the label. Returns 0 if there is no such line.
 */
long long system_labelled_number(const char *text, const char *label);

/* Writes all the bytes, retrying after short writes. On failure, errno says why. */
bool system_write(int fd, struct span bytes);

/* Returns a memfd that holds `bytes`, positioned at its start. On failure, -1 with errno set. */
int system_memory_file(struct span bytes);

/* Like system_memory_file, for a file of the list's strings, each with its NUL. */
int system_memory_file_of_list(const struct list *list);

/* Returns the path of `name` in the running executable's directory. The caller frees it. */
char *system_beside_executable(const char *name);

/*
 * Returns the Python to use when none is configured: the one in the `venv` that is beside the
 * executable, or else python3 in PATH, or else the one that we were built with.
 * The caller frees the result.
 */
char *system_default_python(void);

/*
 * Returns the Node to use when none is configured: the target of the link `node` beside the
 * executable, or else node in PATH, or else NULL. The caller frees it.
 */
char *system_default_node(void);
