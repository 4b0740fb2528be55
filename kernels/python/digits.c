#include "kernels/python/digits.h"

#include <math.h>
#include <stdint.h>
#include <sys/param.h>

typedef unsigned __int128 uint128;

enum {
    MANTISSA_BITS = 52,
    EXPONENT_BIAS = 1023,
};

/* Returns 10^exponent, for an exponent from 0 to 20. */
static uint128 power_of_ten(int exponent)
{
    static const uint64_t powers[] = {
        1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000, 10000000000,
    };
    return (uint128)powers[exponent / 2] * powers[exponent - exponent / 2];
}

/* Returns how many decimal digits a number has. Zero has one. */
static int count_digits(uint64_t number)
{
    int count = 1;
    for (; number >= 10000; number /= 10000)
        count += 4;
    return count + (number >= 10) + (number >= 100) + (number >= 1000);
}

/*
 * Appends number / 10^places with exactly `places` digits after the point, or no point for 0. The
 * digits go straight into the buffer, last digit first, because copying them would take as long.
 */
static void add_decimal(struct buffer *out, bool is_negative, uint64_t number, int places)
{
    int digits = MAX(count_digits(number), places + 1);
    int size = is_negative + digits + (places > 0);
    char *at = buffer_reserve(out, (size_t)size) + size;
    out->size += (size_t)size;
    for (int i = 0; i < places; i++) {
        *--at = (char)('0' + number % 10);
        number /= 10;
    }
    if (places > 0)
        *--at = '.';
    do {
        *--at = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    if (is_negative)
        *--at = '-';
}

void digits_add_integer(struct buffer *out, long long value)
{
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    add_decimal(out, value < 0, magnitude, 0);
}

/* Returns number / 2^shift, rounded to the nearest integer. A tie goes to the even integer. */
static uint64_t divide_and_round(uint128 number, int shift)
{
    uint64_t quotient = (uint64_t)(number >> shift);
    uint128 remainder = number - ((uint128)quotient << shift);
    uint128 half = (uint128)1 << (shift - 1);
    if (remainder > half || (remainder == half && quotient % 2 == 1))
        return quotient + 1;
    return quotient;
}

/*
 * Python's repr gives the shortest decimal that reads back as the double. Among several such
 * decimals it takes the nearest, and between two that are equally near it takes the even one.
 *
 * The double is mantissa / 2^shift, so its neighbours are one step of 2^-shift away, and a decimal
 * reads back as the double if it is less than half a step away. Let `places` be the largest number
 * of decimal places whose unit, 10^-places, is longer than a step. Then:
 *
 * - At most one decimal with that many places or fewer is within half a step. If there is one, it
 *   is the double rounded to `places`, and without its trailing zeros it is the shortest.
 * - Otherwise one more place is needed, and is enough, because its unit is shorter than a step.
 *
 * In the accepted range, `shift` is from 3 to 66, so all products are exact in 128 bits. The two
 * special cases of a general algorithm cannot arise there. A decimal exactly half a step away has
 * at least 19 digits, and so is never a candidate. A power of two, whose lower neighbour is nearer
 * than a step, is itself a decimal with at most `places` places.
 */
bool digits_add_double(struct buffer *out, double value)
{
    bool is_negative = signbit(value) != 0;
    double magnitude = fabs(value);
    if (magnitude < 1e15 && magnitude == (double)(uint64_t)magnitude) {
        add_decimal(out, is_negative, (uint64_t)magnitude * 10, 1);
        return true;
    }
    if (isnan(magnitude) || magnitude < 1e-4 || magnitude >= 1e15)
        return false;

    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    const uint64_t leading_one = UINT64_C(1) << MANTISSA_BITS;
    uint64_t mantissa = leading_one | (bits & (leading_one - 1));
    int shift = EXPONENT_BIAS + MANTISSA_BITS - (int)(bits >> MANTISSA_BITS);
    int places = shift * 30103 / 100000; /* floor(shift * log10(2)) */

    /* `step`, `exact` and `rounded` are scaled by 10^places * 2^shift, to make them integers. */
    uint128 step = power_of_ten(places);
    uint128 exact = mantissa * step;
    uint64_t digits = divide_and_round(exact, shift);
    uint128 rounded = (uint128)digits << shift;

    uint128 distance = rounded > exact ? rounded - exact : exact - rounded;
    if (2 * distance >= step) {
        digits = divide_and_round(exact * 10, shift);
        places++;
    }
    /* The value is not whole, so some digit after the point is not zero. */
    while (digits % 10 == 0) {
        digits /= 10;
        places--;
    }
    add_decimal(out, is_negative, digits, places);
    return true;
}
