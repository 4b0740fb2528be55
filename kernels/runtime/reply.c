#include "kernels/runtime/reply.h"

#include "protocol/emit.h"
#include "protocol/scan.h"

void reply_add_members(struct buffer *reply, struct span object)
{
    struct scan_cursor cursor = scan_members(object);
    struct span key;
    struct span value;
    while (scan_next_member(&cursor, &key, &value)) {
        emit_scanned_key(reply, key);
        emit_value(reply, value);
    }
}

void reply_add_empty_object(struct buffer *reply, const char *name)
{
    emit_key(reply, name);
    emit_begin_object(reply);
    emit_end_object(reply);
}

void reply_add_empty_array(struct buffer *reply, const char *name)
{
    emit_key(reply, name);
    emit_begin_array(reply);
    emit_end_array(reply);
}
