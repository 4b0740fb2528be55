/*
 * Keeps a template's shared fork server running: a Python process, outside all sandboxes, that has
 * imported IPython and the template's preloads, and that forks a copy of itself into each new
 * sandbox. cellrun_kernel/shared_fork_server.py is the other side, and describes the messages.
 *
 * The process runs under bubblewrap, with a sandbox's mounts and no network. A sandbox that is to
 * get a copy is made inside the process's user namespace. That gives the process the right to enter
 * the sandbox, and gives the sandbox no right over the process.
 *
 * The process is replaced when it dies, and when the host's packages change. While there is none,
 * each sandbox starts a Python of its own.
 */
#pragma once

#include "gateway/isolation/host.h"
#include "gateway/templates/template.h"

struct shared_fork_server;

/*
 * Starts the process, unless the template has turned that off. Borrows `host` and `template`. The
 * event loop calls `changed` when shared_fork_server_is_starting may have become false.
 */
struct shared_fork_server *shared_fork_server_new(struct host *host,
                                                  const struct sandbox_template *template,
                                                  void (*changed)(void *arg), void *arg);

/* Kills the process. Its copies in sandboxes keep running. */
void shared_fork_server_free(struct shared_fork_server *server);

/* Replaces the process if the host's packages have changed. Call this before starting a sandbox. */
void shared_fork_server_refresh(struct shared_fork_server *server);

/* Replaces the process by one that imports all preloads except `modules`, if there are any. */
void shared_fork_server_leave_out(struct shared_fork_server *server, const struct list *modules);

/* Returns true during the first seconds of a start, while new sandboxes had better wait for it. */
bool shared_fork_server_is_starting(const struct shared_fork_server *server);

/* The process that is ready at one moment. All fields are 0 if none is. */
struct shared_process {
    unsigned long serial;  /* differs for each process that has been started */
    int user_namespace_fd; /* borrowed until control returns to the event loop */
    bool has_preloads;
};

struct shared_process shared_fork_server_process(const struct shared_fork_server *server);

/*
 * Asks the process with that serial to fork into a sandbox, and to give `socket_fd` to the copy.
 * The caller then closes `socket_fd`. If no copy arrives, for whatever reason, the sandbox's server
 * learns that from the end of the socket.
 */
void shared_fork_server_fork_into(struct shared_fork_server *server, unsigned long serial,
                                  int init_pidfd, int socket_fd);
