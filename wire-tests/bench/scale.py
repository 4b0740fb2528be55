"""Benchmarks under load: many contexts at once, a flood of output, and ten times the input size."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from bench import cells, contexts
from bench.clients import Connection
from bench.samples import Row, milliseconds, sample_interleaved
from harness.server import Server

RUN_S = 2


def cells_per_second(server, count):
    """Returns the total rate of `count` busy contexts.

    Each context has a client thread in this process, which shares the cores with the server.
    """
    with closing(Connection(server)) as connection:
        context_ids = [connection.create() for _ in range(count)]
    start = time.perf_counter()

    def keep_busy(context_id):
        done = 0
        with closing(Connection(server)) as connection:
            while time.perf_counter() < start + RUN_S:
                assert connection.run("1+1", context_id=context_id) is None
                done += 1
        return done

    with ThreadPoolExecutor(count) as clients:
        return sum(clients.map(keep_busy, context_ids)) / (time.perf_counter() - start)


def throughput(build):
    for count in (1, 10, 100):
        with closing(Server(build)) as server:
            name = f"Cells a second, {count} context{'s' * (count > 1)}"
            yield Row(name, "/s", [cells_per_second(server, count)])


def growth(build):
    """Reports how much each cost grows when the size grows tenfold. A factor of 10 is linear."""

    def tenfold(name, measure_at, size):
        small, large = (
            statistics.median(*sample_interleaved([measure_at(n)], 3)) for n in (size, 10 * size)
        )
        return Row(f"Ten times {name}", "x", [large / small])

    with closing(Server(build)) as server, closing(Connection(server)) as ours:

        def cell(template):
            return lambda size: cells.cell_timer(ours, template.format(size))

        def frame(rows):
            assert ours.run(cells.DATA.replace("10_000", str(rows))) is None
            return cells.cell_timer(ours, "frame")

        def fork(megabytes):
            assert ours.run(contexts.allocation_cell(megabytes)) is None
            return contexts.our_new_context(ours, "held[-1]", "/contexts/default/fork")

        yield tenfold("100,000 printed lines", cell(cells.LINES), 100_000)
        yield tenfold("5,000 flushed lines", cell("for n in range({}): print(n, flush=True)"), 5000)
        yield tenfold("50 MB of stdout", cell(cells.BULK), 50)
        yield tenfold("a frame of 100,000 rows", frame, 100_000)
        yield tenfold("a fork holding 500 MB", fork, 500)

    small, large = (count * contexts.our_mb_per_context(build, count) for count in (50, 500))
    yield Row("Ten times 50 idle contexts, PSS", "x", [large / small])


def flood(build):
    """Measures how long other requests wait while a cell prints a gigabyte.

    The cell's client reads nothing at first, so that the backlog fills and the kernel waits.
    """
    with (
        closing(Server(build)) as server,
        closing(Connection(server)) as ours,
        closing(Connection(server)) as noisy,
        ThreadPoolExecutor(1) as thread,
    ):
        body = json.dumps({"code": cells.BULK.format(1000), "context_id": noisy.create()}).encode()

        def read_late():
            pieces = noisy.exchange("POST", "/execute", body)
            first = next(pieces)
            time.sleep(RUN_S)
            return len(first) + sum(map(len, pieces))

        received = thread.submit(read_late)
        health, others = [], []
        while not received.done():
            health.append(milliseconds(lambda: ours.call("GET", "/health")))
            others.append(milliseconds(lambda: ours.run("1+1")))
            time.sleep(0.01)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        assert received.result() > 10**9
    yield Row("During a flood of 1 GB, the slowest `/health`", "ms", [max(health)], max_value=100)
    yield Row("The same, the slowest `1+1` elsewhere", "ms", [max(others)], max_value=100)
    yield Row(
        "The same, the server's peak RSS",
        "MB",
        [int(status.partition("VmHWM:")[2].split()[0]) / 1000],
        max_value=64,
    )


BENCHMARKS = [flood, throughput, growth]
