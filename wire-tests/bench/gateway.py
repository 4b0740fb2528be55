"""Sandboxes: how soon they come, what the gateway adds to a cell, and how many fit."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench.figures import Row, in_turns, milliseconds, within
from bench.subjects import Connection, Stock
from harness.gateway import Gateway, printed
from harness.server import Server

REST_S = 1.5  # long enough for the pool to fill again


def enter(gateway, connection):
    """Creates a sandbox, and points the connection at it."""
    [record] = connection.call("POST", "/v2/sandboxes", {"timeout": 3600})
    connection.headers = gateway.headers | gateway.inside(record).headers
    return record["sandboxID"]


def first_result(gateway):
    with closing(Connection(gateway)) as connection:
        start = time.perf_counter()
        sandbox_id = enter(gateway, connection)
        assert connection.run("1+1") is None
        taken = (time.perf_counter() - start) * 1000
        connection.call("DELETE", f"/sandboxes/{sandbox_id}")
    time.sleep(REST_S)
    return taken


def create(build):
    with closing(Gateway(build)) as warm, closing(Gateway(build, "--pool=0")) as cold:

        def stock():
            start = time.perf_counter()
            with closing(Stock(warm.host_side)) as kernel:
                assert kernel.run("1+1") is None
                return (time.perf_counter() - start) * 1000

        pooled, fresh, baseline = in_turns(
            [lambda: first_result(warm), lambda: first_result(cold), stock], 10
        )
    yield Row(
        "A sandbox from the pool, to its first result", "ms", pooled, baseline, least_ratio=30
    )
    yield Row("The same with an empty pool", "ms", fresh, baseline, least_ratio=1)


def relay(build):
    with (
        closing(Gateway(build, "--pool=0")) as gateway,
        closing(Connection(gateway)) as through,
        closing(Server(build)) as server,
        closing(Connection(server)) as direct,
    ):
        enter(gateway, through)
        times = in_turns(
            [
                lambda: milliseconds(lambda: through.run("1+1")),
                lambda: milliseconds(lambda: direct.run("1+1")),
            ],
            2000,
            20,
        )
    yield within("`1+1` through the gateway, against without", 0.5, *times)


def idle(build):
    with closing(Gateway(build, "--pool=0")) as gateway, closing(Connection(gateway)) as connection:
        with ThreadPoolExecutor(4) as clients:
            for record in clients.map(lambda _: gateway.create_raw(), range(100)):
                assert gateway.inside(record).run("1+1").text == "2"
        time.sleep(REST_S)
        family = [gateway.stats, *gateway.stats.children(recursive=True)]
        each_mb = sum(process.memory_full_info().pss for process in family) / 100e6
        answers = [
            milliseconds(lambda: connection.call("GET", "/v2/sandboxes?limit=1"))
            for _ in range(200)
        ]
    yield Row("Each of 100 idle sandboxes, PSS", "MB", [each_mb], most=60)
    yield Row("The gateway's slowest answer meanwhile", "ms", [max(answers)], most=100)


def jobs(build):
    def job(number):
        with gateway.create(envs={"N": str(number)}) as sandbox:
            return printed(sandbox, "import os; print(os.environ['N'])") == str(number)

    with closing(Gateway(build)) as gateway, ThreadPoolExecutor(96) as clients:
        start = time.perf_counter()
        lost = 256 - sum(clients.map(job, range(256)))
        taken = time.perf_counter() - start
    yield Row("256 jobs through the SDK, 96 at a time", "s", [taken])
    yield Row("Of those, lost", "jobs", [lost], most=1)


WORKS = [create, relay, idle, jobs]
