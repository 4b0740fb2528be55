"""Plots and the charts that they must give: tables of `name: (cell, expected chart)`.

`sample` holds the data. The cells see it under the same names, beside the frames in `PRELUDE`.
"""
