#include "server/jupyter/framing.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"

#include <stdio.h>

enum {
    V1_FIXED_PARTS = 5 /* the channel, and the four JSON parts */
};

static const char *const json_names[] = {"header", "parent_header", "metadata", "content"};

/* Tables of offsets. One of v1 is little-endian, and has one more offset for the frame's end. */

static size_t number_size(bool is_v1)
{
    return is_v1 ? sizeof(uint64_t) : sizeof(uint32_t);
}

static uint64_t read_number(struct span frame, size_t index, bool is_v1)
{
    size_t size = number_size(is_v1);
    const unsigned char *bytes = (const unsigned char *)frame.data + index * size;
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[is_v1 ? size - 1 - i : i];
    return number;
}

static void add_number(struct buffer *out, uint64_t number, bool is_v1)
{
    size_t size = number_size(is_v1);
    for (size_t i = 0; i < size; i++)
        buffer_add(out, &(unsigned char){(unsigned char)(number >> 8 * (is_v1 ? i : size - 1 - i))},
                   1);
}

/* Sets *parts, which the caller frees even after a failure. */
static bool split_frame(struct span frame, bool is_v1, struct span **parts, size_t *count)
{
    size_t room = frame.size / number_size(is_v1);
    uint64_t offset_count = room > 0 ? read_number(frame, 0, is_v1) : 0;
    if (offset_count >= room || offset_count < (is_v1 ? V1_FIXED_PARTS + 1 : 1))
        return false;
    *count = is_v1 ? offset_count - 1 : offset_count;
    *parts = memory_check(calloc(*count, sizeof **parts));
    for (size_t i = 0; i < *count; i++) {
        uint64_t start = read_number(frame, 1 + i, is_v1);
        uint64_t end = i + 1 < offset_count ? read_number(frame, 2 + i, is_v1) : frame.size;
        if (start > end || end > frame.size)
            return false;
        (*parts)[i] = (struct span){frame.data + start, end - start};
    }
    return true;
}

static void join_frame(struct buffer *out, bool is_v1, struct span_array first,
                       struct span_array rest)
{
    size_t count = first.count + rest.count;
    size_t offset_count = is_v1 ? count + 1 : count;
    size_t offset = (1 + offset_count) * number_size(is_v1);
    add_number(out, offset_count, is_v1);
    for (size_t i = 0; i < offset_count; i++) {
        add_number(out, offset, is_v1);
        if (i < count)
            offset += (i < first.count ? first.items[i] : rest.items[i - first.count]).size;
    }
    for (size_t i = 0; i < count; i++) {
        struct span part = i < first.count ? first.items[i] : rest.items[i - first.count];
        buffer_add(out, part.data, part.size);
    }
}

/* Decoding. */

static void set_channel(struct framed_message *decoded, struct span name)
{
    if (name.size < sizeof decoded->channel)
        snprintf(decoded->channel, sizeof decoded->channel, "%.*s", (int)name.size, name.data);
}

static bool decode_default(struct span text, struct framed_message *decoded,
                           struct span json[SIGNED_PARTS])
{
    if (!scan_check(&text))
        return false;
    for (size_t i = 0; i < SIGNED_PARTS; i++) {
        json[i] = scan_member(text, json_names[i]);
        if (scan_type(json[i]) <= SCAN_NULL)
            json[i] = span_of("{}");
    }
    AUTO(buffer_free) struct buffer channel = {0};
    scan_decode(scan_member(text, "channel"), &channel);
    set_channel(decoded, channel.size > 0 ? buffer_span(&channel) : span_of("shell"));
    return true;
}

static bool decode_parts(struct span frame, bool is_text, bool is_v1,
                         struct framed_message *decoded, struct span json[SIGNED_PARTS])
{
    if (is_text)
        return decode_default(frame, decoded, json);
    size_t count;
    if (!split_frame(frame, is_v1, &decoded->parts, &count))
        return false;
    size_t fixed_count = is_v1 ? V1_FIXED_PARTS : 1;
    decoded->message.buffers =
        (struct span_array){decoded->parts + fixed_count, count - fixed_count};
    if (!is_v1)
        return decode_default(decoded->parts[0], decoded, json);
    set_channel(decoded, decoded->parts[0]);
    for (size_t i = 0; i < SIGNED_PARTS; i++) {
        json[i] = decoded->parts[1 + i];
        if (!scan_check(&json[i]))
            return false;
    }
    return true;
}

static bool has_text(struct span header, const char *name)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(scan_member(header, name), &text);
    return text.size > 0 && strlen(buffer_text(&text)) == text.size;
}

bool framing_decode(struct span frame, bool is_text, bool is_v1, struct framed_message *decoded,
                    struct error *err)
{
    struct span json[SIGNED_PARTS];
    if (!decode_parts(frame, is_text, is_v1, decoded, json))
        return error_set(err, ERROR_MALFORMED, "it has bad offsets or bad JSON");
    for (size_t i = 0; i < SIGNED_PARTS; i++)
        if (scan_type(json[i]) != SCAN_OBJECT)
            return error_set(err, ERROR_MALFORMED, "its %s is not an object", json_names[i]);
    if (!has_text(json[PART_HEADER], "msg_id") || !has_text(json[PART_HEADER], "msg_type"))
        return error_set(err, ERROR_MALFORMED, "its header lacks msg_id or msg_type");
    decoded->message.header = json[PART_HEADER];
    decoded->message.parent = json[PART_PARENT];
    decoded->message.metadata = json[PART_METADATA];
    decoded->message.content = json[PART_CONTENT];
    return true;
}

void framed_message_free(struct framed_message *decoded)
{
    free(decoded->parts);
}

/* Encoding. The JSON is rewritten, because a kernel may send NaN or bytes that are not UTF-8. */

static struct span json_part(const struct message *message, size_t index)
{
    const struct span parts[] = {message->header, message->parent, message->metadata,
                                 message->content};
    return parts[index].size > 0 ? parts[index] : span_of("{}");
}

static void emit_default(struct buffer *out, const char *channel, const struct message *message)
{
    emit_begin_object(out);
    emit_value_member(out, "msg_id", scan_member(message->header, "msg_id"));
    emit_value_member(out, "msg_type", message_type(message));
    emit_text_member(out, "channel", channel);
    for (size_t i = 0; i < SIGNED_PARTS; i++)
        emit_value_member(out, json_names[i], json_part(message, i));
    if (message->buffers.count == 0)
        emit_value_member(out, "buffers", span_of("[]"));
    emit_end_object(out);
}

bool framing_encode(struct buffer *out, bool is_v1, const char *channel,
                    const struct message *message)
{
    if (!is_v1 && message->buffers.count == 0) {
        emit_default(out, channel, message);
        return true;
    }
    struct buffer json[SIGNED_PARTS] = {0};
    struct span parts[V1_FIXED_PARTS] = {span_of(channel)};
    if (is_v1) {
        for (size_t i = 0; i < SIGNED_PARTS; i++) {
            emit_value(&json[i], json_part(message, i));
            parts[1 + i] = buffer_span(&json[i]);
        }
    } else {
        emit_default(&json[0], channel, message);
        parts[0] = buffer_span(&json[0]);
    }
    join_frame(out, is_v1, (struct span_array){parts, is_v1 ? V1_FIXED_PARTS : 1},
               message->buffers);
    for (size_t i = 0; i < SIGNED_PARTS; i++)
        buffer_free(&json[i]);
    return false;
}
