#include "cli/private_server.h"

#include "cli/command.h"
#include "common/mcp/call_queue.h"
#include "common/mcp/relay.h"
#include "common/process/tail.h"
#include "protocol/random.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/system.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/queue.h>
#include <sys/wait.h>

struct private_server {
    struct event_base *base;
    const struct list *arguments;
    const char *secret_variable;
    char secret[RANDOM_KEY_SIZE];
    struct event *child_ended;
    struct mcp_call_queue waiting; /* for the process to listen */
    bool has_lost_state;           /* and no result has said so yet */

    /* The process. All is zero while there is none. */
    pid_t pid;
    struct tail *output;
    struct tail *log;
    struct http_client *client; /* NULL until it listens */
};

static void relay(struct private_server *server, struct mcp_call *call)
{
    const char *note =
        server->has_lost_state
            ? "[The interpreter had ended, so this ran in a new one. Its variables are gone.]"
            : NULL;
    server->has_lost_state = false;
    mcp_relay(call, (struct mcp_relay_options){
                        .client = server->client, .token = server->secret, .note = note});
}

/* Relays the waiting calls, or fails them with `err` unless that is NULL. */
static void release_waiting_calls(struct private_server *server, const struct error *err)
{
    for (struct mcp_call *call; (call = mcp_call_queue_take(&server->waiting)) != NULL;) {
        if (err != NULL)
            mcp_call_fail(call, err);
        else
            relay(server, call);
    }
}

/* The process. */

static void forget_process(struct private_server *server, const struct error *why)
{
    if (server->client != NULL) {
        http_client_end_all(server->client, why);
        http_client_free(server->client);
        server->has_lost_state = true;
    }
    tail_free(server->output);
    tail_free(server->log);
    server->pid = 0;
    server->output = server->log = NULL;
    server->client = NULL;
    release_waiting_calls(server, why);
}

static void on_child_ended(evutil_socket_t signal_number, short what, void *arg)
{
    struct private_server *server = arg;
    if (server->pid == 0 || waitpid(server->pid, NULL, WNOHANG) != server->pid)
        return;
    struct span log = tail_text(server->log);
    struct error err;
    error_set(&err, ERROR_SYSTEM, "cellrun %s has ended, so no code can run. It said:\n%.*s",
              server->arguments->items[0], (int)log.size, log.data);
    forget_process(server, &err);
}

/* Both programs print their URL in their first line, in one write, once they listen. */
static void on_output(void *arg, struct span bytes)
{
    struct private_server *server = arg;
    AUTO(freep) char *text = memory_check(strndup(bytes.data, bytes.size));
    char *url = strstr(text, "http://");
    if (server->client != NULL || url == NULL)
        return;
    url[strcspn(url, " '\n")] = '\0';
    AUTO(endpoint_free) struct endpoint endpoint = {0};
    struct error err;
    bool is_valid = endpoint_parse(url, &endpoint, &err);
    if (is_valid)
        server->client = http_client_new(server->base, &endpoint);
    release_waiting_calls(server, is_valid ? NULL : &err);
}

static void copy_to_stderr(void *arg, struct span bytes)
{
    system_write(STDERR_FILENO, bytes);
}

static _Noreturn void become_server(const struct private_server *server, int output_fd, int log_fd)
{
    setsid();
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output_fd, STDOUT_FILENO);
    dup2(log_fd, STDERR_FILENO);
    setenv(server->secret_variable, server->secret, true);
    _exit(command_exec_program("cellrun", server->arguments->items));
}

static bool spawn(struct private_server *server, struct error *err)
{
    AUTO(closep) int output_fd = -1;
    AUTO(closep) int log_fd = -1;
    if (!tail_new(server->base, &server->output, &output_fd, err) ||
        !tail_new(server->base, &server->log, &log_fd, err))
        return false;
    tail_listen(server->output, on_output, server);
    tail_listen(server->log, copy_to_stderr, server);
    server->pid = fork();
    if (server->pid == 0)
        become_server(server, output_fd, log_fd);
    if (server->pid < 0)
        return error_errno(err, "cannot start cellrun %s", server->arguments->items[0]);
    return true;
}

/* The backend. */

static void prepare(void *self)
{
    struct private_server *server = self;
    struct error err;
    if (server->pid == 0 && !spawn(server, &err))
        forget_process(server, &err);
}

static void start_call(void *self, struct mcp_call *call)
{
    struct private_server *server = self;
    if (server->client != NULL) {
        relay(server, call);
        return;
    }
    mcp_call_queue_add(&server->waiting, call);
    prepare(server);
}

const struct mcp_backend private_server_backend = {.start = start_call, .prepare = prepare};

struct private_server *private_server_new(struct event_base *base, const struct list *arguments,
                                          const char *secret_variable)
{
    struct private_server *server = NEW(struct private_server);
    *server = (struct private_server){
        .base = base,
        .arguments = arguments,
        .secret_variable = secret_variable,
        .child_ended = memory_check(evsignal_new(base, SIGCHLD, on_child_ended, server)),
    };
    random_key(server->secret);
    TAILQ_INIT(&server->waiting);
    event_add(server->child_ended, NULL);
    return server;
}

void private_server_free(struct private_server *server)
{
    pid_t pid = server->pid;
    if (pid != 0) {
        processes_signal_one(pid, SIGTERM);
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    }
    struct error err;
    error_set(&err, ERROR_UNAVAILABLE, "cellrun mcp is stopping");
    forget_process(server, &err);
    event_free(server->child_ended);
    free(server);
}
