"""The files that the agents work on, and checks that several frameworks share."""

import io
import json

from PIL import Image

# Revenue is units times price, so the north has 90, the south 120 and Zürich 45.
SALES_CSV = """\
region,units,price
north,10,4
south,3,20
Zürich,9,5
north,5,10
south,6,10
"""

LOAD_SALES = """\
import pandas as pd
sales = pd.read_csv("sales.csv")
revenue = (sales.units * sales.price).groupby(sales.region).sum()
"""

DRAW_REVENUE = """\
import matplotlib.pyplot as plt
figure, axes = plt.subplots()
axes.bar(revenue.index, revenue.values, color="#ff0000")
axes.set_title("Revenue")
"""

# This median is wrong for an even number of values.
WRONG_LINE = "    return ordered[middle]"
RIGHT_LINE = "    return (ordered[middle] + ordered[~middle]) / 2"
MEDIAN = f"""\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
{WRONG_LINE}
"""

MEDIAN_TESTS = """\
from stats import median

def test_odd():
    assert median([5, 1, 3]) == 3

def test_even():
    assert median([4, 1, 3, 2]) == 2.5
"""


def assert_has_red_bars(png):
    """Checks that the bytes are a PNG of the chart that DRAW_REVENUE draws."""
    image = Image.open(io.BytesIO(png), formats=["PNG"]).convert("RGB")
    counts = {colour: count for count, colour in image.getcolors(image.width * image.height)}
    assert counts[255, 0, 0] > image.width * image.height / 10


def running_sandboxes(gateway):
    """Returns the ids of the sandboxes that clients hold."""
    return [entry["sandboxID"] for entry in json.loads(gateway.call("GET", "/v2/sandboxes").text)]
