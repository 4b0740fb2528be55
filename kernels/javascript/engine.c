#include "kernels/javascript/engine.h"

#include "kernels/runtime/reply.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>

/* The descriptor on which Node sends its messages. ipc.js has the same constant. */
enum {
    SOCKET_FD = 3
};

static bool start(void *self, struct runtime *runtime, struct error *err)
{
    struct node *node = self;
    if (pipe2(node->main_pipe, O_CLOEXEC | O_NONBLOCK) < 0 ||
        pipe2(node->watchdog_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "cannot make a pipe");
    if (!child_init(&node->child, runtime, err))
        return false;

    AUTO(freep) char *script = system_beside_executable("javascript/main.js");
    AUTO(freep) char *request_path = child_fd_path(node->child.request_fd);
    AUTO(freep) char *main_pipe_path = child_fd_path(node->main_pipe[0]);
    AUTO(freep) char *watchdog_pipe_path = child_fd_path(node->watchdog_pipe[0]);
    AUTO(freep) char *stdin_path = child_fd_path(STDIN_FILENO);
    char *const argv[] = {
        node->program,
        /* This lets a vm.Script choose how its import() calls are resolved. */
        "--experimental-vm-modules",
        /* A callback that an interrupt terminates leaves the async hooks' stack unbalanced. */
        "--no-force-async-hooks-checks",
        script,
        node->language,
        request_path,
        main_pipe_path,
        watchdog_pipe_path,
        stdin_path,
        NULL,
    };
    return child_start(&node->child, (struct child_spec){.argv = argv, .socket_fd = SOCKET_FD},
                       &node->first_message, err);
}

void node_free(struct node *node)
{
    child_free(&node->child);
    buffer_free(&node->first_message);
}

/* Copies the members of the `reply` object in a message from Node. Returns false if it has none. */
static bool copy_reply(struct span message, struct buffer *reply)
{
    if (!scan_check(&message))
        return false;
    struct span object = scan_member(message, "reply");
    if (scan_type(object) != SCAN_OBJECT)
        return false;
    reply_add_members(reply, object);
    return true;
}

static void describe(void *self, struct buffer *reply)
{
    const struct node *node = self;
    copy_reply(buffer_span(&node->first_message), reply);
}

/* Sends the text that Node has printed, and then the iopub message in `message`, if it has one. */
static void publish(struct node *node, struct span message)
{
    AUTO(buffer_free) struct buffer type = {0};
    if (scan_check(&message))
        scan_decode(scan_member(message, "publish"), &type);
    if (type.size > 0)
        runtime_publish(node->child.runtime, buffer_text(&type),
                        (struct message){.content = scan_member(message, "content")});
    else
        runtime_send_text(node->child.runtime);
}

/* Writes a request's number to one of the two notification pipes. */
static void notify(const int pipe_fds[2], int32_t number)
{
    system_write(pipe_fds[1], (struct span){.data = (const char *)&number, .size = sizeof number});
}

/*
 * Sends a request to Node, and publishes Node's messages until one has the reply. Forwards
 * interrupts meanwhile. If Node exits, the kernel exits too.
 */
static void run_request(struct node *node, struct span request, struct buffer *reply)
{
    struct child *child = &node->child;
    node->request_count++;
    int32_t number = node->request_count;
    child_write_request(child, request);
    notify(node->main_pipe, number);

    AUTO(buffer_free) struct buffer message = {0};
    for (;;) {
        switch (child_wait(child, -1, -1, &message)) {
        case CHILD_MESSAGE:
            publish(node, buffer_span(&message));
            if (copy_reply(buffer_span(&message), reply))
                return;
            child_send_byte(child); /* the acknowledgement that Node is waiting for */
            break;
        case CHILD_INTERRUPTED:
            notify(node->main_pipe, -number);
            notify(node->watchdog_pipe, number);
            child_signal_others(child, SIGINT);
            break;
        case CHILD_TIMEOUT:
        case CHILD_OTHER_READABLE:
            break;
        case CHILD_EXITED:
            child_propagate_exit(child);
        }
    }
}

/* The request's content is the Request type of cell.js. */
static void execute(void *self, const struct cell *cell, struct buffer *reply)
{
    AUTO(buffer_free) struct buffer request = {0};
    emit_begin_object(&request);
    emit_text_member(&request, "type", "execute_request");
    emit_key(&request, "content");
    emit_begin_object(&request);
    emit_integer_member(&request, "count", cell->count);
    emit_bool_member(&request, "silent", cell->silent);
    emit_bool_member(&request, "hasInput", cell->has_input);
    emit_bool_member(&request, "keepVariables", cell->keep_variables);
    emit_value_member(&request, "variables",
                      cell->variables.size > 0 ? cell->variables : span_of("{}"));
    if (cell->globals.size > 0)
        emit_string_member(&request, "globals", cell->globals);
    if (cell->tools.size > 0)
        emit_value_member(&request, "tools", cell->tools);
    emit_string_member(&request, "code", cell->code);
    emit_end_object(&request);
    emit_end_object(&request);
    run_request(self, buffer_span(&request), reply);
}

static void handle_message(void *self, const struct message *message, struct buffer *reply)
{
    AUTO(buffer_free) struct buffer request = {0};
    emit_begin_object(&request);
    emit_value_member(&request, "type", message_type(message));
    emit_value_member(&request, "content", message->content);
    emit_end_object(&request);
    run_request(self, buffer_span(&request), reply);
}

static void interrupt(void *self)
{
    const struct node *node = self;
    child_notify_interrupt(&node->child);
}

/*
 * Publishes and acknowledges Node's messages between cells. Timers keep running then, and one that
 * prints or displays something may block until it is acknowledged.
 */
static void idle(void *self, int fd)
{
    struct node *node = self;
    AUTO(buffer_free) struct buffer message = {0};
    for (;;) {
        enum child_event event = child_wait(&node->child, -1, fd, &message);
        if (event == CHILD_OTHER_READABLE)
            return;
        if (event == CHILD_EXITED)
            child_propagate_exit(&node->child);
        if (event == CHILD_MESSAGE) {
            publish(node, buffer_span(&message));
            child_send_byte(&node->child);
        }
    }
}

const struct engine node_engine = {
    .start = start,
    .describe = describe,
    .execute = execute,
    .handle_message = handle_message,
    .interrupt = interrupt,
    .idle = idle,
};
