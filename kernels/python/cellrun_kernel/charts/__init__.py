"""Builds the `chart` field of a result: a matplotlib figure's data, read back from its artists.

A chart is either correct or has the type `unknown`. docs/reference/charts.md describes the format.
Nothing here draws the figure or changes it. Import this package only after the user has imported
matplotlib.

- `figures` picks the axes to read, and the type of chart for each.
- `classify` sorts the artists of one axes into data and decoration, with help from `geometry`.
- `points`, `bars`, `boxes` and `pies` each build one type of chart.
- `subplot`, `axis`, `dates`, `bins`, `legends` and `style` find the titles, labels and names.
"""

from cellrun_kernel.charts.figures import extract

__all__ = ["extract"]
