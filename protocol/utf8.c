#include "protocol/utf8.h"

/* Returns the size of the character that starts with `byte`, or 0 if no character can start so. */
static size_t sequence_size(unsigned char byte)
{
    if (byte < 0x80)
        return 1;
    if (byte < 0xc2 || byte > 0xf4)
        return 0;
    if (byte < 0xe0)
        return 2;
    return byte < 0xf0 ? 3 : 4;
}

/* Returns false if the two bytes start an overlong form, a surrogate or a value past U+10FFFF. */
static bool is_valid_second_byte(unsigned char first, unsigned char second)
{
    switch (first) {
    case 0xe0:
        return second >= 0xa0;
    case 0xed:
        return second < 0xa0;
    case 0xf0:
        return second >= 0x90;
    case 0xf4:
        return second < 0x90;
    default:
        return true;
    }
}

uint32_t utf8_decode(const char **at, const char *end)
{
    unsigned char first = (unsigned char)**at;
    (*at)++;
    size_t size = sequence_size(first);
    if (size <= 1)
        return size == 1 ? first : UTF8_REPLACEMENT;

    uint32_t code = first & (0x7fU >> size);
    for (size_t i = 1; i < size; i++, (*at)++) {
        unsigned char byte = *at < end ? (unsigned char)**at : 0;
        if (!utf8_is_continuation(byte) || (i == 1 && !is_valid_second_byte(first, byte)))
            return UTF8_REPLACEMENT;
        code = code << 6 | (byte & 0x3fU);
    }
    return code;
}

static size_t encoded_size(uint32_t code)
{
    if (code < 0x80)
        return 1;
    if (code < 0x800)
        return 2;
    return code < 0x10000 ? 3 : 4;
}

size_t utf8_encode(uint32_t code, char out[UTF8_MAX_SIZE])
{
    static const unsigned char lead_bits[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t size = encoded_size(code);
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(lead_bits[size] | code);
    return size;
}

size_t utf8_complete_size(struct span text)
{
    for (size_t back = 1; back < UTF8_MAX_SIZE && back <= text.size; back++) {
        unsigned char byte = (unsigned char)text.data[text.size - back];
        if (!utf8_is_continuation(byte))
            return sequence_size(byte) > back ? text.size - back : text.size;
    }
    return text.size;
}
