/* Fuzzes the scanner, the emitter and the UTF-8 code, and compares their results with jansson. */
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "protocol/utf8.h"
#include "support/tests/fuzzing.h"

#include <jansson.h>

static json_t *load(struct span text)
{
    return json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static void require_ascii_json(struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        require((unsigned char)text.data[i] >= ' ' && (unsigned char)text.data[i] < 0x80);
    require(scan_check(&text));
}

static void walk_one_level(struct span value)
{
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(value, &text);
    struct scan_cursor items = scan_items(value);
    for (struct span item; scan_next_item(&items, &item);)
        require(scan_check(&item));
    struct scan_cursor members = scan_members(value);
    for (struct span key, member; scan_next_member(&members, &key, &member);)
        require(scan_type(key) == SCAN_STRING && scan_check(&member));
    scan_is(scan_member(value, "a"), "b");
}

static void fuzz(struct span input)
{
    require(utf8_complete_size(input) + UTF8_MAX_SIZE > input.size);
    AUTO(buffer_free) struct buffer out = {0};
    emit_string(&out, input);
    require_ascii_json(buffer_span(&out));

    /*
     * Do not compare text with a NUL: after a number, jansson takes a NUL for the end of the text.
     */
    json_auto_t *expected = memchr(input.data, '\0', input.size) == NULL ? load(input) : NULL;
    if (!scan_check(&input)) {
        require(expected == NULL);
        return;
    }
    walk_one_level(input);
    buffer_clear(&out);
    emit_value(&out, input);
    require_ascii_json(buffer_span(&out));
    json_auto_t *actual = load(buffer_span(&out));
    require(expected == NULL || json_equal(actual, expected));
}
