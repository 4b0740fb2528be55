#include "kernels/python/digits.h"

#include <math.h>
#include <stdint.h>
#include <sys/param.h>

typedef unsigned __int128 wide;

enum {
    MANTISSA_BITS = 52,
    EXPONENT_BIAS = 1023,
    MAX_PLACES = 21,
};

static wide power_of_ten(int exponent)
{
    static const uint64_t powers[] = {1,         10,         100,         1000,
                                      10000,     100000,     1000000,     10000000,
                                      100000000, 1000000000, 10000000000, 100000000000};
    return (wide)powers[exponent / 2] * powers[exponent - exponent / 2];
}

/* Two halves, since each digit must wait for the division that gave the last one. */
static void write_eight_digits(char *out, uint32_t number)
{
    uint32_t high = number / 10000;
    uint32_t low = number % 10000;
    for (int i = 3; i >= 0; i--, high /= 10, low /= 10) {
        out[i] = (char)('0' + high % 10);
        out[i + 4] = (char)('0' + low % 10);
    }
}

/* Appends number / 10^places. */
static void add_decimal(struct buffer *out, bool negative, uint64_t number, int places)
{
    char digits[24];
    memset(digits, '0', sizeof digits);
    char *first = digits + sizeof digits;
    for (; number > 0; number /= 100000000)
        write_eight_digits(first -= 8, (uint32_t)(number % 100000000));

    char *point = digits + sizeof digits - places;
    for (first = MIN(first, point - 1); first < point - 1 && *first == '0';)
        first++;

    char *start = buffer_reserve(out, sizeof "-." + sizeof digits);
    char *at = start;
    if (negative)
        *at++ = '-';
    at = mempcpy(at, first, (size_t)(point - first));
    if (places > 0) {
        *at++ = '.';
        at = mempcpy(at, point, (size_t)places);
    }
    out->size += (size_t)(at - start);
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
    wide half_step = power_of_ten(places);
    wide exact = 2 * mantissa * half_step;

    /* Candidates lie in (below, above]. Under a power of two, the steps are half as long. */
    uint64_t below = (uint64_t)((exact - half_step / (mantissa == leading_one ? 2 : 1)) >> shift);
    uint64_t above = (uint64_t)((exact + half_step - 1) >> shift);
    int dropped = 0;
    for (; dropped + 4 < places && above / 10000 > below / 10000; dropped += 4) {
        above /= 10000;
        below /= 10000;
    }
    for (; dropped + 1 < places && above / 10 > below / 10; dropped++) {
        above /= 10;
        below /= 10;
    }

    uint64_t unit = (uint64_t)power_of_ten(dropped);
    uint64_t nearest = ((uint64_t)(exact >> shift) + unit / 2) / unit;
    nearest = nearest <= below ? below + 1 : nearest > above ? above : nearest;
    add_decimal(out, value < 0, nearest, places - dropped);
    return true;
}
