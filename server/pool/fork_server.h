/*
 * One template process: a warm Python that forks a kernel for each order. The messages between the
 * two are described in cellrun_kernel/template.py.
 */
#pragma once

#include "server/supervisor/supervisor.h"

struct warm_template;

/* Called from the loop. Only `ended` may free the template. */
struct template_observer {
    void (*ready)(void *arg, struct warm_template *warm);

    /* Answers the order: with the copy's pid, or with 0 and the reason. */
    void (*forked)(void *arg, pid_t pid, const char *why);

    /*
     * It has died, or was killed for taking too long.
     * `module` is what it was importing, or NULL.
     */
    void (*ended)(void *arg, struct warm_template *warm, const char *module, const char *why);
};

/* Borrows supervisor and observer. */
MUST_USE bool template_start(const struct supervisor *supervisor, const struct kernelspec *spec,
                             const char *cwd, const struct template_observer *observer, void *arg,
                             struct warm_template **out, struct error *err);

/* Kills it, and none of the kernels that it has made. Takes NULL too, and leaves NULL. */
void template_freep(struct warm_template **pointer);

/* Whether packages have been installed or removed since it began to import. */
bool template_is_stale(const struct warm_template *warm);

/* For a ready template, one order at a time. Ends in `forked` or `ended`. */
void template_order(struct warm_template *warm, const char *connection_file);
