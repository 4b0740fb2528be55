/*
 * Supervises one Jupyter kernel process: starts it, sends it one request at a time, interrupts it,
 * and reports its death. server/contexts runs cells through this interface, and server/pool uses it
 * to prepare Python kernels.
 *
 * kernel_new creates a kernel that has a connection file but no process. kernel_spawn or
 * kernel_adopt supplies the process, and the observer's `ready` or `died` follows.
 *
 * "Our own kernels" are the ones that cellrun ships in kernels/, which also understand the
 * cellrun_* messages. Any other Jupyter kernel, such as ipykernel, is a third-party kernel.
 *
 * Call these functions only on the event loop's thread.
 */
#pragma once

#include "protocol/kernelspec.h"
#include "protocol/message.h"
#include "protocol/runtime_dir.h"
#include "server/supervisor/message_builder.h"
#include "server/supervisor/supervisor.h"

enum {
    KERNEL_START_DEADLINE_MS = 60000, /* for a new process to become ready */
    KERNEL_FORK_DEADLINE_MS = 5000,   /* for a running process to fork or to change directory */
};

struct kernel;

/*
 * Callbacks to the kernel's owner. They run from the event loop, never from inside a kernel_* call,
 * and their arguments last only for the call. Only `died` may free the kernel.
 */
struct kernel_observer {
    /* Reports that the kernel accepts requests, and that none of their output will be missed. */
    void (*ready)(void *arg);

    /* Delivers an iopub message that the current request caused, other than a status. */
    void (*output)(void *arg, const struct message *message);

    /* Optional. Delivers every iopub message of a ready kernel, whatever has caused it. */
    void (*published)(void *arg, const struct message *message);

    /*
     * Delivers text that a third-party kernel's process wrote to descriptor 1 during the current
     * request. The text never ends in the middle of a UTF-8 character.
     */
    void (*raw_stdout)(void *arg, struct span text);

    /* Delivers the content of an input_request. The request continues after kernel_send_input. */
    void (*input_requested)(void *arg, struct span content);

    /*
     * Reports that the request has finished, so the next request may be sent. `reply` is the
     * content of the kernel's reply, and is empty if no reply came.
     */
    void (*finished)(void *arg, struct span reply);

    /*
     * Reports that the process has been reaped and all of its output delivered. `why` completes the
     * sentence "The kernel ...", as in "exited with status 3".
     */
    void (*died)(void *arg, const char *why);
};

struct kernel_options {
    enum transport transport;
    enum signature_scheme scheme;
    bool interrupt_by_message; /* interrupt with an interrupt_request instead of SIGINT */
    bool is_third_party;       /* not one of our own kernels; see the top of this file */
    bool starts_slowly;        /* unlike a fork; true of any third-party kernel, even if not set */
};

/*
 * The options for our own kernels. They sign with BLAKE2b because signing is the largest cost of
 * bulk output, and libsodium's BLAKE2b is twice as fast as its SHA-512.
 */
#define OWN_KERNEL_OPTIONS                                                                         \
    ((struct kernel_options){                                                                      \
        .transport = TRANSPORT_IPC, .scheme = SIGNATURE_BLAKE2B, .interrupt_by_message = true})

/* Ownership. */

/*
 * Creates a kernel without a process: writes a connection file and starts connecting to the
 * addresses in that file. Borrows `supervisor` and `observer`. The caller calls kernel_free.
 */
MUST_USE bool kernel_new(const struct supervisor *supervisor, struct kernel_options options,
                         const struct kernel_observer *observer, void *arg, struct kernel **out,
                         struct error *err);

/* Kills the process if it is alive, and frees the kernel. Calls no callback. Accepts NULL. */
void kernel_free(struct kernel *kernel);

/*
 * Kills the kernel's process, if it has one, and has `new_watch` report that process's exit. The
 * caller must call kernel_free next, and can start a replacement while the old process is dying.
 */
void kernel_abandon(struct kernel *kernel, struct child_watch *new_watch);

/* Directs all further callbacks to `observer`, for a kernel that changes owners. */
void kernel_set_observer(struct kernel *kernel, const struct kernel_observer *observer, void *arg);

/*
 * Makes kernel_free set *pointer to NULL, for code that refers to a kernel that it does not own. A
 * kernel has at most one weak pointer. Pass NULL to unregister the pointer.
 */
void kernel_set_weak_pointer(struct kernel *kernel, struct kernel **pointer);

/* Starting. */

/* Returns the path of the connection file. The kernel owns the string. */
const char *kernel_connection_file(const struct kernel *kernel);

/* Starts the kernelspec's program in the directory `cwd`. The kernel must have no process yet. */
MUST_USE bool kernel_spawn(struct kernel *kernel, const struct kernelspec *spec, const char *cwd,
                           struct error *err);

/*
 * Gives an existing process, such as a fork, to a kernel that has no process yet. The process must
 * lead its own session, and is killed unless it becomes ready within `deadline_ms`. Fails if `pid`
 * is not a child of the server.
 */
MUST_USE bool kernel_adopt(struct kernel *kernel, pid_t pid, int deadline_ms, struct error *err);

/*
 * Tells one of our own kernels to change its working directory. The kernel must be idle or not yet
 * ready, and not one that `starts_slowly`. The observer's `ready` is called once the kernel has
 * changed directory.
 */
void kernel_change_directory(struct kernel *kernel, const char *cwd);

/* Sets the resource limits of a kernel that is not yet ready. `ready` waits until they apply. */
void kernel_set_limits(struct kernel *kernel, struct limits limits);

/* Requests. */

/*
 * Sends a request whose msg_type is `type` on the shell channel. Call this when the kernel is idle,
 * or from the observer's `finished`. The request ends with either `finished` or `died`.
 */
void kernel_request(struct kernel *kernel, const char *type, struct message request);

/* Like kernel_request, for a request that has to be built and signed on a worker thread. */
void kernel_request_large(struct kernel *kernel, const char *type, struct message_builder builder);

/*
 * Like kernel_request, for a Jupyter client's message, which keeps its own header. The header's
 * msg_id must be a string that is not empty and has no NUL. A comm message has no reply.
 */
void kernel_forward(struct kernel *kernel, const struct message *message, bool has_reply);

/*
 * Stops or resumes reading the current request's output. Only for our own kernels, which then wait
 * and lose nothing. A pause ends with its request. Some output is delivered in spite of a pause:
 * what was on its way when the request replied or was interrupted, or when the kernel died.
 */
void kernel_set_output_paused(struct kernel *kernel, bool is_paused);

/* Returns true if the kernel has sent an input_request that has not been answered. */
bool kernel_awaits_input(const struct kernel *kernel);

/* Answers the pending input_request with `line`. */
void kernel_send_input(struct kernel *kernel, struct span line);

/*
 * Interrupts the current request, repeatedly, until it ends. Kills the kernel if the request is
 * still running after the supervisor's interrupt_grace_ms.
 */
void kernel_interrupt(struct kernel *kernel);

/*
 * Kills the process and everything in its session, unless the kernel is dying already. The
 * observer's `died` follows, with a copy of `why`. A kernel whose output is paused first gets a
 * moment to deliver that output.
 */
void kernel_kill(struct kernel *kernel, const char *why);

/* Queries. */

/* Returns true if the kernel is ready, has no request in progress, and is not known to be dying. */
bool kernel_is_idle(const struct kernel *kernel);

/* Returns true if the kernel was killed because it ignored an interrupt. */
bool kernel_ignored_interrupt(const struct kernel *kernel);

/*
 * If a memory limit has killed one of the kernel's processes, returns a phrase that gives the
 * limit, which the caller frees. Otherwise returns NULL. Each kill is reported once, and
 * kernel_request discards those that are unreported.
 */
char *kernel_take_oom_kill(struct kernel *kernel);

/* Returns the CPU time and memory of all processes in the kernel's session. */
struct usage kernel_usage(const struct kernel *kernel);

/* Returns the JSON content of the kernel_info_reply, which the kernel owns. Empty at first. */
struct span kernel_info(const struct kernel *kernel);

/* Returns true if the kernel_info_reply lists `feature`, such as "fork", in cellrun_features. */
bool kernel_has_feature(const struct kernel *kernel, const char *feature);
