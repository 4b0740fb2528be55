"""Benchmarks of pausing, resuming and forking sandboxes. They need root."""

import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench.clients import Connection
from bench.gateway import POOL_REFILL_S, create_and_attach, run_stock_job
from bench.samples import Row, milliseconds, sample_interleaved
from harness.gateway import Gateway
from harness.images import import_tar, small_root, temporary_state_dir

PAUSED_COUNT = 10_000


def resume(build):
    def time_resume():
        connection.call("POST", f"{path}/pause", {})
        time.sleep(POOL_REFILL_S)
        start = time.perf_counter()
        connection.call("POST", f"{path}/connect", {})
        assert connection.run("x * 7") is None
        return (time.perf_counter() - start) * 1000

    with closing(Gateway(build)) as gateway, closing(Connection(gateway)) as connection:
        path = f"/sandboxes/{create_and_attach(gateway, connection)}"
        connection.run("x = 6")
        times = sample_interleaved(
            [time_resume, lambda: run_stock_job(gateway.environment, "1+1")], 20
        )
    yield Row("Resuming a frozen sandbox, to its next result", "ms", *times, min_ratio=15)


def pause_again(build):
    def make_timer(file_count, size_kb):
        sandbox = gateway.create(timeout=3600)
        write = f"open(str(n), 'wb').write(os.urandom({size_kb * 1000}))"
        assert sandbox.run_code(f"import os\nfor n in range({file_count}): {write}").error is None
        path = f"/sandboxes/{sandbox.sandbox_id}"

        def time_pause():
            elapsed_ms = milliseconds(lambda: connection.call("POST", f"{path}/pause", {}))
            connection.call("POST", f"{path}/connect", {"timeout": 3600})
            return elapsed_ms

        return time_pause

    with closing(Gateway(build, "--pool=0")) as gateway, closing(Connection(gateway)) as connection:
        timers = [make_timer(100, 5000), make_timer(100, 10), make_timer(20_000, 1)]
        large, small, many = sample_interleaved(timers, 20)
    yield Row("Pausing again with 500 MB of files, against 1 MB", "ms", large, small, min_ratio=0.8)
    yield Row("The same with 20,000 files, against 100", "ms", many, small)


def disk_use_mb(path):
    return int(subprocess.check_output(["du", "-sk", path]).split()[0]) * 1.024 / 1000


def sandbox_forks(build):
    def kill_all(records):
        for record in records:
            gateway.call("DELETE", f"/sandboxes/{record['sandboxID']}")

    def time_forks():
        with closing(Connection(gateway)) as connection:
            start = time.perf_counter()
            [items] = connection.call("POST", f"/sandboxes/{source.sandbox_id}/fork", {"count": 20})
            elapsed_ms = (time.perf_counter() - start) * 1000
        records = [item["sandbox"] for item in items]
        own_mb = (
            sum(
                gateway.call("GET", f"/sandboxes/{r['sandboxID']}/metrics").json[-1]["diskUsed"]
                for r in records
            )
            / 1e6
        )
        disks_mb.append(disk_use_mb(state_dir / "images/layers") - layers_mb + own_mb)
        kill_all(records)
        return elapsed_ms

    def time_copy_and_creates():
        start = time.perf_counter()
        subprocess.run(["cp", "-a", files, files.with_name("copy")], check=True)
        with ThreadPoolExecutor(20) as clients:
            records = list(clients.map(lambda _: gateway.create_raw(), range(20)))
        elapsed_ms = (time.perf_counter() - start) * 1000
        shutil.rmtree(files.with_name("copy"))
        kill_all(records)
        return elapsed_ms

    fill = "for n in {1..100}; do head -c 1000000 /dev/urandom >$n; done"
    disks_mb = []
    with temporary_state_dir() as state_dir:
        import_tar(build, state_dir, "small", small_root())
        files = state_dir.with_name("files")
        files.mkdir()
        subprocess.run(["bash", "-c", fill], cwd=files, check=True)
        layers_mb = disk_use_mb(state_dir / "images/layers")
        with closing(
            Gateway(build, f"--state-dir={state_dir}", "--image=small", "--pool=0")
        ) as gateway:
            source = gateway.create(timeout=3600)
            source.commands.run(fill)
            times = sample_interleaved([time_forks, time_copy_and_creates], 5)
    name = "20 forks of an image sandbox with 100 MB, against a copy and 20 creates"
    yield Row(name, "ms", *times, min_ratio=0.9)
    yield Row("The same, the disk that they take", "MB", disks_mb, max_value=110)


def multiply_paused_sandbox(state_dir):
    """Turns the store's one paused sandbox into PAUSED_COUNT, each with an empty layer of its own."""
    with closing(sqlite3.connect(state_dir / "images/records.db")) as database, database:
        [(record, description)] = database.execute("SELECT record, description FROM paused")
        for number in range(1, PAUSED_COUNT):
            name = f"{number:012x}"
            (state_dir / "images/layers" / name / "root").mkdir(parents=True)
            database.execute("INSERT INTO layers VALUES (?, NULL, 0)", [name])
            database.execute(
                "INSERT INTO paused VALUES (?1, '', ?2, 0, json_set(?3, '$.id', ?1, '$.serial', ?4), ?5)",
                [f"{number:020x}", name, record, number, description],
            )


def many_paused(build):
    def count_on_all_pages():
        count, query = 0, ""
        while True:
            reply = gateway.call("GET", f"/v2/sandboxes{query}")
            count += len(reply.json)
            if "X-Next-Token" not in reply.headers:
                return count
            query = f"?nextToken={reply.headers['X-Next-Token']}"

    starts, lists, pages = [], [], []
    with temporary_state_dir() as state_dir:
        with closing(Gateway(build, f"--state-dir={state_dir}")) as gateway:
            gateway.create().pause()
        multiply_paused_sandbox(state_dir)
        for _ in range(5):
            start = time.perf_counter()
            with closing(Gateway(build, f"--state-dir={state_dir}")) as gateway:
                starts.append((time.perf_counter() - start) * 1000)
                time.sleep(POOL_REFILL_S)
                lists.append(milliseconds(lambda: gateway.call("GET", "/sandboxes").json))
                pages.append(milliseconds(count_on_all_pages))
                assert count_on_all_pages() == PAUSED_COUNT
    yield Row("The gateway's start-up with 10,000 paused sandboxes", "ms", starts, max_value=1000)
    yield Row("Listing them in one reply", "ms", lists, max_value=1000)
    yield Row("Listing them in 100 pages", "ms", pages, max_value=1000)


BENCHMARKS = [resume, pause_again, sandbox_forks, many_paused]
