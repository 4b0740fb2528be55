"""The cases of the chart tests, as tables of `name: (plotting cell, expected chart)`.

The module `sample` holds the data. The cells see that data under the same names, along with the
data frames that `sample.PRELUDE` defines.
"""
