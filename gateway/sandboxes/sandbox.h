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
#include "gateway/egress/egress.h"
#include "gateway/isolation/freezer.h"
#include "gateway/network/network.h"
#include "gateway/sandboxes/kind.h"
#include "gateway/sandboxes/record.h"
#include "gateway/sandboxes/samples.h"
#include "gateway/sandboxes/shared_fork_server.h"
#include "gateway/storage/storage_job.h"
#include "gateway/storage/volumes.h"
#include "gateway/templates/planner.h"

/*
 * A sandbox goes through these states in order. It can skip to SANDBOX_ENDING from any, and can go
 * back from SANDBOX_FROZEN to SANDBOX_LIVE.
 */
enum sandbox_state {
    SANDBOX_STARTING,    /* its server or its network is not up yet */
    SANDBOX_SPARE,       /* ready, and waiting for a client */
    SANDBOX_CONFIGURING, /* a client's sandbox_spec is being applied */
    SANDBOX_LIVE,        /* in a client's hands; only this state is visible to clients */
    SANDBOX_FROZEN,      /* paused, with its processes kept */
    SANDBOX_ENDING,      /* killed or dead, though its processes may not all be gone */
};

/* What all of a gateway's sandboxes are started with. The pointers are borrowed. */
struct sandbox_settings {
    struct host *host;
    struct planner *planner;
    const char *slirp4netns_path; /* NULL if sandboxes get no network */
    struct resolver *resolver;    /* the pool makes this itself */
    struct egress_service *egress;
    int max_upload_mb; /* 0 for no limit but the disk */
    int max_output_mb; /* 0 for the server's default */
};

struct sandbox;

/* The callbacks to a sandbox's owner. They are called from the event loop. */
struct sandbox_observer {
    /* The sandbox has become SANDBOX_SPARE or SANDBOX_LIVE. */
    void (*became_ready)(struct sandbox *sandbox);

    /* The next part of the server's log. None follows once sandbox_configure has been called. */
    void (*logged)(struct sandbox *sandbox, struct span bytes);

    /* A live sandbox has expired, and its spec asks for a pause. It is still live. */
    void (*expired)(struct sandbox *sandbox);

    /* The sandbox's processes are all gone, and the callback should call sandbox_destroy. */
    void (*ended)(struct sandbox *sandbox, const struct error *why);
};

/* Other modules may read the fields above the private ones, and may change the record. */
struct sandbox {
    enum sandbox_state state;
    bool was_lost; /* it is ending because its server or its slirp4netns has died */
    const struct sandbox_settings *settings;
    struct sandbox_kind kind;
    struct sandbox_record record;
    struct http_client *upstream; /* sends HTTP requests to the sandbox's server */
    const char *end_cause;        /* a word for the log, once it is SANDBOX_ENDING */
    struct container *container;
    struct sandbox_samples samples;

    /* Private to sandbox.c, startup.c, launch.c and connectivity.c. */
    const struct sandbox_observer *observer;
    char own_name[SANDBOX_ID_SIZE]; /* of its socket; a resumed sandbox's id may still be in use */
    bool is_held;                   /* see sandbox_hold */
    json_t *plan;                   /* NULL if bubblewrap needs no help */
    struct layer base;              /* an image's layer, if that is not the template's */
    struct volume *volumes;         /* one for each of the spec's mounts */
    size_t volume_count;
    int socket_fd;           /* under gVisor, holds the server's socket; otherwise -1 */
    struct network *network; /* NULL if it has none */
    struct egress *egress;   /* NULL if it has never had network rules */
    LIST_HEAD(, network_update) network_updates;
    struct http_exchange *exchange; /* the gateway's own request to the server, if any */
    struct event *timer;            /* the deadline for starting or configuring, then expiry */
    struct freezer freezer;
    struct buffer response; /* the start of the body that answers `exchange` */
    char *failure;          /* why the set-up has failed, if the gateway knows; or NULL */

    /* For the start only. */
    struct shared_fork_server *fork_server;
    unsigned long fork_server_serial;
    int fork_child_socket_fd;   /* for the shared fork server's child; -1 once sent, or if none */
    struct layer saved_files;   /* to be copied into the sandbox, if any */
    struct storage_job *copier; /* does that for a host template */
    struct event *socket_timer; /* looks for the server's socket under gVisor; otherwise NULL */
    const char *request_target; /* of `exchange` */
    bool server_awaits_network; /* it runs code of the template or of saved files as it starts */
    bool is_server_started;
    bool is_server_up;
    bool is_network_opening;
};

/* Returns the sandbox of a record whose status is not SANDBOX_PAUSED. */
static inline struct sandbox *sandbox_of_record(const struct sandbox_record *record)
{
    return CONTAINER_OF(record, struct sandbox, record);
}

/* What to start. sandbox_start copies the kind and the spec, and borrows the rest. */
struct sandbox_start_spec {
    const struct sandbox_settings *settings;
    const struct sandbox_kind *kind;
    const struct sandbox_spec *spec; /* only if sandbox_spec_needs_own_start; otherwise NULL */
    struct shared_fork_server *fork_server; /* the template's */
    const struct sandbox_observer *observer;
};

/*
 * Starts a sandbox in the caller's struct, which must stay at the same address. `became_ready`
 * follows when the sandbox is a spare. If the start fails later or takes over a minute, `ended`
 * follows instead. A ready command or saved files add ten minutes. If this call fails, there is
 * nothing to destroy and no callback follows.
 */
MUST_USE bool sandbox_start(struct sandbox *sandbox, struct sandbox_start_spec start,
                            struct error *err);

/* Returns true if a ready command may keep the sandbox starting for long, while it does no work. */
bool sandbox_has_ready_command(const struct sandbox *sandbox);

/*
 * Turns a spare into a live sandbox, with a copy of `spec`. If the spec has no variables to set
 * and no contexts to restore, the sandbox is SANDBOX_LIVE on return, and `became_ready` is not
 * called. Otherwise `became_ready` or `ended` follows.
 */
void sandbox_configure(struct sandbox *sandbox, const struct sandbox_spec *spec);

/* Makes a live sandbox expire `seconds` from now, whether that is sooner or later than before. */
void sandbox_set_timeout(struct sandbox *sandbox, long seconds);

/* Does the same, unless that would shorten the sandbox's life. */
void sandbox_extend_timeout(struct sandbox *sandbox, long seconds);

/* Keeps a live sandbox from expiring until sandbox_end_hold, while its state is being saved. */
void sandbox_hold(struct sandbox *sandbox);

/* Takes over a freezer that has frozen the held sandbox, and leaves *freezer zeroed. */
void sandbox_adopt_freezer(struct sandbox *sandbox, struct freezer *freezer);

/* Thaws a held sandbox, and lets it expire again. */
void sandbox_end_hold(struct sandbox *sandbox);

/* Makes a held and frozen sandbox SANDBOX_FROZEN. Requests to its server fail at once. */
void sandbox_suspend(struct sandbox *sandbox);

/*
 * Makes a SANDBOX_FROZEN sandbox live again, with a copy of `spec`. `became_ready` is not called.
 */
void sandbox_thaw(struct sandbox *sandbox, const struct sandbox_spec *spec);

/* Returns the config (image_template.h) that the sandbox started with, or NULL without an image. */
json_t *sandbox_config(const struct sandbox *sandbox);

/* Returns the id of the layer below the sandbox's own files, or NULL without an image. */
const char *sandbox_base_layer_id(const struct sandbox *sandbox);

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
