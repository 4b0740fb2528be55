/* The settings of one create request, which api/requests.c parses and a sandbox then keeps. */
#pragma once

#include "gateway/templates/template.h"

/* How requests reach the user's programs in a sandbox. The zero values are the defaults. */
struct port_settings {
    bool needs_token;    /* allowPublicTraffic is false */
    bool hides_loopback; /* exposeLocalhostPorts is false */
    char *host_mask;     /* maskRequestHost, or NULL */
};

/* What a client asks for in Sandbox.create(). It owns everything but the template. */
struct sandbox_spec {
    const struct sandbox_template *template;
    char *template_name;   /* the name that the client used, in lower case */
    json_t *metadata;      /* an object of strings, or NULL */
    json_t *variables;     /* an object of environment variables, or NULL */
    char *idempotency_key; /* the create's Idempotency-Key, or NULL */
    long timeout_s;        /* how long the sandbox lives, counted from when it goes live */
    int memory_mb;         /* 0 for the template's */
    int cpu_count;         /* 0 for the template's */
    bool is_offline;       /* the sandbox must have no network */
    struct port_settings ports;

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

/* Frees what the spec owns. Accepts a zeroed spec. */
void sandbox_spec_free(struct sandbox_spec *spec);
