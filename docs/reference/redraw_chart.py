"""Makes chart.png, which shows a figure beside a copy drawn only from its `chart` field.

Start a server with scripts/run, and then run:

    E2B_DEBUG=true .tools/venv/bin/python docs/reference/redraw_chart.py
"""

import base64
import io
from datetime import datetime
from pathlib import Path

import matplotlib.pyplot as plt
from e2b_code_interpreter import Sandbox

CELL = """
import matplotlib.pyplot as plt, numpy as np, pandas as pd

random = np.random.default_rng(7)
months = pd.date_range("2030-01-01", periods=24, freq="MS")
starts = {"Upper lake": 14, "Lower lake": 9}
walks = {lake: start + random.normal(0, 0.6, 24).cumsum() for lake, start in starts.items()}
depths = pd.DataFrame(walks, months)
depths.plot(title="Water level", xlabel="Month", ylabel="Depth (m)", figsize=(5, 3.6))
plt.show()
"""


def redraw(axes, chart):
    for series in chart.elements:
        dates = [datetime.fromisoformat(x) for x, _ in series.points]
        axes.plot(dates, [y for _, y in series.points], label=series.label)
    axes.set(title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label)
    axes.set_xticks([datetime.fromisoformat(x) for x in chart.x_ticks], chart.x_tick_labels)
    axes.set_yticks(chart.y_ticks, chart.y_tick_labels)
    axes.legend()


def main():
    (result,) = Sandbox.create().run_code(CELL).results

    figure = plt.figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subfigures(1, 2)
    left.suptitle("result.png", family="monospace")
    picture = left.subplots()
    picture.imshow(plt.imread(io.BytesIO(base64.b64decode(result.png))))
    picture.axis("off")
    right.suptitle("drawn again from result.chart", family="monospace")
    redraw(right.subplots(), result.chart)
    figure.savefig(Path(__file__).with_name("chart.png"), dpi=100)


if __name__ == "__main__":
    main()
