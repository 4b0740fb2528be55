/* The settings of one create request, which api/requests.c parses and a sandbox then keeps. */
#pragma once

#include "gateway/templates/template.h"

enum {
    SANDBOX_ID_SIZE = 20 + 1 /* hex digits, and a NUL */
};

/* When a sandbox is paused and resumed without a call. The zero values are the defaults. */
struct pause_settings {
    bool at_expiry;               /* autoPause, which also applies when the gateway stops */
    bool at_expiry_is_files_only; /* autoPauseMemory is false */
    bool resumes_on_traffic;      /* autoResume */
    long retention_s;             /* how long it is kept while paused; 0 for ever */
};

/* The saved state that a sandbox starts from. It is zeroed for none. See pausing/origins.h. */
struct sandbox_origin {
    char id[SANDBOX_ID_SIZE]; /* of the paused sandbox that is resumed; "" for a copy */
    char *layer_id;           /* of the saved files */
    json_t *description;
    json_t *restore_request; /* for CHECKPOINT_RESTORE_PATH; NULL if there are no contexts */
};

/* How requests reach the user's programs in a sandbox. The zero values are the defaults. */
struct port_settings {
    bool needs_token;    /* allowPublicTraffic is false */
    bool hides_loopback; /* exposeLocalhostPorts is false */
    char *host_mask;     /* maskRequestHost, or NULL */
};

/* What a client asks for in Sandbox.create(). It owns everything but the template. */
struct sandbox_spec {
    const struct sandbox_template *template;
    char *template_name; /* the name that the client used, in lower case */
    char *template_id;   /* the template's id and name, as clients are told them */
    char *alias;
    json_t *volume_mounts; /* an array of {id, name, path}, or NULL */
    json_t *metadata;      /* an object of strings, or NULL */
    json_t *variables;     /* an object of environment variables, or NULL */
    char *idempotency_key; /* the create's Idempotency-Key, or NULL */
    long timeout_s;        /* how long the sandbox lives, counted from when it goes live */
    int memory_mb;         /* 0 for the template's */
    int cpu_count;         /* 0 for the template's */
    bool is_offline;       /* allow_internet_access is false */
    json_t *network;       /* a policy (network/policy.h), or NULL */
    struct port_settings ports;
    struct pause_settings pause;
    struct sandbox_origin origin;

    /*
     * Marks the gateway's own test of a template at start-up. Such a request waits for a slot in
     * the pool without a deadline, and its sandbox is not logged.
     */
    bool is_startup_check;
};

/* Returns a spec that the caller frees. It shares the JSON values, which nobody changes. */
struct sandbox_spec sandbox_spec_copy(const struct sandbox_spec *spec);

/* Returns true if the two specs ask for the same sandbox. */
bool sandbox_spec_equals(const struct sandbox_spec *a, const struct sandbox_spec *b);

/*
 * Returns true if no spare can serve the spec, because its files or mounts differ from the start.
 */
static inline bool sandbox_spec_needs_own_start(const struct sandbox_spec *spec)
{
    return spec->origin.layer_id != NULL || spec->volume_mounts != NULL;
}

/* Returns true if the sandbox may connect nowhere. */
static inline bool sandbox_spec_needs_no_network(const struct sandbox_spec *spec)
{
    return spec->is_offline && json_object_get(spec->network, "allowOut") == NULL;
}

/* Leaves the origin zeroed. */
void sandbox_origin_free(struct sandbox_origin *origin);

/* Frees what the spec owns. Accepts a zeroed spec. */
void sandbox_spec_free(struct sandbox_spec *spec);
