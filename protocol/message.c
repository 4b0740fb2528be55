#include "protocol/message.h"

#include "protocol/scan.h"
#include "support/memory.h"

#include <zmq.h>

static const char delimiter[] = "<IDS|MSG>";

/* Frames are chained because a zmq_msg_t must not move: a small one holds its bytes itself. */
struct frame {
    zmq_msg_t body;
    struct frame *previous;
};

struct received {
    struct message view;
    struct frame *last;
    struct span *spans; /* one for each frame */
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

/* ZeroMQ delivers all of a message's frames or none. */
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

static bool unpack(struct received *received, const struct signer *signer, struct error *err)
{
    struct span *frames = received->spans;
    size_t ids = 0;
    while (ids < received->count && !span_equals(frames[ids], span_of(delimiter)))
        ids++;
    size_t fixed = ids + 2 + SIGNED_PARTS;
    if (received->count < fixed)
        return error_set(err, ERROR_MALFORMED, "it lacks the frames of a Jupyter message");

    struct span *parts = frames + ids + 2;
    if (!signer_verify(signer, parts, frames[ids + 1]))
        return error_set(err, ERROR_INVALID, "its signature is wrong");
    if (!check_parts(parts, err))
        return false;

    received->view = (struct message){
        .route = {frames, ids},
        .header = parts[0],
        .parent = parts[1],
        .metadata = parts[2],
        .content = parts[3],
        .buffers = {frames + fixed, received->count - fixed},
    };
    return true;
}

enum receipt message_receive(void *socket, const struct signer *signer, struct message **message,
                             struct error *err)
{
    struct received *received = receive_frames(socket);
    if (received == NULL)
        return RECEIPT_NONE;

    *message = &received->view;
    if (unpack(received, signer, err))
        return RECEIPT_MESSAGE;
    message_freep(message);
    return RECEIPT_DROPPED;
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

struct counted_frame {
    atomic_size_t *unsent_size;
    size_t size;
    char bytes[];
};

/* On whichever thread is done with it last. */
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
    *frame = (struct counted_frame){unsent_size, content.size};
    memcpy(frame->bytes, content.data, content.size);
    *unsent_size += content.size;
    AUTO(zmq_msg_close) zmq_msg_t part;
    if (zmq_msg_init_data(&part, frame->bytes, frame->size, release_frame, frame) < 0)
        memory_exhausted();
    return TEMP_FAILURE_RETRY(
               zmq_msg_send(&part, socket, ZMQ_DONTWAIT | (more_follow ? ZMQ_SNDMORE : 0))) >= 0;
}

static struct span or_empty(struct span object)
{
    return object.size > 0 ? object : span_of("{}");
}

bool message_send(void *socket, const struct signer *signer, const struct message *message,
                  struct error *err)
{
    const struct span parts[SIGNED_PARTS] = {
        or_empty(message->header),
        or_empty(message->parent),
        or_empty(message->metadata),
        or_empty(message->content),
    };
    char hex[SIGNATURE_SIZE];
    const struct span seal[] = {span_of(delimiter), signer_sign(signer, parts, hex)};

    if (!send_frames(socket, message->route.items, message->route.count, true) ||
        !send_frames(socket, seal, COUNT_OF(seal), true) ||
        !send_frames(socket, parts, SIGNED_PARTS - 1, true) ||
        !send_content(socket, parts[SIGNED_PARTS - 1], message->unsent_size,
                      message->buffers.count > 0) ||
        !send_frames(socket, message->buffers.items, message->buffers.count, false))
        return error_errno(err, "cannot send a message");
    return true;
}

struct span message_type(const struct message *message)
{
    return scan_member(message->header, "msg_type");
}

bool message_answers(const struct message *message, const char *request_id)
{
    return scan_is(scan_member(message->parent, "msg_id"), request_id);
}
