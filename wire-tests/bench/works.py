"""What is measured. Each work takes the build directory and yields rows."""

from contextlib import closing

from bench.figures import Row, in_turns
from bench.subjects import Baseline, Connection
from harness.server import Server

SET_UP = """
import matplotlib.pyplot as plt, numpy as np, pandas as pd
rng, rows = np.random.default_rng(1), 10_000
frame = pd.DataFrame({
    "id": np.arange(rows),
    "x": rng.normal(size=rows),
    "price": rng.uniform(1, 100, rows).round(2),
    "city": rng.choice(["Oslo", "Lima", "Pune"], rows),
    "at": pd.date_range("2031-01-01", periods=rows, freq="min"),
})
"""

# name, code, samples, least ratio
CELLS = [
    ("1+1", "1+1", 1000, 5),
    ("a frame of 10,000 rows", "frame", 100, 1 / 1.3),
    ("a line plot of 1,000 points", "plt.plot(frame.x[:1000]); plt.show()", 30, 1 / 1.3),
]


def checked(subject, code):
    def work():
        error = subject.run(code)
        assert error is None, error

    return work


def cells(build):
    with (
        closing(Server(build)) as server,
        closing(Connection(server)) as ours,
        closing(Baseline(server.sandbox)) as baseline,
    ):
        for subject in (ours, baseline):
            checked(subject, SET_UP)()
        for name, code, samples, least_ratio in CELLS:
            times = in_turns(checked(ours, code), checked(baseline, code), samples)
            yield Row(name, "ms", *times, least_ratio=least_ratio)


def rest(build):
    with closing(Server(build)) as server:
        server.run("1+1")
        yield Row(
            "the server at rest, PSS", "MB", [server.stats.memory_full_info().pss / 1e6], most=10
        )


WORKS = {work.__name__: work for work in (cells, rest)}
