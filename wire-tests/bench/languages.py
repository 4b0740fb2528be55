"""Benchmarks of the languages other than Python. Each row's name says what its baseline is."""

import statistics
import subprocess
import time
from contextlib import closing

from bench.cells import cell_timer
from bench.clients import Connection, StockKernel
from bench.contexts import PAUSE_S, our_new_context, stock_new_kernel
from bench.samples import Row, milliseconds, sample_interleaved
from harness.server import Server


def bash(build):
    with closing(Server(build)) as server, closing(Connection(server)) as ours:
        stock = stock_new_kernel(server.environment, "echo 2", "bash_kernel")
        times = sample_interleaved([our_new_context(ours, "echo 2", language="bash"), stock], 5)
        yield Row(
            "Bash: a new context and `echo 2`, against bash_kernel", "ms", *times, min_ratio=20
        )
        with closing(StockKernel(server.environment, "bash_kernel")) as kernel:
            times = sample_interleaved(
                [cell_timer(ours, "echo 2", language="bash"), cell_timer(kernel, "echo 2")], 50
            )
        yield Row("Bash: `echo 2`, against bash_kernel", "ms", *times, min_ratio=20)


def javascript(build):
    def bare_node():
        time.sleep(PAUSE_S)
        return milliseconds(
            lambda: subprocess.run(["node", "-e", "0"], env=server.environment.env, check=True)
        )

    with closing(Server(build)) as server, closing(Connection(server)) as ours:
        times = sample_interleaved([our_new_context(ours, "1+1", language="js"), bare_node], 20)
        yield Row(
            "JavaScript: a new context and `1+1`, against `node -e 0`",
            "ms",
            *times,
            min_ratio=1 / 3,
        )
        languages = ("python", "js", "ts")
        python, *others = sample_interleaved(
            [cell_timer(ours, "1+1", language=name) for name in languages], 1000
        )
        for name, times in zip(("JavaScript", "TypeScript"), others, strict=True):
            yield Row(f"{name}: `1+1`, against our Python", "ms", times, python, min_ratio=1 / 2)


def stock(build):
    with closing(Server(build)) as server, closing(Connection(server)) as ours:
        for name, kernelspec in (("R", "ir"), ("Java", "java")):
            with closing(StockKernel(server.environment, kernelspec)) as kernel:
                timers = [cell_timer(ours, "1+1", language=name), cell_timer(kernel, "1+1")]
                times = sample_interleaved(timers, 200, turns=20)
            max_value = 1.1 * statistics.median(times[1]) + 1
            yield Row(
                f"{name}: `1+1`, against its kernel alone",
                "ms",
                *times,
                max_value=round(max_value, 1),
            )


BENCHMARKS = [bash, javascript, stock]
