"""Benchmarks of cells in a context that is already running: latency, output and rich results."""

from contextlib import closing, contextmanager

from bench.clients import Connection, StockKernel
from bench.samples import Row, milliseconds, percentile_99, sample_interleaved
from harness.server import Server

DATA = """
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
# Cells to fill in with format(). LINES takes a number of lines, and BULK a number of megabytes.
LINES = "for n in range({}): print(n)"
BULK = "for _ in range({} * 10): print(('x' * 99 + '\\n') * 1000, end='')"
LOOP = "def spin():\n    t = 0\n    for n in range(2_000_000): t += n * n % 7\nspin()"

PLOTS = {
    "A line plot of 1,000 points": "plt.plot(frame.x[:1000])",
    "A bar chart of 12 bars": "plt.bar(list('abcdefghijkl'), range(1, 13)); plt.title('Sales')",
    "A seaborn grid of 3 scatter plots": (
        "sns.relplot(frame[:600], x='x', y='price', col='city', height=3)"
    ),
}

COLLECTIONS = {
    "A list of 500,000 integers": "list(range(500_000))",
    "A tuple of 500,000 floats": "tuple(random.random() for _ in range(500_000))",
    "A list of 500,000 strings": "[f'word{n}' for n in range(500_000)]",
    "A set of 500,000 integers": "set(random.sample(range(10**9), 500_000))",
    "A set of 500,000 strings": "{f'word{n}' for n in range(500_000)}",
    "A dict of 500,000 integers": "{n: n * n for n in range(500_000)}",
    "A list of 100,000 records": (
        "[{'id': n, 'name': f'user{n}', 'at': (n / 8, 0.5)} for n in range(100_000)]"
    ),
}


def cell_timer(client, code, error=None, **fields):
    """Returns a function that runs `code` once and returns the milliseconds that it took.

    `error` is the name of the error that the cell must end with.
    """

    def run():
        assert client.run(code, **fields) == error

    return lambda: milliseconds(run)


@contextmanager
def start_clients(build):
    """Yields a client each for cellrun, stock ipykernel and xeus-python, in that order."""
    with (
        closing(Server(build)) as server,
        closing(Connection(server)) as ours,
        closing(StockKernel(server.environment)) as ipykernel,
        closing(StockKernel(server.environment, "xeus")) as xeus,
    ):
        yield ours, ipykernel, xeus


def compare(clients, name, code, samples, min_ratio, **options):
    """Times one cell on each of the clients, and returns the Row."""
    times = sample_interleaved([cell_timer(client, code, **options) for client in clients], samples)
    return Row(name, "ms", *times, min_ratio=min_ratio)


def small(build):
    with start_clients(build) as clients:
        row = compare(clients, "`1+1`", "1+1", 1000, 8)
        yield row
        yield Row(
            "`1+1`, 99th percentile", "ms", *map(percentile_99, (row.ours, row.baseline, row.xeus))
        )
        yield compare(clients, "`print('hi')`", "print('hi')", 300, 8)
        yield compare(clients[:2], "`1/0`", "1/0", 200, 8, error="ZeroDivisionError")
        yield compare(clients, "`1+1` with `env_vars`", "1+1", 300, 8, env_vars={"KEY": "value"})
        yield compare(clients, "A pure Python loop", LOOP, 30, 1 / 1.05)


def output(build):
    with start_clients(build) as clients:
        yield compare(clients[:2], "100,000 printed lines", LINES.format(100_000), 10, 10)
        flushed = "for n in range(5000): print(n, flush=True)"
        yield compare(clients[:2], "5,000 flushed lines", flushed, 2, 30)
        yield compare(clients, "50 MB of stdout", BULK.format(50), 5, 2)


def results(build):
    with start_clients(build) as (*clients, _):
        for client in clients:
            assert client.run(DATA) is None
        yield compare(clients, "A frame of 10,000 rows, 5 columns", "frame", 100, 1 / 1.3)

        def unparsed():
            return milliseconds(lambda: clients[0].call("POST", "/execute", {"code": "frame"}, len))

        times = sample_interleaved([unparsed, cell_timer(clients[1], "frame")], 100)
        yield Row("The same, before cellrun's client parses it", "ms", *times)


def plots(build):
    with start_clients(build) as (*clients, _):
        for client in clients:
            assert client.run(DATA + "import seaborn as sns") is None
        for name, code in PLOTS.items():
            yield compare(clients, name, code + "; plt.show()", 20, 1.5)


def collections(build):
    """Times large collections as results, against a cell that only takes their repr."""
    with closing(Server(build)) as server, closing(Connection(server)) as ours:

        def receive():
            reply = ours.exchange("POST", "/execute", b'{"code": "value"}')
            assert sum(map(len, reply)) > 1_000_000

        for name, code in COLLECTIONS.items():
            assert ours.run(f"import random; random.seed(1); value = {code}") is None
            timers = [lambda: milliseconds(receive), cell_timer(ours, "len(repr(value))")]
            yield Row(
                f"{name}, against `repr`", "ms", *sample_interleaved(timers, 10), min_ratio=1 / 5
            )
            if name.startswith("A list of 500,000 integers"):
                times = sample_interleaved([cell_timer(ours, "value"), timers[1]], 10)
                yield Row("The same, until the client has parsed it", "ms", *times)


BENCHMARKS = [small, output, results, plots, collections]
