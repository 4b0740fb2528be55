#include "protocol/emit.h"

#include "protocol/scan.h"
#include "protocol/unescaped.h"
#include "protocol/utf8.h"

#include <inttypes.h>
#include <sodium.h>
#include <sys/param.h>

/* Appends one UTF-16 code unit as a \uXXXX escape. */
static void emit_code_unit(struct buffer *out, uint32_t unit)
{
    static const char hex[] = "0123456789abcdef";
    const char escape[] = {
        '\\', 'u', hex[unit >> 12], hex[unit >> 8 & 15], hex[unit >> 4 & 15], hex[unit & 15],
    };
    buffer_add(out, escape, sizeof escape);
}

/* Appends a code point as a short escape such as \n, a \uXXXX escape, or a surrogate pair. */
static void emit_escape(struct buffer *out, uint32_t code)
{
    static const char letters[] = {
        ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\',
    };

    if (code < sizeof letters && letters[code] != '\0') {
        buffer_add(out, (char[]){'\\', letters[code]}, 2);
    } else if (code < 0x10000) {
        emit_code_unit(out, code);
    } else {
        emit_code_unit(out, 0xd800 + ((code - 0x10000) >> 10));
        emit_code_unit(out, 0xdc00 + (code & 0x3ff));
    }
}

void emit_string(struct buffer *out, struct span text)
{
    buffer_reserve(out, text.size + 2);
    buffer_add_text(out, "\"");
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        const char *stop = skip_unescaped(at, end, true);
        buffer_add(out, at, (size_t)(stop - at));
        at = stop;
        if (at < end)
            emit_escape(out, utf8_decode(&at, end));
    }
    buffer_add_text(out, "\"");
}

/* Returns the position of the first non-ASCII byte, or `end`. Tests eight bytes at a time. */
static const char *skip_ascii(const char *at, const char *end)
{
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        if ((word & 0x8080808080808080) != 0)
            break;
    }
    while (at < end && (unsigned char)*at < 0x80)
        at++;
    return at;
}

/*
 * Copies a JSON string that has passed scan_check. Its escapes are valid already, so only its non-
 * ASCII characters need escaping.
 */
static void emit_checked_string(struct buffer *out, const char *at, const char *end)
{
    while (at < end) {
        const char *stop = skip_ascii(at, end);
        buffer_add(out, at, (size_t)(stop - at));
        at = stop;
        if (at < end)
            emit_escape(out, utf8_decode(&at, end));
    }
}

/* Returns true if the token is NaN, Infinity or -Infinity. */
static bool is_not_finite(const char *token)
{
    return token[0] == 'N' || token[0] == 'I' || (token[0] == '-' && token[1] == 'I');
}

/*
 * Returns true if the value certainly has no line break, tab, non-ASCII byte, NaN or Infinity. That
 * holds for most values, and this test is far faster than walking through their tokens.
 */
static bool can_copy_unchanged(struct span value)
{
    unsigned char has_special_byte = 0;
    /* Non-ASCII bytes are negative here. The loop has no branch, so the compiler vectorises it. */
    for (size_t i = 0; i < value.size; i++)
        has_special_byte |= (signed char)value.data[i] < ' ';
    if (has_special_byte != 0)
        return false;
    return scan_type(value) == SCAN_STRING ||
           (memmem(value.data, value.size, "NaN", 3) == NULL &&
            memmem(value.data, value.size, "Infinity", 8) == NULL);
}

void emit_value(struct buffer *out, struct span value)
{
    if (can_copy_unchanged(value)) {
        buffer_add(out, value.data, value.size);
        return;
    }
    buffer_reserve(out, value.size);
    for (const char *at = value.data, *end = at + value.size; at < end;) {
        if (*at <= ' ') {
            at++;
        } else if (*at == ',' || *at == ':' || *at == '[' || *at == ']' || *at == '{' ||
                   *at == '}') {
            buffer_add(out, at++, 1);
        } else {
            const char *token = at;
            at = scan_skip_token(token, end);
            if (*token == '"')
                emit_checked_string(out, token, at);
            else if (is_not_finite(token))
                buffer_add_text(out, "null");
            else
                buffer_add(out, token, (size_t)(at - token));
        }
    }
}

void emit_time(struct buffer *out, struct timespec time)
{
    const time_t start_of_year_1 = -62135596800;
    const time_t end_of_year_9999 = 253402300799;
    time_t seconds = MIN(MAX(time.tv_sec, start_of_year_1), end_of_year_9999);
    struct tm utc;
    gmtime_r(&seconds, &utc);
    buffer_printf(out, "\"%04d-%02d-%02dT%02d:%02d:%02d.%06ldZ\"", utc.tm_year + 1900,
                  utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                  time.tv_nsec / 1000);
}

void emit_integer(struct buffer *out, int64_t number)
{
    buffer_printf(out, "%" PRId64, number);
}

void emit_bool(struct buffer *out, bool flag)
{
    buffer_add_text(out, flag ? "true" : "false");
}

void emit_null(struct buffer *out)
{
    buffer_add_text(out, "null");
}

void emit_number(struct buffer *out, double number)
{
    buffer_printf(out, "%g", number);
}

void emit_fixed(struct buffer *out, double number, int decimals)
{
    buffer_printf(out, "%.*f", decimals, number);
}

void emit_base64(struct buffer *out, struct span bytes)
{
    const int variant = sodium_base64_VARIANT_ORIGINAL;
    size_t size_with_nul = sodium_base64_encoded_len(bytes.size, variant);
    buffer_add_text(out, "\"");
    sodium_bin2base64(buffer_reserve(out, size_with_nul), size_with_nul,
                      (const unsigned char *)bytes.data, bytes.size, variant);
    out->size += size_with_nul - 1;
    buffer_add_text(out, "\"");
}

void emit_begin_object(struct buffer *out)
{
    buffer_add_text(out, "{");
}

void emit_end_object(struct buffer *out)
{
    buffer_add_text(out, "}");
}

void emit_begin_array(struct buffer *out)
{
    buffer_add_text(out, "[");
}

void emit_end_array(struct buffer *out)
{
    buffer_add_text(out, "]");
}

/* No value ends in an opening bracket, so the last byte tells whether an element came before. */
static void add_comma_unless_first(struct buffer *out, char opening_bracket)
{
    if (out->data[out->size - 1] != opening_bracket)
        buffer_add_text(out, ",");
}

void emit_key(struct buffer *out, const char *name)
{
    add_comma_unless_first(out, '{');
    emit_string(out, span_of(name));
    buffer_add_text(out, ":");
}

void emit_scanned_key(struct buffer *out, struct span key)
{
    add_comma_unless_first(out, '{');
    emit_value(out, key);
    buffer_add_text(out, ":");
}

void emit_item(struct buffer *out)
{
    add_comma_unless_first(out, '[');
}

void emit_string_member(struct buffer *out, const char *name, struct span text)
{
    emit_key(out, name);
    emit_string(out, text);
}

void emit_text_member(struct buffer *out, const char *name, const char *text)
{
    emit_string_member(out, name, span_of(text));
}

void emit_integer_member(struct buffer *out, const char *name, int64_t number)
{
    emit_key(out, name);
    emit_integer(out, number);
}

void emit_bool_member(struct buffer *out, const char *name, bool flag)
{
    emit_key(out, name);
    emit_bool(out, flag);
}

void emit_value_member(struct buffer *out, const char *name, struct span value)
{
    emit_key(out, name);
    emit_value(out, value);
}

void emit_object_of(struct buffer *out, const char *name, struct span text)
{
    emit_begin_object(out);
    emit_string_member(out, name, text);
    emit_end_object(out);
}
