/*
 * Fuzzes the parsing of a streaming Connect request: its frame, the JSON message inside, and that
 * message's "depth" and "path" members.
 */
#include "protocol/document.h"
#include "server/workspace/connect.h"
#include "server/workspace/paths.h"
#include "support/tests/fuzzing.h"

static void fuzz(struct span input)
{
    struct span message = input;
    struct error err;
    if (connect_parse_frame(input, &message, &err)) {
        AUTO(buffer_free) struct buffer rebuilt = {0};
        connect_add_frame(&rebuilt, message);
        require(span_equals(buffer_span(&rebuilt), input));
    }

    json_auto_t *object = NULL;
    const char *given;
    AUTO(freep) char *path = NULL;
    long depth;
    if (!document_parse(message, &object, &err))
        return;
    if (connect_get_number(object, "depth", 9, &depth, &err))
        require(depth >= 0 && depth <= 9);
    AUTO(buffer_free) struct buffer bytes = {0};
    if (connect_get_bytes(object, "path", &bytes, &err))
        require(bytes.size <= message.size);
    if (connect_get_text(object, "path", &given, &err) && path_resolve(given, "/home", &path, &err))
        require(path[0] == '/' && strstr(path, "//") == NULL && strstr(path, "/../") == NULL);
}
