#include "support/url.h"

#include "support/memory.h"

#include <ctype.h>

static bool starts_with_escape(const char *at, const char *end)
{
    return end - at >= 3 && at[0] == '%' && isxdigit((unsigned char)at[1]) &&
           isxdigit((unsigned char)at[2]);
}

void url_decode(struct span text, struct buffer *out)
{
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        if (starts_with_escape(at, end)) {
            char byte = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            buffer_add(out, &byte, 1);
            at += 3;
        } else {
            buffer_add(out, at++, 1);
        }
    }
}

bool url_query_parameter(const char *query, const char *name, char **value, struct error *err)
{
    AUTO(freep) char *copy = text_copy(query);
    *value = NULL;
    for (char *rest = copy, *encoded; (encoded = strsep(&rest, "&")) != NULL;) {
        const char *key = strsep(&encoded, "=");
        if (strcmp(key, name) != 0 || encoded == NULL || encoded[0] == '\0')
            continue;
        if (strstr(encoded, "%00") != NULL)
            return error_set(err, ERROR_INVALID, "%s must not hold NUL", name);

        for (char *plus = strchr(encoded, '+'); plus != NULL; plus = strchr(plus, '+'))
            *plus = ' ';
        struct buffer decoded = {0};
        url_decode(span_of(encoded), &decoded);
        *value = buffer_text(&decoded);
        break;
    }
    return true;
}
