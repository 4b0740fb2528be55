/*
 * The part of the scanner (scan.h) that validates untrusted text. Each check_* function reads one
 * piece of the JSON grammar at `at`. It returns the position after that piece, or NULL if the text
 * is invalid.
 */
#include "protocol/scan.h"
#include "protocol/unescaped.h"

#include <ctype.h>

static const char *skip_space(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

static bool starts_with(const char *at, const char *end, char c)
{
    return at < end && *at == c;
}

/* Checks an escape. `at` is the position after the backslash. */
static const char *check_escape(const char *at, const char *end)
{
    if (at == end || *at == '\0')
        return NULL;
    if (*at != 'u')
        return *at == 'n' || strchr("\"\\/bfrt", *at) != NULL ? at + 1 : NULL;
    for (int i = 1; i <= 4; i++)
        if (at + i == end || !isxdigit((unsigned char)at[i]))
            return NULL;
    return at + 5;
}

static const char *check_string(const char *at, const char *end)
{
    if (!starts_with(at, end, '"'))
        return NULL;
    at++;
    while (at != NULL) {
        at = skip_unescaped(at, end, false);
        if (starts_with(at, end, '"'))
            return at + 1;
        at = starts_with(at, end, '\\') ? check_escape(at + 1, end) : NULL;
    }
    return NULL;
}

static const char *check_digits(const char *at, const char *end)
{
    const char *first = at;
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at > first ? at : NULL;
}

static const char *check_number(const char *at, const char *end)
{
    if (starts_with(at, end, '-'))
        at++;
    at = starts_with(at, end, '0') ? at + 1 : check_digits(at, end);
    if (at != NULL && starts_with(at, end, '.'))
        at = check_digits(at + 1, end);
    if (at != NULL && (starts_with(at, end, 'e') || starts_with(at, end, 'E'))) {
        at++;
        if (starts_with(at, end, '+') || starts_with(at, end, '-'))
            at++;
        at = check_digits(at, end);
    }
    return at;
}

static const char *check_scalar(const char *at, const char *end)
{
    static const char *const literals[] = {"null", "true", "false", "NaN", "Infinity", "-Infinity"};

    if (starts_with(at, end, '"'))
        return check_string(at, end);
    const char *after = check_number(at, end);
    for (size_t i = 0; after == NULL && i < COUNT_OF(literals); i++) {
        size_t size = strlen(literals[i]);
        if ((size_t)(end - at) >= size && memcmp(at, literals[i], size) == 0)
            after = at + size;
    }
    return after;
}

/* Checks a member's key and its colon, and skips the white space before the member's value. */
static const char *check_key(const char *at, const char *end)
{
    at = check_string(at, end);
    if (at == NULL)
        return NULL;
    at = skip_space(at, end);
    return starts_with(at, end, ':') ? skip_space(at + 1, end) : NULL;
}

/*
 * Checks a whole value, and skips the white space after it. Keeps the open arrays and objects on an
 * explicit stack instead of recursing, so that deep nesting cannot overflow the call stack.
 */
static const char *check_value(const char *at, const char *end)
{
    char closing_brackets[SCAN_MAX_DEPTH];
    size_t depth = 0;

    for (;;) {
        if (depth > 0 && closing_brackets[depth - 1] == '}') {
            at = check_key(at, end);
            if (at == NULL)
                return NULL;
        }

        if (starts_with(at, end, '[') || starts_with(at, end, '{')) {
            if (depth == SCAN_MAX_DEPTH)
                return NULL;
            closing_brackets[depth++] = *at == '[' ? ']' : '}';
            at = skip_space(at + 1, end);
            if (!starts_with(at, end, closing_brackets[depth - 1]))
                continue;
        } else {
            at = check_scalar(at, end);
            if (at == NULL)
                return NULL;
        }

        /* A value has ended. Close the arrays and objects that end here, then expect a comma. */
        at = skip_space(at, end);
        for (; depth > 0 && starts_with(at, end, closing_brackets[depth - 1]); depth--)
            at = skip_space(at + 1, end);
        if (depth == 0)
            return at;
        if (!starts_with(at, end, ','))
            return NULL;
        at = skip_space(at + 1, end);
    }
}

bool scan_check(struct span *text)
{
    if (text->size == 0)
        return false;
    const char *end = text->data + text->size;
    if (check_value(skip_space(text->data, end), end) != end)
        return false;
    *text = span_trim(*text);
    return true;
}
