#include "kernels/javascript/engine.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>

enum {
    LINK_FD = 3
};

static bool start(void *self, struct runtime *runtime, struct error *err)
{
    struct node *node = self;
    if (pipe2(node->main_bell, O_CLOEXEC | O_NONBLOCK) < 0 ||
        pipe2(node->watchdog_bell, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "cannot make a pipe");
    if (!child_init(&node->child, runtime, err))
        return false;

    AUTO(freep) char *script = system_beside_executable("javascript/main.js");
    AUTO(freep) char *order = child_path_of(node->child.order_fd);
    AUTO(freep) char *main_bell = child_path_of(node->main_bell[0]);
    AUTO(freep) char *watchdog_bell = child_path_of(node->watchdog_bell[0]);
    AUTO(freep) char *input = child_path_of(STDIN_FILENO);
    char *const argv[] = {
        node->program,
        "--experimental-vm-modules",     /* lets a script say where its import() looks */
        "--no-force-async-hooks-checks", /* a terminated callback leaves their stack unbalanced */
        script,
        node->language,
        order,
        main_bell,
        watchdog_bell,
        input,
        NULL,
    };
    return child_start(&node->child, (struct child_plan){.argv = argv, .socket_at = LINK_FD},
                       &node->greeting, err);
}

void node_free(struct node *node)
{
    child_free(&node->child);
    buffer_free(&node->greeting);
}

/* Appends the members of a message's reply. False if it has none. */
static bool take_reply(struct span message, struct buffer *members)
{
    struct span reply = scan_check(&message) ? scan_member(message, "reply") : (struct span){0};
    if (reply.data == NULL || scan_type(reply) != SCAN_OBJECT)
        return false;
    buffer_add(members, reply.data + 1, reply.size - 2);
    return true;
}

static void describe(void *self, struct buffer *members)
{
    const struct node *node = self;
    take_reply(buffer_span(&node->greeting), members);
}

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

static void ring(const int bell[2], int32_t number)
{
    system_write(bell[1], (struct span){(const char *)&number, sizeof number});
}

static void carry_out(struct node *node, struct span order, struct buffer *members)
{
    struct child *child = &node->child;
    int32_t number = ++node->order_count;
    child_set_order(child, order);
    ring(node->main_bell, number);

    AUTO(buffer_free) struct buffer message = {0};
    for (;;) {
        switch (child_wait(child, -1, -1, &message)) {
        case CHILD_MESSAGE:
            publish(node, buffer_span(&message));
            if (take_reply(buffer_span(&message), members))
                return;
            child_nudge(child);
            break;
        case CHILD_INTERRUPTED:
            ring(node->main_bell, -number);
            ring(node->watchdog_bell, number);
            child_signal_others(child, SIGINT);
            break;
        case CHILD_SILENT:
            break;
        case CHILD_ENDED:
            child_share_fate(child);
        }
    }
}

static void execute(void *self, const struct cell *cell, struct buffer *members)
{
    AUTO(buffer_free) struct buffer order = {0};
    buffer_printf(&order, "{\"type\":\"execute_request\",\"content\":{\"count\":%d,\"silent\":%s",
                  cell->count, emit_flag(cell->silent));
    buffer_printf(&order, ",\"hasInput\":%s,\"variablesLast\":%s,\"variables\":",
                  emit_flag(cell->has_input), emit_flag(cell->variables_last));
    emit_value(&order, cell->variables.size > 0 ? cell->variables : span_of("{}"));
    buffer_add_text(&order, ",\"code\":");
    emit_string(&order, cell->code);
    buffer_add_text(&order, "}}");
    carry_out(self, buffer_span(&order), members);
}

static void answer(void *self, const struct message *request, struct buffer *members)
{
    AUTO(buffer_free) struct buffer order = {0};
    buffer_add_text(&order, "{\"type\":");
    emit_value(&order, message_type(request));
    buffer_add_text(&order, ",\"content\":");
    emit_value(&order, request->content);
    buffer_add_text(&order, "}");
    carry_out(self, buffer_span(&order), members);
}

static void interrupt(void *self)
{
    const struct node *node = self;
    child_note_interrupt(&node->child);
}

/* Timers go on between cells, and may wait for us. */
static void idle(void *self, int fd)
{
    struct node *node = self;
    AUTO(buffer_free) struct buffer message = {0};
    for (enum child_event event;
         (event = child_wait(&node->child, -1, fd, &message)) != CHILD_SILENT;) {
        if (event == CHILD_ENDED)
            child_share_fate(&node->child);
        if (event == CHILD_MESSAGE) {
            publish(node, buffer_span(&message));
            child_nudge(&node->child);
        }
    }
}

const struct engine node_engine = {
    .start = start,
    .describe = describe,
    .execute = execute,
    .answer = answer,
    .interrupt = interrupt,
    .idle = idle,
};
