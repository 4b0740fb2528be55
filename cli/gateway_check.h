/* The gateway's start-up check, which starts and kills one sandbox of each template. */
#pragma once

#include "cli/loop.h"
#include "gateway/sandboxes/sandbox_pool.h"

/* The caller sets all but the last field, and keeps the struct until the pool is freed. */
struct gateway_check {
    struct loop *loop;
    struct sandbox_pool *pool;
    const struct templates *templates;
    void (*passed)(void *arg);
    void *arg;
    size_t passed_count;
};

/* Calls `passed` once every sandbox has started. If one fails, logs why and stops the loop. */
void gateway_check_start(struct gateway_check *check);

/*
 * Prints the outcome of --check, for `cellrun doctor` among others. `why_no_network` may be NULL.
 */
void gateway_check_print_result(const struct host *host, const char *why_no_network);
