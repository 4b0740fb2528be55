/*
 * One supervised kernel process: its start, one request at a time, interrupts, and its death.
 * Event-loop thread only.
 */
#pragma once

#include "protocol/kernelspec.h"
#include "protocol/message.h"
#include "protocol/runtime_dir.h"
#include "server/supervisor/supervisor.h"

enum {
    KERNEL_START_DEADLINE_MS = 60000,
    KERNEL_FORK_DEADLINE_MS = 5000,
};

struct kernel;

/* Called from the loop, never from inside a kernel_* call. Only `died` may free the kernel. */
struct kernel_observer {
    /* The kernel takes requests, and none of their output will be missed. */
    void (*ready)(void *arg);

    /* An iopub message for the current request, other than a status. */
    void (*output)(void *arg, const struct message *message);

    /*
     * What a stock kernel's process wrote to descriptor 1 during the request, in
     * whole characters.
     */
    void (*printed)(void *arg, struct span text);

    /* The content of an input_request. The request goes on after kernel_send_input. */
    void (*asked)(void *arg, struct span content);

    /* The request is over, and the kernel takes the next. `reply` is absent if none came. */
    void (*finished)(void *arg, struct span reply);

    /* The process is reaped and its output delivered. `why` reads like "exited with status 3". */
    void (*died)(void *arg, const char *why);
};

struct kernel_options {
    enum transport transport;
    enum signature_scheme scheme;
    bool interrupt_by_message;
    bool is_stock;
};

/*
 * Signing is the largest cost of bulk output, and libsodium's BLAKE2b is twice as
 * fast as SHA-512.
 */
#define OWN_KERNEL_OPTIONS ((struct kernel_options){TRANSPORT_IPC, SIGNATURE_BLAKE2B, true, false})

/* Writes a connection file and starts connecting. Borrows supervisor and observer. */
MUST_USE bool kernel_new(const struct supervisor *supervisor, struct kernel_options options,
                         const struct kernel_observer *observer, void *arg, struct kernel **out,
                         struct error *err);

/* Kills the process if it still lives, and tells the observer nothing. Takes NULL too. */
void kernel_free(struct kernel *kernel);

/* Kills its process, if it has one, and has `heir` watch for the end. Then free the kernel. */
void kernel_abandon(struct kernel *kernel, struct child_watch *heir);

/* Hands it to another observer. */
void kernel_set_observer(struct kernel *kernel, const struct kernel_observer *observer, void *arg);

/* For one who does not own it: kernel_free will set *pointer to NULL. NULL ends that. */
void kernel_track(struct kernel *kernel, struct kernel **pointer);

const char *kernel_connection_file(const struct kernel *kernel);

/* A new kernel gets its process by one of these two. An adopted one must lead its own session. */
MUST_USE bool kernel_spawn(struct kernel *kernel, const struct kernelspec *spec, const char *cwd,
                           struct error *err);
MUST_USE bool kernel_adopt(struct kernel *kernel, pid_t pid, int deadline_ms, struct error *err);

/*
 * Sends one of our own kernels, new or idle, to that directory.
 * `ready` is called when it is there.
 */
void kernel_change_directory(struct kernel *kernel, const char *cwd);

/* For a kernel that is not ready yet, and will not be until the limits hold. */
void kernel_set_limits(struct kernel *kernel, struct limits limits);

/* Whether it was killed for holding out against an interrupt. */
bool kernel_ignored_interrupt(const struct kernel *kernel);

/* Whether its limit on memory has killed one of its processes since the last call or request. */
bool kernel_take_oom_kill(struct kernel *kernel);

/* Of its whole session. */
struct usage kernel_usage(const struct kernel *kernel);

/* Whether it is ready, has no request, and is not known to be dying. */
bool kernel_is_idle(const struct kernel *kernel);

/* The content of its kernel_info reply. */
struct span kernel_info(const struct kernel *kernel);

/* Whether its kernel_info lists this among cellrun_features. */
bool kernel_has_feature(const struct kernel *kernel, const char *feature);

/* For an idle kernel, or one that has just finished. Ends in `finished` or `died`. */
void kernel_request(struct kernel *kernel, const char *type, struct message request);

bool kernel_awaits_input(const struct kernel *kernel);
void kernel_send_input(struct kernel *kernel, struct span line);

/* Interrupts the current request until it ends. A kernel that holds out is killed. */
void kernel_interrupt(struct kernel *kernel);

/* Kills the process and its session. `died` follows, with `why`. */
void kernel_kill(struct kernel *kernel, const char *why);
