/*
 * Enforces network rules on one sandbox, from outside it. A firewall in the sandbox's network
 * namespace (firewall.h) decides what an address alone can decide, and redirects the rest to the
 * gateway: DNS queries (dns.h) and TCP connections (connection.h). If the gateway does not answer,
 * that traffic goes nowhere.
 */
#pragma once

#include "gateway/egress/service.h"
#include "gateway/templates/template.h"

/* The pointers are borrowed until egress_free. */
struct egress_spec {
    struct egress_service *service;
    const struct sandbox_template *template;
    pid_t pid; /* any process in the sandbox's network namespace */

    /* Is told once of each thing that was refused or has failed. */
    void (*report)(void *arg, const char *message);
    void *arg;
};

struct egress_rules {
    json_t *template_policy; /* may be NULL, as may the next */
    json_t *sandbox_policy;
    bool is_offline;
    bool may_have_connections; /* programs have run, so open connections must be checked too */
};

struct egress;

/*
 * Puts the rules in force, and cuts the connections that they do not allow. Makes *egress if that
 * is NULL, unless the rules restrict nothing. After a failure, the earlier rules hold. The caller
 * calls egress_free in any case.
 */
MUST_USE bool egress_enforce(struct egress **egress, struct egress_spec spec,
                             struct egress_rules rules, struct error *err);

/* Closes the sandbox's connections. The firewall stays. Accepts NULL. */
void egress_free(struct egress *egress);
