"""The languages other than Python. Each row names its baseline."""

import statistics
import subprocess
import time
from contextlib import closing

from bench.cells import timed
from bench.contexts import PAUSE_S, our_new, stock_new
from bench.figures import Row, in_turns, milliseconds
from bench.subjects import Connection, Stock
from harness.server import Server


def bash(build):
    with closing(Server(build)) as server, closing(Connection(server)) as ours:
        stock = stock_new(server.sandbox, "echo 2", "bash_kernel")
        times = in_turns([our_new(ours, "echo 2", language="bash"), stock], 5)
        yield Row(
            "Bash: a new context and `echo 2`, against bash_kernel", "ms", *times, least_ratio=20
        )
        with closing(Stock(server.sandbox, "bash_kernel")) as kernel:
            times = in_turns([timed(ours, "echo 2", language="bash"), timed(kernel, "echo 2")], 50)
        yield Row("Bash: `echo 2`, against bash_kernel", "ms", *times, least_ratio=20)


def javascript(build):
    def bare_node():
        time.sleep(PAUSE_S)
        return milliseconds(
            lambda: subprocess.run(["node", "-e", "0"], env=server.sandbox.env, check=True)
        )

    with closing(Server(build)) as server, closing(Connection(server)) as ours:
        times = in_turns([our_new(ours, "1+1", language="js"), bare_node], 20)
        yield Row(
            "JavaScript: a new context and `1+1`, against `node -e 0`",
            "ms",
            *times,
            least_ratio=1 / 3,
        )
        languages = ("python", "js", "ts")
        python, *others = in_turns([timed(ours, "1+1", language=name) for name in languages], 1000)
        for name, times in zip(("JavaScript", "TypeScript"), others, strict=True):
            yield Row(f"{name}: `1+1`, against our Python", "ms", times, python, least_ratio=1 / 2)


def stock(build):
    with closing(Server(build)) as server, closing(Connection(server)) as ours:
        for name, kernelspec in (("R", "ir"), ("Java", "java")):
            with closing(Stock(server.sandbox, kernelspec)) as kernel:
                subjects = [timed(ours, "1+1", language=name), timed(kernel, "1+1")]
                times = in_turns(subjects, 200, turns=20)
            most = 1.1 * statistics.median(times[1]) + 1
            yield Row(f"{name}: `1+1`, against its kernel alone", "ms", *times, most=round(most, 1))


WORKS = [bash, javascript, stock]
