/*
 * What every part of the interpreter works with.
 * All of it is borrowed, and outlives the registry.
 */
#pragma once

#include "common/http/client.h"
#include "common/metrics/metrics.h"
#include "server/contexts/language.h"

#include <jansson.h>

/* 0 turns a time or a limit off. */
struct policy {
    int timeout_ms;
    int idle_timeout_ms;
    int max_contexts;
    int max_queue;
    int max_output_mb;
    struct limits limits;
};

struct interpreter_settings {
    const struct supervisor *supervisor;
    struct installation installation;
    const char *cwd;             /* absolute */
    const struct endpoint *envd; /* may be NULL */
    json_t *sandbox_variables;   /* set at a context's first cell, without envd; may be NULL */
    struct policy policy;
    struct metrics *metrics; /* NULL keeps contexts and cells out of the log too */
};
