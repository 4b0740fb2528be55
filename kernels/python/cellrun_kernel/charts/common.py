"""The types, the exception, and the number and text helpers that all chart modules share."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A JSON object of the chart format: a chart, an element, or some of their fields.
Fields = dict[str, Any]
Floats = NDArray[np.float64]

# The error that a few operations on doubles can add, as a fraction of their largest operand.
_RELATIVE_NOISE = 1e-15


class UnsupportedChart(Exception):
    """Raised when the chart format cannot describe what is drawn. The chart is then `unknown`."""


def round_within(value: float, noise: float) -> float:
    """Returns the number with the fewest decimals that is within `noise` of the value."""
    value = float(value)
    if math.isfinite(value):
        for decimals in range(30):
            rounded = round(value, decimals)
            if abs(rounded - value) <= noise:
                # Adding 0.0 turns -0.0 into 0.0.
                return rounded + 0.0
    return value


def remove_float_noise(value: float, magnitude: float) -> float:
    """Removes the rounding error of arithmetic on numbers of about the given magnitude.

    For example, 0.30000000000000004 becomes 0.3. A value that is not close to a much shorter number
    keeps every digit.
    """
    noise = _RELATIVE_NOISE * abs(magnitude)
    short = round_within(value, 1000 * noise)
    return short if abs(short - value) <= noise else float(value)


def format_number(value: float, noise: float) -> str:
    """Formats the value with the fewest decimals that keep it within `noise`."""
    return f"{round_within(value, noise):.15g}"


def are_whole(values: Floats) -> bool:
    """Returns whether all the values are integers, allowing for rounding error."""
    return bool(np.all(np.abs(values - np.rint(values)) < 1e-6))


def strip_math_markup(text: str) -> str:
    """Removes the mathtext markup that matplotlib wraps around the numbers that it formats."""
    return re.sub(r"\$\\mathdefault\{(.*?)\}\$", r"\1", text)
