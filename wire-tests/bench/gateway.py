"""Benchmarks of the gateway: a sandbox's start, the proxy's overhead, idle memory and many jobs."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench.clients import Connection, StockKernel
from bench.samples import Row, milliseconds, overhead_row, sample_interleaved
from harness.gateway import Gateway, cell_stdout
from harness.server import Server

POOL_REFILL_S = 1.5  # Long enough for the gateway's pool of sandboxes to fill again.


def create_and_attach(gateway, connection):
    """Creates a sandbox, routes the connection's later requests to it, and returns its id."""
    [record] = connection.call("POST", "/v2/sandboxes", {"timeout": 3600})
    connection.headers = gateway.headers | gateway.sandbox_client(record).headers
    return record["sandboxID"]


def time_first_result(gateway):
    """Returns the milliseconds from requesting a sandbox to the end of its first cell."""
    with closing(Connection(gateway)) as connection:
        start = time.perf_counter()
        sandbox_id = create_and_attach(gateway, connection)
        assert connection.run("1+1") is None
        elapsed = (time.perf_counter() - start) * 1000
        connection.call("DELETE", f"/sandboxes/{sandbox_id}")
    time.sleep(POOL_REFILL_S)
    return elapsed


def create(build):
    with closing(Gateway(build)) as warm, closing(Gateway(build, "--pool=0")) as cold:

        def stock():
            start = time.perf_counter()
            with closing(StockKernel(warm.environment)) as kernel:
                assert kernel.run("1+1") is None
                return (time.perf_counter() - start) * 1000

        pooled, fresh, baseline = sample_interleaved(
            [lambda: time_first_result(warm), lambda: time_first_result(cold), stock], 10
        )
    yield Row("A sandbox from the pool, to its first result", "ms", pooled, baseline, min_ratio=30)
    yield Row("The same with an empty pool", "ms", fresh, baseline, min_ratio=1)


def relay(build):
    with (
        closing(Gateway(build, "--pool=0")) as gateway,
        closing(Connection(gateway)) as through,
        closing(Server(build)) as server,
        closing(Connection(server)) as direct,
    ):
        create_and_attach(gateway, through)
        times = sample_interleaved(
            [
                lambda: milliseconds(lambda: through.run("1+1")),
                lambda: milliseconds(lambda: direct.run("1+1")),
            ],
            2000,
            20,
        )
    yield overhead_row("`1+1` through the gateway, against without", 0.5, *times)


def idle(build):
    with closing(Gateway(build, "--pool=0")) as gateway, closing(Connection(gateway)) as connection:
        with ThreadPoolExecutor(4) as clients:
            for record in clients.map(lambda _: gateway.create_raw(), range(100)):
                assert gateway.sandbox_client(record).run("1+1").text == "2"
        time.sleep(POOL_REFILL_S)
        processes = [gateway.psutil_process, *gateway.psutil_process.children(recursive=True)]
        each_mb = sum(process.memory_full_info().pss for process in processes) / 100e6
        latencies = [
            milliseconds(lambda: connection.call("GET", "/v2/sandboxes?limit=1"))
            for _ in range(200)
        ]
    yield Row("Each of 100 idle sandboxes, PSS", "MB", [each_mb], max_value=60)
    yield Row("The gateway's slowest answer meanwhile", "ms", [max(latencies)], max_value=100)


def jobs(build):
    def job(number):
        with gateway.create(envs={"N": str(number)}) as sandbox:
            return cell_stdout(sandbox, "import os; print(os.environ['N'])") == str(number)

    with closing(Gateway(build)) as gateway, ThreadPoolExecutor(96) as clients:
        start = time.perf_counter()
        lost = 256 - sum(clients.map(job, range(256)))
        elapsed = time.perf_counter() - start
    yield Row("256 jobs through the SDK, 96 at a time", "s", [elapsed])
    yield Row("Of those, lost", "jobs", [lost], max_value=1)


BENCHMARKS = [create, relay, idle, jobs]
