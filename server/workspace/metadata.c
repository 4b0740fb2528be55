#include "server/workspace/metadata.h"

#include "protocol/emit.h"
#include "support/memory.h"

#include <sys/xattr.h>

#define HEADER_PREFIX "X-Metadata-"
#define ATTRIBUTE_PREFIX "user.e2b."

enum {
    MAX_KEY_SIZE = 246,         /* Linux allows 255 bytes for a name, including ATTRIBUTE_PREFIX */
    MAX_TOTAL_SIZE = 4096,      /* for all the keys and values of a file together */
    MAX_NAMES_SIZE = 64 * 1024, /* the most that listxattr returns */
};

static bool is_printable(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return *text == '\0';
}

bool metadata_from_headers(struct http_request *request, struct list *pairs, struct error *err)
{
    size_t total = 0;
    for (size_t i = 0; i < request->headers->count; i++) {
        const struct http_header *header = &request->headers->items[i];
        if (strncasecmp(header->name, HEADER_PREFIX, strlen(HEADER_PREFIX)) != 0)
            continue;
        const char *key = header->name + strlen(HEADER_PREFIX);
        total += strlen(key) + strlen(header->value);
        if (key[0] == '\0' || strlen(key) > MAX_KEY_SIZE)
            return error_set(err, ERROR_INVALID, "a metadata key has 1 to %d bytes", MAX_KEY_SIZE);
        if (!is_printable(key) || !is_printable(header->value))
            return error_set(err, ERROR_INVALID, "the metadata %s must be printable ASCII", key);
        if (total > MAX_TOTAL_SIZE)
            return error_set(err, ERROR_INVALID, "the metadata is over %d bytes", MAX_TOTAL_SIZE);
        list_add(pairs, text_normalize(key));
        list_add(pairs, text_copy(header->value));
    }
    return true;
}

bool metadata_write(int fd, const struct list *pairs)
{
    for (size_t i = 0; i < pairs->count; i += 2) {
        AUTO(freep) char *name = text_format(ATTRIBUTE_PREFIX "%s", pairs->items[i]);
        if (fsetxattr(fd, name, pairs->items[i + 1], strlen(pairs->items[i + 1]), 0) < 0)
            return false;
    }
    return true;
}

void metadata_read(const char *path, struct list *pairs)
{
    if (listxattr(path, NULL, 0) <= 0)
        return;
    char names[MAX_NAMES_SIZE];
    ssize_t names_size = listxattr(path, names, sizeof names);
    for (const char *name = names; name - names < names_size; name += strlen(name) + 1) {
        if (!text_starts_with(name, ATTRIBUTE_PREFIX))
            continue;
        char value[MAX_TOTAL_SIZE];
        ssize_t size = getxattr(path, name, value, sizeof value);
        if (size < 0)
            continue;
        list_add(pairs, text_copy(name + strlen(ATTRIBUTE_PREFIX)));
        list_add(pairs, memory_check(strndup(value, (size_t)size)));
    }
}

void metadata_emit_member(struct buffer *json, const char *path)
{
    AUTO(list_free) struct list pairs = {0};
    metadata_read(path, &pairs);
    if (pairs.count == 0)
        return;
    emit_key(json, "metadata");
    emit_begin_object(json);
    for (size_t i = 0; i < pairs.count; i += 2)
        emit_text_member(json, pairs.items[i], pairs.items[i + 1]);
    emit_end_object(json);
}
