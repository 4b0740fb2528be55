"""Benchmarks of creating, restarting and forking contexts, and of what idle contexts cost."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil

from bench.clients import Connection, StockKernel
from bench.samples import Row, milliseconds, sample_interleaved
from harness.server import Server, TempEnvironment

# The pause between samples. It lets the pool refill, as it would between an agent's steps.
PAUSE_S = 0.2
FIRST_PLOT = "import pandas as pd\npd.DataFrame({'a': [1, 3, 2]}).plot();"


def first_result_timer(make, code, dispose):
    """Returns a function that times a new context or kernel up to the end of its first cell.

    `make()` returns the new object and a function that runs a cell in it. `dispose` is given that
    object after the clock has stopped.
    """

    def measure():
        time.sleep(PAUSE_S)
        start = time.perf_counter()
        made, run = make()
        assert run(code) is None
        elapsed_ms = (time.perf_counter() - start) * 1000
        dispose(made)
        return elapsed_ms

    return measure


def our_new_context(connection, code, path="/contexts", **fields):
    """Returns a timer for a cellrun context that a POST to `path` creates."""

    def make():
        context_id = connection.create(path, **fields)
        return context_id, lambda code: connection.run(code, context_id=context_id)

    return first_result_timer(make, code, connection.delete)


def stock_new_kernel(sandbox, code, name="ipykernel"):
    """Returns a timer for a third-party kernel that jupyter_client starts."""

    def make():
        kernel = StockKernel(sandbox, name)
        return kernel, kernel.run

    return first_result_timer(make, code, StockKernel.close)


def new(build):
    with closing(Server(build)) as server, closing(Connection(server)) as ours:
        stock = [
            stock_new_kernel(server.environment, "1+1", name) for name in ("ipykernel", "xeus")
        ]
        times = sample_interleaved([our_new_context(ours, "1+1"), *stock], 10)
        yield Row("A new context, to its first result", "ms", *times, min_ratio=100)

        def restart_ours():
            return ours.call("POST", "/contexts/default/restart"), ours.run

        with closing(StockKernel(server.environment)) as kernel:
            restarts = (restart_ours, lambda: (kernel.restart(), kernel.run))
            times = sample_interleaved(
                [first_result_timer(make, "1+1", id) for make in restarts], 10
            )
        yield Row("A restart, to its first result", "ms", *times, min_ratio=100)


def preloaded(build):
    arguments = ["--preload", "numpy,pandas,matplotlib.pyplot"]
    with closing(Server(build, *arguments)) as server, closing(Connection(server)) as ours:
        server.wait_for_preload()
        times = sample_interleaved(
            [our_new_context(ours, FIRST_PLOT), stock_new_kernel(server.environment, FIRST_PLOT)], 5
        )
        yield Row("A new context, pandas and a plot, with `--preload`", "ms", *times, min_ratio=8)


def allocation_cell(megabytes):
    """Returns a cell that keeps an array of that many megabytes in the variable `held`."""
    return f"import numpy as np; held = np.random.default_rng(1).random({megabytes} * 125_000)"


def fork(build):
    with closing(Server(build)) as server, closing(Connection(server)) as ours:
        save = "\nimport pickle\nwith open('held', 'wb') as file: pickle.dump(held, file, 5)"
        assert ours.run(allocation_cell(500) + save) is None
        load = "import pickle; held = pickle.load(open('held', 'rb')); held[-1]"
        forked = our_new_context(ours, "held[-1]", "/contexts/default/fork")
        times = sample_interleaved([forked, stock_new_kernel(server.environment, load)], 5)
        yield Row("A fork holding 500 MB, against loading a pickle", "ms", *times, min_ratio=20)


FRAMES = """
import numpy, pandas, pickle
frames = [pandas.DataFrame(numpy.random.rand(625_000, 10)) for _ in range(10)]
"""


def save_and_restore(build):
    def time_ours():
        start = time.perf_counter()
        ours.call("POST", "/contexts/default/save", {"path": "saved"})
        context_id = ours.create("/contexts", restore="saved")
        elapsed_ms = (time.perf_counter() - start) * 1000
        ours.delete(context_id)
        (server.cwd / "saved").unlink()
        return elapsed_ms

    def time_pickle():
        start = time.perf_counter()
        assert ours.run("with open('pickled', 'wb') as file: pickle.dump(frames, file, 5)") is None
        context_id = ours.create("/contexts")
        load = "import pickle; frames = pickle.load(open('pickled', 'rb'))"
        assert ours.run(load, context_id=context_id) is None
        elapsed_ms = (time.perf_counter() - start) * 1000
        ours.delete(context_id)
        (server.cwd / "pickled").unlink()
        return elapsed_ms

    with closing(Server(build)) as server, closing(Connection(server)) as ours:
        assert ours.run(FRAMES) is None
        times = sample_interleaved([time_ours, time_pickle], 10)
    yield Row(
        "Saving and restoring 500 MB of frames, against pickle", "ms", *times, min_ratio=1 / 1.5
    )


def launch(build):
    def make():
        server = Server(build)
        return server, lambda code: server.run(code).error

    def dispose(server):
        server.stop()
        server.close()

    sandbox = TempEnvironment()
    stock = [stock_new_kernel(sandbox, "1+1", name) for name in ("ipykernel", "xeus")]
    times = sample_interleaved([first_result_timer(make, "1+1", dispose), *stock], 10)
    sandbox.remove()
    yield Row("Launch, to the first result", "ms", *times, min_ratio=2)


def pss_mb(processes):
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def our_mb_per_context(build, count):
    """Returns how much each of `count` more contexts adds to the PSS of the server and its
    children.
    """
    with closing(Server(build)) as server, closing(Connection(server)) as ours:

        def total():
            server.wait_for_spares()
            time.sleep(PAUSE_S)
            return pss_mb([server.psutil_process, *server.psutil_process.children()])

        assert ours.run("1+1") is None
        before = total()
        for _ in range(count):
            assert ours.run("1+1", context_id=ours.create()) is None
        return (total() - before) / count


def stock_mb_per_kernel(name, count):
    """Returns how much each of `count` third-party kernels adds to the PSS, after a first kernel."""
    with ExitStack() as stack:
        sandbox = TempEnvironment()
        stack.callback(sandbox.remove)
        processes = []
        for _ in range(1 + count):
            kernel = stack.enter_context(closing(StockKernel(sandbox, name)))
            assert kernel.run("1+1") is None
            processes.append(psutil.Process(kernel.pid))
            if len(processes) == 1:
                before = pss_mb(processes)
        return (pss_mb(processes) - before) / count


def memory(build):
    each = [
        our_mb_per_context(build, 50),
        stock_mb_per_kernel("ipykernel", 50),
        stock_mb_per_kernel("xeus", 10),
    ]
    yield Row("Each further idle context, PSS", "MB", *([value] for value in each), min_ratio=8)
    with closing(Server(build)) as server:
        server.run("1+1")
        yield Row("The server at rest, PSS", "MB", [pss_mb([server.psutil_process])], max_value=6)

        def cpu_ms():
            time.sleep(2)
            return 1000 * sum(
                sum(p.cpu_times()[:2])
                for p in [server.psutil_process, *server.psutil_process.children()]
            )

        before = cpu_ms()
        yield Row(
            "CPU time of the server and kernels in 2 s of rest",
            "ms",
            [cpu_ms() - before],
            max_value=1,
        )


def burst(build):
    with closing(Server(build)) as server, ThreadPoolExecutor(50) as clients:

        def create_and_run(_):
            with closing(Connection(server)) as connection:
                assert connection.run("1+1", context_id=connection.create()) is None

        def measure():
            server.reset()
            return milliseconds(lambda: list(clients.map(create_and_run, range(50))))

        yield Row(
            "50 new contexts at once, to the last result", "ms", *sample_interleaved([measure], 3)
        )


BENCHMARKS = [new, preloaded, fork, save_and_restore, launch, memory, burst]
