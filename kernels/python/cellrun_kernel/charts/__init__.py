"""The `chart` field: a figure's data, read back from its artists. It is right, or `unknown`.

`figures` picks the axes and their type of chart, `drawing` sorts what is on one axes into data and
decoration, and `points`, `bars`, `boxes` and `pies` each write one type. Nothing here draws the
figure or changes it. Import this package only after the user has imported matplotlib.
"""

from cellrun_kernel.charts.figures import extract

__all__ = ["extract"]
