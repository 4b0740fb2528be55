"""Benchmarks of the gateway: a sandbox's start, the proxy's overhead, and very many sandboxes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil

from bench.clients import Connection, StockKernel
from bench.contexts import FIRST_PLOT
from bench.samples import Row, milliseconds, overhead_row, sample_interleaved
from harness.gateway import Gateway, cell_stdout
from harness.server import Server

POOL_REFILL_S = 0.3  # Long enough for the gateway's pool of sandboxes to fill again.
PRELOAD = "--preload=pandas,matplotlib.pyplot"

# A submission and its test. Fill in the submission's number with format().
SUBMISSION = """
def collatz_steps(n):
    return 0 if n == 1 else 1 + collatz_steps(3 * n + 1 if n % 2 else n // 2)
assert collatz_steps(27) == 111
print({})
"""


def create_and_attach(gateway, connection, **settings):
    """Creates a sandbox, routes the connection's later requests to it, and returns its id."""
    [record] = connection.call("POST", "/v2/sandboxes", {"timeout": 3600, **settings})
    connection.headers = gateway.headers | gateway.sandbox_client(record).headers
    return record["sandboxID"]


def run_job(gateway, code, **settings):
    """Creates a sandbox, runs a cell and kills it. Returns the milliseconds to the cell's end."""
    with closing(Connection(gateway)) as connection:
        start = time.perf_counter()
        sandbox_id = create_and_attach(gateway, connection, **settings)
        assert connection.run(code) is None
        elapsed = (time.perf_counter() - start) * 1000
        connection.call("DELETE", f"/sandboxes/{sandbox_id}")
    return elapsed


def run_stock_job(environment, code):
    """Does what `run_job` does, with a bare ipykernel in place of the sandbox."""
    start = time.perf_counter()
    with closing(StockKernel(environment)) as kernel:
        assert kernel.run(code) is None
        return (time.perf_counter() - start) * 1000


def run_job_at_rest(gateway, code="1+1", **settings):
    time.sleep(POOL_REFILL_S)
    return run_job(gateway, code, **settings)


def create(build):
    with closing(Gateway(build)) as warm, closing(Gateway(build, "--pool=0")) as cold:
        timers = [
            lambda: run_job_at_rest(warm),
            lambda: run_job_at_rest(cold),
            lambda: run_stock_job(warm.environment, "1+1"),
        ]
        pooled, fresh, baseline = sample_interleaved(timers, 20)
    yield Row("A sandbox from the pool, to its first result", "ms", pooled, baseline, min_ratio=30)
    yield Row("The same with no pool", "ms", fresh, baseline, min_ratio=15)

    with closing(Gateway(build, "--pool=0", PRELOAD)) as gateway:
        timers = [
            lambda: run_job_at_rest(gateway, FIRST_PLOT),
            lambda: run_stock_job(gateway.environment, FIRST_PLOT),
        ]
        times = sample_interleaved(timers, 10)
    yield Row("No pool, with preloaded pandas and a plot", "ms", *times, min_ratio=10)


def sustained(build):
    """Keeps all cores busy with jobs, and compares the wall time that one job adds."""

    def time_for_each(count, job):
        with ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as clients:
            return milliseconds(lambda: list(clients.map(lambda _: job(), range(count)))) / count

    with closing(Gateway(build, "--pool=0")) as gateway:
        run_stock_job(gateway.environment, "1+1")  # writes the kernelspec
        timers = [
            lambda: time_for_each(200, lambda: run_job(gateway, "1+1")),
            lambda: time_for_each(16, lambda: run_stock_job(gateway.environment, "1+1")),
        ]
        times = sample_interleaved(timers, 3)
    yield Row("Create, run and kill, sustained, for each job", "ms", *times, min_ratio=12)


def grading(build):
    def grade(number):
        with gateway.create() as sandbox:
            assert cell_stdout(sandbox, SUBMISSION.format(number)) == str(number)

    def machine_cpu_s():
        times = psutil.cpu_times()
        return times.user + times.nice + times.system + times.irq + times.softirq

    with closing(Gateway(build, "--pool=0")) as gateway, ThreadPoolExecutor(8) as clients:
        grade(0)
        machine_before, sdk_before = machine_cpu_s(), time.process_time()
        elapsed_ms = milliseconds(lambda: list(clients.map(grade, range(200))))
        sdk_s = time.process_time() - sdk_before
        rest_s = machine_cpu_s() - machine_before - sdk_s
    yield Row("200 programs graded through the SDK, 8 at a time", "s", [elapsed_ms / 1000])
    yield Row("Our processor time for that, against the SDK's", "s", [rest_s], [sdk_s], min_ratio=1)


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


def add_idle_sandboxes(gateway, count):
    """Creates sandboxes that have each run a cell."""

    def add(_):
        with closing(Connection(gateway)) as connection:
            create_and_attach(gateway, connection)
            assert connection.run("1+1") is None

    with ThreadPoolExecutor(4) as clients:
        list(clients.map(add, range(count)))


def kill_all(gateway):
    """Kills the sandboxes a few at a time. A thousand at once would stall a small machine."""
    ids = [record["sandboxID"] for record in gateway.call("GET", "/sandboxes").json]
    with ThreadPoolExecutor(4) as clients:
        list(clients.map(lambda each: gateway.call("DELETE", f"/sandboxes/{each}"), ids))


def total_pss_mb(gateway):
    processes = [gateway.psutil_process, *gateway.descendants()]
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def thousand(build):
    def time_creates_and_cells():
        creates = [run_job_at_rest(gateway) for _ in range(20)]
        with closing(Connection(gateway)) as connection:
            create_and_attach(gateway, connection)
            return creates, [milliseconds(lambda: connection.run("1+1")) for _ in range(2000)]

    with closing(Gateway(build, "--pool=0", "--max-sandboxes=1100")) as gateway:
        add_idle_sandboxes(gateway, 9)
        few_creates, few_cells = time_creates_and_cells()
        add_idle_sandboxes(gateway, 989)
        many_creates, many_cells = time_creates_and_cells()
        each_mb = total_pss_mb(gateway) / 1000
        kill_all(gateway)
    yield Row("Each of 1,000 idle sandboxes, PSS", "MB", [each_mb], max_value=8)
    name = "among 1,000 sandboxes, against among 10"
    yield Row(f"A create {name}", "ms", many_creates, few_creates, min_ratio=1 / 1.5)
    yield Row(f"`1+1` {name}", "ms", many_cells, few_cells, min_ratio=1 / 1.5)

    with closing(Gateway(build, "--pool=0", "--max-sandboxes=1100", "--preload=pandas")) as gateway:
        add_idle_sandboxes(gateway, 1000)
        each_mb = total_pss_mb(gateway) / 1000
        kill_all(gateway)
    yield Row("Each of 1,000 with pandas preloaded, PSS", "MB", [each_mb], max_value=10)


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


BENCHMARKS = [create, sustained, grading, relay, thousand, jobs]
