/* What engines call while they run a cell. runtime.h declares these. */
#include "kernels/runtime/fatal.h"
#include "kernels/runtime/internal.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/system.h"

#include <poll.h>

enum {
    CONNECT_PATIENCE_MS = 2000
};

static bool is_live(const struct runtime *runtime)
{
    return runtime->serving && !runtime_in_forked_child();
}

void runtime_write(struct runtime *runtime, enum stream stream, struct span text)
{
    if (is_live(runtime))
        output_write(runtime->output, stream, text);
    else
        system_write(STDOUT_FILENO + (int)stream, text);
}

void runtime_flush(struct runtime *runtime)
{
    if (is_live(runtime))
        output_flush(runtime->output);
}

void runtime_send_text(struct runtime *runtime)
{
    if (is_live(runtime))
        output_send(runtime->output);
}

void runtime_publish(struct runtime *runtime, const char *type, struct message message)
{
    if (!is_live(runtime))
        return;
    output_send(runtime->output);
    channels_publish(runtime->channels, type, message);
}

void runtime_parent_header(struct runtime *runtime, struct buffer *header)
{
    if (is_live(runtime))
        channels_get_parent(runtime->channels, header);
}

bool runtime_was_interrupted(const struct runtime *runtime)
{
    return runtime->interrupted;
}

void runtime_last_words(void)
{
    fatal_rescue();
}

void runtime_ask(struct runtime *runtime, struct span prompt, bool password)
{
    /* An answer to a question that was interrupted is no answer to this one. */
    for (struct message *stale; (stale = channels_receive(runtime->channels, CHANNEL_STDIN));)
        message_freep(&stale);

    AUTO(buffer_free) struct buffer content = {0};
    buffer_printf(&content, "{\"password\":%s,\"prompt\":", emit_flag(password));
    emit_string(&content, prompt);
    buffer_add_text(&content, "}");
    output_send(runtime->output);

    /* A new kernel's first cell can come before its client has connected this channel. */
    for (int waited_ms = 0; waited_ms < CONNECT_PATIENCE_MS; waited_ms++) {
        if (channels_reply(runtime->channels, CHANNEL_STDIN, runtime->request, "input_request",
                           buffer_span(&content)))
            return;
        usleep(1000);
    }
}

bool runtime_await_answer(struct runtime *runtime, struct buffer *line)
{
    struct pollfd readable = {channels_fd(runtime->channels, CHANNEL_STDIN), POLLIN, 0};
    for (;;) {
        AUTO(message_freep)
        struct message *reply = channels_receive(runtime->channels, CHANNEL_STDIN);
        if (reply != NULL && scan_is(message_type(reply), "input_reply")) {
            scan_decode(scan_member(reply->content, "value"), line);
            return true;
        }
        /* The timeout covers a signal that lands just before the poll. */
        if (reply == NULL && poll(&readable, 1, 100) <= 0)
            return false;
    }
}
