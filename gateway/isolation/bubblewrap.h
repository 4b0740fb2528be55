/*
 * One `cellrun serve` under bubblewrap. Nothing in it runs before its limits and its network are in
 * place, and nothing that it does is needed to end it.
 */
#pragma once

#include "gateway/isolation/host.h"
#include "gateway/templates/template.h"

struct jail_observer {
    /* Its server has been started, and will accept the connections that wait for it. */
    void (*released)(void *arg);

    /* After jail_cut_network. */
    void (*cut_off)(void *arg);

    /* All its processes are gone. `why` has what they last said. Free the jail from here. */
    void (*ended)(void *arg, const struct error *why);
};

struct jail;

/* Borrows premises, blueprint and observer. */
MUST_USE bool jail_start(struct premises *premises, const struct blueprint *blueprint,
                         const char *id, const struct jail_observer *observer, void *arg,
                         struct jail **out, struct error *err);

/* Where this process can connect to its server. */
const char *jail_socket_path(const struct jail *jail);

/* Before it is given code to run: we hear no more of what it prints. */
void jail_stop_listening(struct jail *jail);

/* False if it has no network, and then nobody is called. */
bool jail_cut_network(struct jail *jail);

struct jail_usage {
    struct usage processes;
    long long disk_bytes;
};

struct jail_usage jail_measure(const struct jail *jail);

/* Only `ended` follows. */
void jail_kill(struct jail *jail);

/* Before `ended`, this kills it without waiting. */
void jail_free(struct jail *jail);
