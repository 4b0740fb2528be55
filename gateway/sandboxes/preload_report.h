/*
 * Learns from the logs of a template's sandboxes which of its modules cannot be preloaded, and
 * warns of each module once in the gateway's log. It also warns once if a sandbox could not use its
 * copy of the shared fork server. The pool has one report for each template. It feeds the report
 * only from sandboxes that no client has had, so a client's code cannot write to it.
 */
#pragma once

#include "gateway/templates/template.h"
#include "support/buffer.h"

struct preload_report {
    const struct sandbox_template *template;
    struct list unreported; /* the modules that have not been warned of */
    struct list failed;     /* the modules that a sandbox could not preload */
    bool has_finished;      /* some sandbox has finished preloading */
    bool has_reported_failed_copy;
};

/* Borrows `template`, which mounts_prepare must have prepared. */
void preload_report_init(struct preload_report *report, const struct sandbox_template *template);

void preload_report_free(struct preload_report *report);

/* Returns true once every module is known to preload or to fail. */
bool preload_report_is_complete(const struct preload_report *report);

/*
 * Reads the next bytes of one sandbox's log. `line` starts empty, and holds that sandbox's
 * unfinished line between calls.
 */
void preload_report_read(struct preload_report *report, struct buffer *line, struct span bytes);
