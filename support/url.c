#include "support/url.h"

#include "support/memory.h"

#include <ctype.h>

char *url_encode(const char *text)
{
    struct buffer encoded = {0};
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        if (isalnum(*at) || strchr("-._~", *at) != NULL)
            buffer_add(&encoded, at, 1);
        else
            buffer_printf(&encoded, "%%%02X", *at);
    }
    return buffer_text(&encoded);
}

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

char *url_decode_query_text(const char *text)
{
    AUTO(freep) char *spaced = text_copy(text);
    for (char *plus = strchr(spaced, '+'); plus != NULL; plus = strchr(plus, '+'))
        *plus = ' ';
    struct buffer decoded = {0};
    url_decode(span_of(spaced), &decoded);
    return buffer_text(&decoded);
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
        *value = url_decode_query_text(encoded);
        break;
    }
    return true;
}

char *url_host_name(const char *authority)
{
    AUTO(freep) char *folded = text_normalize(authority);
    bool is_bracketed = folded[0] == '[';
    const char *name = is_bracketed ? folded + 1 : folded;
    size_t size = strcspn(name, is_bracketed ? "]" : ":");
    if (size > 0 && name[size - 1] == '.')
        size--;
    return memory_check(strndup(name, size));
}

bool url_is_in_domain(const char *name, const char *domain)
{
    if (strlen(name) < strlen(domain))
        return false;
    const char *end = name + strlen(name) - strlen(domain);
    return strcmp(end, domain) == 0 && (end == name || end[-1] == '.');
}
