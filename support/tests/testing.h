/* What the cmocka tests share: cmocka itself, a seeded generator, and scratch files. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/buffer.h"
#include "support/error.h"
#include "support/memory.h"
#include "support/system.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#define assert_span(actual, expected)                                                              \
    do {                                                                                           \
        AUTO(buffer_free) struct buffer copy_ = {0};                                               \
        struct span span_ = (actual);                                                              \
        buffer_add(&copy_, span_.data, span_.size);                                                \
        assert_string_equal(buffer_text(&copy_), expected);                                        \
        assert_int_equal(span_.size, strlen(expected));                                            \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (strstr(text, part) == NULL)                                                            \
            fail_msg("\"%s\" is not in \"%s\"", part, text);                                       \
    } while (0)

/* Returns a pseudo-random number below `bound`, by xorshift. The seed must not be 0. */
static inline size_t random_below(uint64_t *seed, size_t bound)
{
    *seed ^= *seed << 13;
    *seed ^= *seed >> 7;
    *seed ^= *seed << 17;
    return (size_t)(*seed >> 11) % bound;
}

#define RANDOM_OF(seed, array) (array)[random_below(seed, COUNT_OF(array))]

static inline void add_random_bytes(uint64_t *seed, struct buffer *out, size_t most)
{
    for (size_t left = random_below(seed, most + 1); left > 0; left--)
        buffer_add(out, &(char){(char)random_below(seed, 256)}, 1);
}

/* A cmocka set-up and teardown that give a test an empty directory; its path is the state. */
static inline int scratch_make(void **state)
{
    *state = text_format("%s/cellrun-test-XXXXXX", system_temporary_directory());
    return mkdtemp(*state) != NULL ? 0 : -1;
}

static inline int scratch_remove_one(const char *path, const struct stat *info, int type,
                                     struct FTW *place)
{
    return remove(path);
}

static inline int scratch_remove(void **state)
{
    AUTO(freep) char *path = *state;
    return nftw(path, scratch_remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_make, scratch_remove)

/* Writes root/name, and makes the directories on the way. */
static inline void scratch_write(const char *root, const char *name, const char *text)
{
    AUTO(freep) char *path = text_format("%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    fchmod(fileno(file), 0700);
    fclose(file);
}
