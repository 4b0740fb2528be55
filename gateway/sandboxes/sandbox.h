/*
 * One sandbox: a `cellrun serve --workspace` process in a container, with its network, its tokens
 * and its expiry time. A sandbox is started ahead of need and waits as a spare. It is then given to
 * at most one client, and is never reused.
 *
 * sandbox_pool.c starts, configures and owns every sandbox. The control plane (api/) and the proxy
 * get live sandboxes from the pool, and read their public fields.
 */
#pragma once

#include "common/http/client.h"
#include "gateway/network/network.h"
#include "gateway/sandboxes/kind.h"
#include "gateway/sandboxes/samples.h"
#include "gateway/sandboxes/shared_fork_server.h"
#include "gateway/templates/planner.h"
#include "protocol/random.h"

enum {
    SANDBOX_ID_SIZE = 20 + 1 /* hex digits, and a NUL */
};

/* A sandbox goes through these states in order, but it can skip to SANDBOX_ENDING from any. */
enum sandbox_state {
    SANDBOX_STARTING,    /* its server or its network is not up yet */
    SANDBOX_SPARE,       /* ready, and waiting for a client */
    SANDBOX_CONFIGURING, /* a client's sandbox_spec is being applied */
    SANDBOX_LIVE,        /* in a client's hands; only this state is visible to clients */
    SANDBOX_ENDING,      /* killed or dead, though its processes may not all be gone */
};

/* What all of a gateway's sandboxes are started with. The pointers are borrowed. */
struct sandbox_settings {
    struct host *host;
    struct planner *planner;
    const char *slirp4netns_path; /* NULL if sandboxes get no network */
    struct resolver *resolver;    /* the pool makes this itself */
    const char *domain;           /* that of previews, with the port that clients use */
    int max_upload_mb;            /* 0 for no limit but the disk */
};

/* Returns what network_open needs for a sandbox of the template that has the process `pid`. */
struct network_spec sandbox_network_spec(const struct sandbox_settings *settings,
                                         const struct sandbox_template *template, pid_t pid);

struct sandbox;

/* The callbacks to a sandbox's owner. They are called from the event loop. */
struct sandbox_observer {
    /* The sandbox has become SANDBOX_SPARE or SANDBOX_LIVE. */
    void (*became_ready)(struct sandbox *sandbox);

    /* The next part of the server's log. None follows once sandbox_configure has been called. */
    void (*logged)(struct sandbox *sandbox, struct span bytes);

    /* The sandbox's processes are all gone, and the callback should call sandbox_destroy. */
    void (*ended)(struct sandbox *sandbox, const struct error *why);
};

/* Other modules may read the fields above the private ones, but do not write any. */
struct sandbox {
    enum sandbox_state state;
    const struct sandbox_settings *settings;
    struct sandbox_kind kind;
    char id[SANDBOX_ID_SIZE];
    char access_token[RANDOM_KEY_SIZE];  /* a client needs this for files and commands */
    char traffic_token[RANDOM_KEY_SIZE]; /* a client needs this for the interpreter and private
                                            ports */
    struct http_client *upstream;        /* sends HTTP requests to the sandbox's server */
    bool was_lost; /* it is ending because its server or its slirp4netns has died */

    /* Valid once the sandbox is live. */
    struct sandbox_spec spec;
    int64_t start_unix_ms; /* when it went live */
    int64_t end_unix_ms;   /* when it expires */
    struct sandbox_samples samples;

    /* Private to sandbox.c and launch.c. */
    const struct sandbox_observer *observer;
    struct container *container;
    json_t *plan;                   /* NULL if its files are in memory */
    int socket_fd;                  /* under gVisor, holds the server's socket; otherwise -1 */
    struct network *network;        /* NULL if it has none */
    struct http_exchange *exchange; /* the gateway's own request to the server, if any */
    struct event *timer;            /* the deadline for starting or configuring, then expiry */
    struct buffer response;         /* the start of the body that answers `exchange` */
    const char *end_cause;          /* a word for the log, once it is SANDBOX_ENDING */
    char *failure;                  /* why the set-up has failed, if the gateway knows; or NULL */

    /* For the start only. */
    struct shared_fork_server *fork_server;
    unsigned long fork_server_serial;
    int fork_child_socket_fd;   /* for the shared fork server's child; -1 once sent, or if none */
    bool server_awaits_network; /* because its imports or its start command may need the network */
    struct event *socket_timer; /* looks for the server's socket under gVisor; otherwise NULL */
    bool is_server_up;
    bool is_network_up; /* or else the sandbox is to have none */
};

/*
 * Starts a sandbox of that kind in the caller's struct, which must stay at the same address.
 * `became_ready` follows when the sandbox is a spare; if the start fails later or takes over a
 * minute, and ten more with a ready command, `ended` follows instead. Borrows `settings`,
 * `observer` and the template's `fork_server`. If this call fails, there is nothing to destroy and
 * no callback follows.
 */
MUST_USE bool sandbox_start(struct sandbox *sandbox, const struct sandbox_settings *settings,
                            const struct sandbox_kind *kind, struct shared_fork_server *fork_server,
                            const struct sandbox_observer *observer, struct error *err);

/* Returns true if a ready command may keep the sandbox starting for long, while it does no work. */
bool sandbox_has_ready_command(const struct sandbox *sandbox);

/*
 * Turns a spare into a live sandbox, with a copy of `spec`. If the spec has no variables to set,
 * the sandbox is SANDBOX_LIVE on return, and `became_ready` is not called. Otherwise `became_ready`
 * or `ended` follows.
 */
void sandbox_configure(struct sandbox *sandbox, const struct sandbox_spec *spec);

/* Makes a live sandbox expire `seconds` from now, whether that is sooner or later than before. */
void sandbox_set_timeout(struct sandbox *sandbox, long seconds);

/* Measures a live sandbox, as sandbox_samples_add does. */
MUST_USE bool sandbox_take_sample(struct sandbox *sandbox, struct error *err);

/*
 * Kills the sandbox, unless it is ending already. Requests to its server fail at once, and `ended`
 * follows. `cause` is a word for the log, such as "expired", and must outlive the sandbox.
 */
void sandbox_kill(struct sandbox *sandbox, const char *cause);

/*
 * Frees everything that the sandbox holds, but not the struct itself. A sandbox that has not ended
 * is killed, without waiting and with no callback.
 */
void sandbox_destroy(struct sandbox *sandbox);
