/* Reads and writes the interface files of a cgroup, such as memory.max. Any thread may call these.
 */
#pragma once

#include "support/buffer.h"

/* On failure, errno says why. */
PRINTF_LIKE(3, 4)
bool cgroup_file_write(const char *cgroup, const char *file, const char *format, ...);

/* Returns the file's text, or "" if it cannot be read. The caller frees it. */
char *cgroup_file_read(const char *cgroup, const char *file);

bool cgroup_file_exists(const char *cgroup, const char *file);

/* Returns true if `word` is in `list`, whose words are separated by commas or white space. */
bool cgroup_list_has(const char *list, const char *word);
