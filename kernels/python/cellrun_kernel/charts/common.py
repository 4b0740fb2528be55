"""What every reader shares: its types, its way of giving up, and clean numbers and text."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

Fields = dict[str, Any]
Floats = NDArray[np.float64]

# What a few operations on doubles can add, as a share of their largest operand.
_RELATIVE_NOISE = 1e-15


class Inexpressible(Exception):
    """The format cannot say what is drawn, so the chart is `unknown`."""


def shortest(value: float, noise: float) -> float:
    """The number with the fewest decimals that is within noise of the value."""
    value = float(value)
    if math.isfinite(value):
        for decimals in range(30):
            if abs((rounded := round(value, decimals)) - value) <= noise:
                return rounded + 0.0  # never -0.0
    return value


def denoised(value: float, magnitude: float) -> float:
    """0.3 for 0.30000000000000004, after arithmetic on numbers of about that magnitude.

    A value that is not close to a much shorter one keeps every digit.
    """
    noise = _RELATIVE_NOISE * abs(magnitude)
    short = shortest(value, 1000 * noise)
    return short if abs(short - value) <= noise else float(value)


def numeral(value: float, noise: float) -> str:
    return f"{shortest(value, noise):.15g}"


def are_whole(values: Floats) -> bool:
    return bool(np.all(np.abs(values - np.rint(values)) < 1e-6))


def plain(text: str) -> str:
    """Without the markup that matplotlib wraps around the numbers that it formats."""
    return re.sub(r"\$\\mathdefault\{(.*?)\}\$", r"\1", text)
