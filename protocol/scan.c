/* The part of the scanner that reads validated text. The validation is in scan_check.c. */
#include "protocol/scan.h"

#include "protocol/utf8.h"

/*
 * Returns the position after the string whose opening quote is at `at`. A quote ends the string if
 * an even number of backslashes precedes it.
 */
static const char *skip_string(const char *at, const char *end)
{
    for (;;) {
        at = memchr(at + 1, '"', (size_t)(end - at - 1));
        size_t backslashes = 0;
        while (*(at - backslashes - 1) == '\\')
            backslashes++;
        if (backslashes % 2 == 0)
            return at + 1;
    }
}

static bool ends_scalar(char c)
{
    return c <= ' ' || c == ',' || c == ']' || c == '}';
}

const char *scan_skip_token(const char *at, const char *end)
{
    if (*at == '"')
        return skip_string(at, end);
    while (at < end && !ends_scalar(*at))
        at++;
    return at;
}

static const char *skip_value(const char *at, const char *end)
{
    if (*at != '[' && *at != '{')
        return scan_skip_token(at, end);

    size_t depth = 0;
    do {
        if (*at == '[' || *at == '{')
            depth++;
        else if (*at == ']' || *at == '}')
            depth--;
        at = *at == '"' ? skip_string(at, end) : at + 1;
    } while (depth > 0);
    return at;
}

enum scan_type scan_type(struct span value)
{
    switch (value.size > 0 ? value.data[0] : '\0') {
    case '\0':
        return SCAN_ABSENT;
    case 'n':
        return SCAN_NULL;
    case 'f':
        return SCAN_FALSE;
    case 't':
        return SCAN_TRUE;
    case '"':
        return SCAN_STRING;
    case '[':
        return SCAN_ARRAY;
    case '{':
        return SCAN_OBJECT;
    default:
        return SCAN_NUMBER;
    }
}

/* Returns the text between the value's brackets or quotes. A value of another type gives none. */
static struct scan_cursor contents_of(struct span value, enum scan_type type)
{
    if (scan_type(value) != type)
        return (struct scan_cursor){0};
    return (struct scan_cursor){value.data + 1, value.data + value.size - 1};
}

struct scan_cursor scan_items(struct span array)
{
    return contents_of(array, SCAN_ARRAY);
}

struct scan_cursor scan_members(struct span object)
{
    return contents_of(object, SCAN_OBJECT);
}

bool scan_next_item(struct scan_cursor *cursor, struct span *item)
{
    const char *at = cursor->at;
    while (at != cursor->end && (*at <= ' ' || *at == ',' || *at == ':'))
        at++;
    if (at == cursor->end)
        return false;
    cursor->at = skip_value(at, cursor->end);
    *item = (struct span){at, (size_t)(cursor->at - at)};
    return true;
}

bool scan_next_member(struct scan_cursor *cursor, struct span *key, struct span *value)
{
    if (!scan_next_item(cursor, key))
        return false;
    return scan_next_item(cursor, value);
}

struct span scan_member(struct span object, const char *name)
{
    struct span key;
    struct span value;
    for (struct scan_cursor cursor = scan_members(object); scan_next_member(&cursor, &key, &value);)
        if (scan_is(key, name))
            return value;
    return (struct span){0};
}

bool scan_is(struct span value, const char *text)
{
    if (scan_type(value) != SCAN_STRING)
        return false;
    struct span raw = {value.data + 1, value.size - 2};
    if (memchr(raw.data, '\\', raw.size) == NULL)
        return span_equals(raw, span_of(text));

    AUTO(buffer_free) struct buffer decoded = {0};
    scan_decode(value, &decoded);
    return span_equals(buffer_span(&decoded), span_of(text));
}

bool scan_bool(struct span value, bool fallback)
{
    enum scan_type type = scan_type(value);
    if (type != SCAN_TRUE && type != SCAN_FALSE)
        return fallback;
    return type == SCAN_TRUE;
}

/* Returns the UTF-16 code unit of the \uXXXX escape at `at`. */
static uint32_t code_unit(const char *at)
{
    char digits[] = {at[2], at[3], at[4], at[5], '\0'};
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* Returns the code point of the escape or surrogate pair at *at, and advances *at past it. */
static uint32_t decode_escape(const char **at, const char *end)
{
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";

    const char *escape = *at;
    if (escape[1] != 'u') {
        *at += 2;
        return (uint32_t)meanings[strchr(letters, escape[1]) - letters];
    }

    *at += 6;
    uint32_t first = code_unit(escape);
    if (first < 0xd800 || first > 0xdfff)
        return first;
    uint32_t second = *at < end && (*at)[0] == '\\' && (*at)[1] == 'u' ? code_unit(*at) : 0;
    if (first > 0xdbff || second < 0xdc00 || second > 0xdfff)
        return UTF8_REPLACEMENT;
    *at += 6;
    return 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
}

void scan_decode(struct span value, struct buffer *out)
{
    struct scan_cursor rest = contents_of(value, SCAN_STRING);
    while (rest.at != rest.end) {
        const char *escape = memchr(rest.at, '\\', (size_t)(rest.end - rest.at));
        const char *stop = escape != NULL ? escape : rest.end;
        buffer_add(out, rest.at, (size_t)(stop - rest.at));
        rest.at = stop;
        if (escape != NULL) {
            char *room = buffer_reserve(out, UTF8_MAX_SIZE);
            out->size += utf8_encode(decode_escape(&rest.at, rest.end), room);
        }
    }
}
