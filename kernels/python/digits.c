#include "kernels/python/digits.h"

#include <math.h>
#include <stdint.h>

typedef unsigned __int128 wide;

enum {
    MANTISSA_BITS = 52,
    EXPONENT_BIAS = 1023,
    MAX_PLACES = 21,
};

/* Appends number / 10^places. */
static void add_decimal(struct buffer *out, bool negative, uint64_t number, int places)
{
    char text[32];
    char *at = text + sizeof text;
    for (int written = 0; number > 0 || written <= places; written++, number /= 10) {
        if (written == places && places > 0)
            *--at = '.';
        *--at = (char)('0' + number % 10);
    }
    if (negative)
        *--at = '-';
    buffer_add(out, at, (size_t)(text + sizeof text - at));
}

void digits_of_integer(struct buffer *out, long long value)
{
    add_decimal(out, value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value, 0);
}

/*
 * A double is mantissa / 2^shift, and any decimal within half a step of it reads back as it. In our
 * range, that interval times a power of ten fits in 128 bits exactly. So we scale it to 18 digits
 * or so, and then drop digits for as long as an integer is left inside.
 */
bool digits_of_double(struct buffer *out, double value)
{
    double magnitude = fabs(value);
    if (magnitude < 1e15 && magnitude == (double)(uint64_t)magnitude) {
        add_decimal(out, signbit(value) != 0, (uint64_t)magnitude * 10, 1);
        return true;
    }
    if (!(magnitude >= 1e-4 && magnitude < 1e15))
        return false;

    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    const uint64_t leading_one = UINT64_C(1) << MANTISSA_BITS;
    uint64_t mantissa = leading_one | (bits & (leading_one - 1));
    int exponent = (int)(bits >> MANTISSA_BITS) - EXPONENT_BIAS;
    int shift = MANTISSA_BITS - exponent + 1; /* one more, to count in half steps */

    int places = MAX_PLACES - (exponent + 13) * 30103 / 100000; /* log10(2) digits for each bit */
    wide half_step = 1;
    for (int i = 0; i < places; i++)
        half_step *= 10;
    wide exact = 2 * mantissa * half_step;

    /* Candidates lie in (below, above]. Under a power of two, the steps are half as long. */
    uint64_t below = (uint64_t)((exact - half_step / (mantissa == leading_one ? 2 : 1)) >> shift);
    uint64_t above = (uint64_t)((exact + half_step - 1) >> shift);
    uint64_t unit = 1;
    for (; places > 1 && above / 10 > below / 10; places--) {
        above /= 10;
        below /= 10;
        unit *= 10;
    }

    uint64_t nearest = ((uint64_t)(exact >> shift) + unit / 2) / unit;
    nearest = nearest <= below ? below + 1 : nearest > above ? above : nearest;
    add_decimal(out, value < 0, nearest, places);
    return true;
}
