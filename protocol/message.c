#include "protocol/message.h"

#include "protocol/scan.h"
#include "support/memory.h"

#include <zmq.h>

static const char delimiter[] = "<IDS|MSG>";

/*
 * One received frame. Frames form a linked list rather than a growing array, because a zmq_msg_t
 * must not move: a small frame stores its bytes inside the zmq_msg_t.
 */
struct frame {
    zmq_msg_t body;
    struct frame *previous;
};

/* A received message, together with the frames that its spans point into. */
struct received {
    struct message view;
    struct frame *last;
    struct span *spans; /* the bytes of each frame, in the order of arrival */
    size_t count;
};

void message_freep(struct message **message)
{
    if (*message == NULL)
        return;
    struct received *received = CONTAINER_OF(*message, struct received, view);
    for (struct frame *frame = received->last, *previous; frame != NULL; frame = previous) {
        previous = frame->previous;
        zmq_msg_close(&frame->body);
        free(frame);
    }
    free(received->spans);
    free(received);
    *message = NULL;
}

static bool receive_frame(void *socket, zmq_msg_t *body)
{
    zmq_msg_init(body);
    return TEMP_FAILURE_RETRY(zmq_msg_recv(body, socket, ZMQ_DONTWAIT)) >= 0;
}

/*
 * Receives all frames of one message, or returns NULL if no message is waiting. ZeroMQ delivers a
 * message whole, so only the first frame can be missing.
 */
static struct received *receive_frames(void *socket)
{
    zmq_msg_t body;
    if (!receive_frame(socket, &body))
        return NULL;

    struct received *received = NEW(struct received);
    do {
        struct frame *frame = NEW(struct frame);
        zmq_msg_init(&frame->body);
        zmq_msg_move(&frame->body, &body);
        frame->previous = received->last;
        received->last = frame;
        received->count++;
    } while (zmq_msg_more(&received->last->body) && receive_frame(socket, &body));

    received->spans = memory_check(calloc(received->count, sizeof *received->spans));
    struct span *span = received->spans + received->count;
    for (struct frame *frame = received->last; frame != NULL; frame = frame->previous)
        *--span = (struct span){zmq_msg_data(&frame->body), zmq_msg_size(&frame->body)};
    return received;
}

/* Validates the four JSON parts, and trims the white space around each part. */
static bool check_parts(struct span parts[SIGNED_PARTS], struct error *err)
{
    static const char *const names[] = {"header", "parent header", "metadata", "content"};

    for (size_t i = 0; i < SIGNED_PARTS; i++) {
        bool valid = scan_check(&parts[i]);
        /* Some kernels write null for a part that has nothing in it. */
        if (valid && scan_type(parts[i]) == SCAN_NULL)
            parts[i] = span_of("{}");
        if (!valid || scan_type(parts[i]) != SCAN_OBJECT)
            return error_set(err, ERROR_MALFORMED, "its %s is not a JSON object", names[i]);
    }
    if (scan_type(scan_member(parts[0], "msg_type")) != SCAN_STRING)
        return error_set(err, ERROR_MALFORMED, "its header has no msg_type");
    return true;
}

/* Verifies the frames, and fills in received->view. */
static bool parse_frames(struct received *received, const struct signer *signer, struct error *err)
{
    struct span *frames = received->spans;
    size_t id_count = 0;
    while (id_count < received->count && !span_equals(frames[id_count], span_of(delimiter)))
        id_count++;
    size_t signature = id_count + 1;
    size_t first_buffer = signature + 1 + SIGNED_PARTS;
    if (received->count < first_buffer)
        return error_set(err, ERROR_MALFORMED, "it lacks the frames of a Jupyter message");

    struct span *parts = frames + signature + 1;
    if (!signer_verify(signer, parts, frames[signature]))
        return error_set(err, ERROR_INVALID, "its signature is wrong");
    if (!check_parts(parts, err))
        return false;

    received->view = (struct message){
        .route = {frames, id_count},
        .header = parts[0],
        .parent = parts[1],
        .metadata = parts[2],
        .content = parts[3],
        .buffers = {frames + first_buffer, received->count - first_buffer},
    };
    return true;
}

/*
 * Returns true for an execute_input with a large content. Looks at the header's bytes without
 * parsing them, since the signature has not been checked.
 */
static bool is_large_echo(const struct received *received)
{
    static const char type[] = "\"execute_input\"";
    if (received->count < SIGNED_PARTS)
        return false;
    const struct span *parts = received->spans + received->count - SIGNED_PARTS;
    return parts[PART_CONTENT].size >= LARGE_MESSAGE_SIZE && parts[PART_HEADER].data != NULL &&
           memmem(parts[PART_HEADER].data, parts[PART_HEADER].size, type, strlen(type)) != NULL;
}

enum receive_result message_receive(void *socket, const struct signer *signer,
                                    struct message **message, struct error *err)
{
    struct received *received = receive_frames(socket);
    if (received == NULL)
        return RECEIVE_NONE;

    *message = &received->view;
    if (is_large_echo(received)) {
        message_freep(message);
        return RECEIVE_SKIPPED;
    }
    if (parse_frames(received, signer, err))
        return RECEIVE_OK;
    message_freep(message);
    return RECEIVE_DROPPED;
}

static bool send_frames(void *socket, const struct span *frames, size_t count, bool more_follow)
{
    for (size_t i = 0; i < count; i++) {
        int flags = ZMQ_DONTWAIT | (more_follow || i + 1 < count ? ZMQ_SNDMORE : 0);
        if (TEMP_FAILURE_RETRY(zmq_send(socket, frames[i].data, frames[i].size, flags)) < 0)
            return false;
    }
    return true;
}

/* A copy of a message's content, whose size counts in *unsent_size until ZeroMQ releases it. */
struct counted_frame {
    atomic_size_t *unsent_size;
    size_t size;
    char bytes[];
};

/* Frees a counted frame. ZeroMQ calls this on whichever thread is the last to use the frame. */
static void release_frame(void *bytes, void *arg)
{
    AUTO(freep) struct counted_frame *frame = arg;
    *frame->unsent_size -= frame->size;
}

static bool send_content(void *socket, struct span content, atomic_size_t *unsent_size,
                         bool more_follow)
{
    if (unsent_size == NULL)
        return send_frames(socket, &content, 1, more_follow);

    struct counted_frame *frame = memory_check(malloc(sizeof *frame + content.size));
    *frame = (struct counted_frame){.unsent_size = unsent_size, .size = content.size};
    memcpy(frame->bytes, content.data, content.size);
    *unsent_size += content.size;
    AUTO(zmq_msg_close) zmq_msg_t part;
    if (zmq_msg_init_data(&part, frame->bytes, frame->size, release_frame, frame) < 0)
        memory_exhausted();
    int flags = ZMQ_DONTWAIT | (more_follow ? ZMQ_SNDMORE : 0);
    return TEMP_FAILURE_RETRY(zmq_msg_send(&part, socket, flags)) >= 0;
}

static struct span or_empty_object(struct span object)
{
    return object.size > 0 ? object : span_of("{}");
}

/* Sends the frames of a message in order. On failure, errno says why. */
static bool sign_and_send(void *socket, const struct signer *signer, const struct message *message)
{
    const struct span parts[SIGNED_PARTS] = {
        or_empty_object(message->header),
        or_empty_object(message->parent),
        or_empty_object(message->metadata),
        or_empty_object(message->content),
    };
    char hex[SIGNATURE_SIZE];
    const struct span prefix[] = {span_of(delimiter), signer_sign(signer, parts, hex)};

    if (!send_frames(socket, message->route.items, message->route.count, true))
        return false;
    if (!send_frames(socket, prefix, COUNT_OF(prefix), true))
        return false;
    if (!send_frames(socket, parts, SIGNED_PARTS - 1, true))
        return false;
    bool has_buffers = message->buffers.count > 0;
    if (!send_content(socket, parts[SIGNED_PARTS - 1], message->unsent_size, has_buffers))
        return false;
    return send_frames(socket, message->buffers.items, message->buffers.count, false);
}

bool message_send(void *socket, const struct signer *signer, const struct message *message,
                  struct error *err)
{
    if (!sign_and_send(socket, signer, message))
        return error_errno(err, "cannot send a message");
    return true;
}

void signed_message_sign(struct signed_message *message, const struct signer *signer)
{
    struct span parts[SIGNED_PARTS];
    for (size_t i = 0; i < SIGNED_PARTS; i++) {
        if (message->parts[i].size == 0)
            buffer_add_text(&message->parts[i], "{}");
        parts[i] = buffer_span(&message->parts[i]);
    }
    message->signature[signer_sign(signer, parts, message->signature).size] = '\0';
}

static void free_bytes(void *bytes, void *arg)
{
    free(bytes);
}

/* Gives the buffer's memory to ZeroMQ as the next frame, and leaves the buffer empty. */
static bool send_buffer(void *socket, struct buffer *bytes, bool more_follow)
{
    AUTO(zmq_msg_close) zmq_msg_t frame;
    if (zmq_msg_init_data(&frame, bytes->data, bytes->size, free_bytes, NULL) < 0)
        memory_exhausted();
    *bytes = (struct buffer){0};
    int flags = ZMQ_DONTWAIT | (more_follow ? ZMQ_SNDMORE : 0);
    return TEMP_FAILURE_RETRY(zmq_msg_send(&frame, socket, flags)) >= 0;
}

bool signed_message_send(struct signed_message *message, void *socket, struct error *err)
{
    const struct span prefix[] = {span_of(delimiter), span_of(message->signature)};
    bool is_sent = send_frames(socket, prefix, COUNT_OF(prefix), true);
    for (size_t i = 0; is_sent && i < SIGNED_PARTS; i++)
        is_sent = send_buffer(socket, &message->parts[i], i + 1 < SIGNED_PARTS);
    if (!is_sent)
        return error_errno(err, "cannot send a message");
    return true;
}

void signed_message_free(struct signed_message *message)
{
    for (size_t i = 0; i < SIGNED_PARTS; i++)
        buffer_free(&message->parts[i]);
}

struct span message_type(const struct message *message)
{
    return scan_member(message->header, "msg_type");
}

bool message_has_parent(const struct message *message, const char *request_id)
{
    return scan_is(scan_member(message->parent, "msg_id"), request_id);
}
