/*
 * What is fixed when a sandbox starts: its template, its size, and whether it has a network. A
 * spare can serve only a request for the same kind, so any other request has a sandbox started for
 * it.
 */
#pragma once

#include "gateway/sandboxes/spec.h"

struct sandbox_kind {
    const struct sandbox_template *template; /* borrowed */
    struct limits limits;
    int disk_mb;
    bool is_offline;
    unsigned long request_number; /* 0, unless the sandbox is started for that request alone */
};

/* Returns the kind of the template's spares. */
struct sandbox_kind sandbox_kind_of_template(const struct sandbox_template *template);

/*
 * Returns the kind that serves `spec`: its template's, with the limits lowered to what the spec
 * asks for.
 */
struct sandbox_kind sandbox_kind_of_spec(const struct sandbox_spec *spec,
                                         const struct cgroup_root *cgroups);

bool sandbox_kind_equals(const struct sandbox_kind *a, const struct sandbox_kind *b);
