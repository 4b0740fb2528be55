"""Builds the expected chart for a case. Keys that an expected chart omits are not compared."""

import numpy as np
import pytest


def near(value):
    """Allows for rounding in a value that the plotting library computed. Others must be exact."""
    return pytest.approx(value, rel=1e-9, abs=1e-12)


def chart(kind, *elements, **fields):
    return {"type": kind, "elements": list(elements), **fields}


def series(label, xs, ys):
    return {"label": label, "points": [list(point) for point in zip(xs, ys, strict=True)]}


def line(*elements, **fields):
    return chart("line", *elements, **fields)


def scatter(*elements, **fields):
    return chart("scatter", *elements, **fields)


def bars(labels, groups, **fields):
    """Returns an expected bar chart.

    `groups` maps each group's name to its values. A plain list stands for one unnamed group.
    """
    groups = groups if isinstance(groups, dict) else {"Group 0": groups}
    elements = [
        {"label": label, "group": group, "value": near(value)}
        for group, values in groups.items()
        for label, value in zip(labels, values, strict=True)
    ]
    return chart("bar", *elements, **fields)


def boxes(samples, *, outliers=True, **fields):
    """Returns an expected box plot. `samples` maps each box's label to its raw values."""
    elements = [_box(label, sample, outliers) for label, sample in samples.items()]
    return chart("box_and_whisker", *elements, **fields)


def _box(label, sample, outliers):
    first, median, third = np.percentile(sample, [25, 50, 75])
    whisker_length = 1.5 * (third - first)
    inside = [
        value for value in sample if first - whisker_length <= value <= third + whisker_length
    ]
    return {
        "label": label,
        "min": near(min(*inside, first)),
        "first_quartile": near(first),
        "median": near(median),
        "third_quartile": near(third),
        "max": near(max(*inside, third)),
        "outliers": [value for value in sample if outliers and value not in inside],
    }


def pie(labels, angles, radius=1):
    pairs = zip(labels, angles, strict=True)
    return chart("pie", *({"label": a, "angle": b, "radius": radius} for a, b in pairs))


def superchart(*charts, **fields):
    """Returns the expected chart for a figure that holds several charts."""
    return chart("superchart", *charts, **fields)


UNKNOWN = chart("unknown")
