/* The functions of runtime.h that engines call while they run a cell: output and input. */
#include "kernels/runtime/fatal.h"
#include "kernels/runtime/internal.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/system.h"

#include <poll.h>
#include <sys/param.h>

enum {
    STDIN_CONNECT_TIMEOUT_MS = 2000,
    INPUT_POLL_TIMEOUT_MS = 100,
};

static bool can_use_channels(const struct runtime *runtime)
{
    return runtime->is_serving && !runtime_in_forked_child();
}

/* Writes text a batch at a time, so that a long text is not copied whole into iopub's queue. */
static void write_in_pieces(struct runtime *runtime, enum stream stream, struct span text)
{
    /* An interrupt takes effect only after this call, so the rest of the text must not wait. */
    bool was_eased = runtime->backpressure.is_eased;
    for (size_t done = 0; done < text.size; done += BATCH_SIZE) {
        struct span piece = {text.data + done, MIN(text.size - done, (size_t)BATCH_SIZE)};
        if (runtime->backpressure.is_eased == was_eased)
            backpressure_wait(&runtime->backpressure, runtime->channels, piece.size);
        output_write(runtime->output, stream, piece);
    }
}

void runtime_write(struct runtime *runtime, enum stream stream, struct span text)
{
    if (can_use_channels(runtime))
        write_in_pieces(runtime, stream, text);
    else
        system_write(STDOUT_FILENO + (int)stream, text);
}

void runtime_flush(struct runtime *runtime)
{
    if (can_use_channels(runtime))
        output_flush(runtime->output);
}

void runtime_send_text(struct runtime *runtime)
{
    if (!can_use_channels(runtime))
        return;
    backpressure_wait(&runtime->backpressure, runtime->channels, 0);
    output_send(runtime->output);
}

void runtime_publish(struct runtime *runtime, const char *type, struct message message)
{
    if (!can_use_channels(runtime))
        return;

    /* An error ends its cell, and must not keep the reply back. */
    if (strcmp(type, "error") != 0)
        backpressure_wait(&runtime->backpressure, runtime->channels, message.content.size);
    output_send(runtime->output);
    channels_publish(runtime->channels, type, message);
}

void runtime_parent_header(struct runtime *runtime, struct buffer *header)
{
    if (can_use_channels(runtime))
        channels_get_parent(runtime->channels, header);
}

bool runtime_was_interrupted(const struct runtime *runtime)
{
    return runtime->was_interrupted;
}

void runtime_flush_before_exit(void)
{
    fatal_flush_output();
}

/* Discards waiting input replies. They answer earlier prompts, which were interrupted. */
static void discard_stale_input(struct runtime *runtime)
{
    for (;;) {
        AUTO(message_freep)
        struct message *stale = channels_receive(runtime->channels, CHANNEL_STDIN);
        if (stale == NULL)
            return;
    }
}

void runtime_request_input(struct runtime *runtime, struct span prompt, bool password)
{
    discard_stale_input(runtime);

    AUTO(buffer_free) struct buffer content = {0};
    emit_begin_object(&content);
    emit_bool_member(&content, "password", password);
    emit_string_member(&content, "prompt", prompt);
    emit_end_object(&content);
    output_send(runtime->output);

    /* Retry, since a kernel's first cell can arrive before the client has connected to stdin. */
    for (int waited_ms = 0; waited_ms < STDIN_CONNECT_TIMEOUT_MS; waited_ms++) {
        if (channels_reply(runtime->channels, CHANNEL_STDIN, runtime->request, "input_request",
                           buffer_span(&content)))
            return;
        usleep(1000);
    }
}

bool runtime_await_input(struct runtime *runtime, struct buffer *line)
{
    struct pollfd readable = {
        .fd = channels_fd(runtime->channels, CHANNEL_STDIN),
        .events = POLLIN,
    };
    for (;;) {
        AUTO(message_freep)
        struct message *reply = channels_receive(runtime->channels, CHANNEL_STDIN);
        if (reply != NULL && scan_is(message_type(reply), "input_reply")) {
            scan_decode(scan_member(reply->content, "value"), line);
            return true;
        }
        /* Without the timeout, a signal that arrives just before poll() would go unnoticed. */
        if (reply == NULL && poll(&readable, 1, INPUT_POLL_TIMEOUT_MS) <= 0)
            return false;
    }
}
