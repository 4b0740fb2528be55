"""Pie charts, and donuts."""

from collections.abc import Sequence

import matplotlib
from matplotlib.patches import Wedge

from cellrun_kernel.charts.legends import Mark, public
from cellrun_kernel.charts.panels import Panel
from cellrun_kernel.charts.values import Fields, shortest

# Older releases work out the angles in single precision.
_NOISE_DEGREES = 1e-4 if matplotlib.__version_info__ < (3, 11) else 1e-10


def read_pie(panel: Panel, wedges: Sequence[Wedge]) -> Fields:
    marks = [Mark.of(wedge) for wedge in wedges]
    elements = [
        {
            "label": public(mark.label) or name,
            "angle": shortest(abs(float(wedge.theta2) - float(wedge.theta1)), _NOISE_DEGREES),
            "radius": shortest(wedge.r, 1e-12),
        }
        for wedge, mark, name in zip(wedges, marks, panel.legends.names(marks), strict=True)
    ]
    return panel.chart("pie", elements)
