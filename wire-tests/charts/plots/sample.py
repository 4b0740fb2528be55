"""The data that the chart cases plot, generated from a fixed seed."""

import numpy as np

_random = np.random.default_rng(2031)


def _draw(count):
    return _random.uniform(1, 9, count).tolist()


NAMES = ["oak", "elm", "ash", "fir"]
X = [1, 2, 3, 4]
A, B, C = _draw(4), _draw(4), _draw(4)
SIGNED = [A[0], -A[1], A[2], -A[3]]
U, V = [*_draw(23), 40.0], _draw(24)
KIND = ["oak", "elm", "ash"] * 8
SITE = ["north"] * 12 + ["south"] * 12
DAYS = ["2031-03-06", "2031-03-07", "2031-03-10", "2031-03-19"]

_DATA = {name: value for name, value in globals().items() if name.isupper()}

# The cell that runs before all cases. It defines the data above, and frames made from that data.
PRELUDE = f"""
import datetime as dt, warnings
import matplotlib.pyplot as plt, numpy as np, pandas as pd, seaborn as sns
from matplotlib.patches import Patch
warnings.simplefilter("ignore")
plt.rcParams.update({{"figure.dpi": 20, "figure.figsize": (4, 3), "axes.titley": 1}})
%config InlineBackend.print_figure_kwargs = {{"bbox_inches": None}}
globals().update({_DATA!r})
wide = pd.DataFrame({{"a": A, "b": B}}, index=NAMES)
long = pd.DataFrame({{"u": U, "v": V, "kind": KIND, "site": SITE, "step": list(range(12)) * 2}})
at = np.arange(4)
def dated(freq, start="2031-01-01", **options):
    return pd.Series(A, pd.date_range(start, periods=4, freq=freq, **options))
"""


def where(values, kind=None, site=None):
    """Returns the `values` (a column of the frame `long`) in the rows with this kind and site."""
    rows = zip(values, KIND, SITE, strict=True)
    return [value for value, k, s in rows if kind in (None, k) and site in (None, s)]
