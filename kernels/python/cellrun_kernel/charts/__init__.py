"""Builds the `chart` field of a result: a matplotlib figure's data, read back from its artists.

A chart is either correct or has the type `unknown`. docs/reference/charts.md describes the format.
Nothing here draws the figure or changes it. Import this package only after the user has imported
matplotlib.
"""

from cellrun_kernel.charts.figures import extract

__all__ = ["extract"]
