"""Benchmarks of tool calls and of detached cells."""

from contextlib import closing

from bench.cells import BULK, cell_timer
from bench.clients import Connection
from bench.samples import Row, milliseconds, sample_interleaved
from harness.server import Server

ONE_BY_ONE = "for n in range({}): assert echo(n) == n"
ALL_AT_ONCE = "import asyncio; assert await asyncio.gather(*map(echo.call_async, range({0}))) == [*range({0})]"


def tool_calls(build):
    def call_timer(code, count, batch):
        """Times a cell that makes `count` calls, which are answered `batch` at a time, newest first."""

        def run():
            calls = []
            body = {"code": code.format(count), "tools": [{"name": "echo"}]}
            for event in cells.stream("POST", "/execute", body):
                assert event["type"] != "error", event
                if event["type"] == "tool_call":
                    calls.append({"call_id": event["call_id"], "value": event["args"][0]})
                if len(calls) == batch:
                    while calls:
                        path = f"/executions/{cells.execution_id}/tool-results"
                        answers.call("POST", path, calls.pop())

        return lambda: milliseconds(run) / count

    with (
        closing(Server(build)) as server,
        closing(Connection(server)) as cells,
        closing(Connection(server)) as answers,
    ):
        plain = cell_timer(cells, "1+1")
        timers = [call_timer(ONE_BY_ONE, 200, 1), lambda: sum(plain() for _ in range(200)) / 200]
        yield Row(
            "A tool call, against a `1+1` cell", "ms", *sample_interleaved(timers, 20), min_ratio=1
        )
        timers = [call_timer(ALL_AT_ONCE, count, count) for count in (1000, 100)]
        name = "Each of 1,000 open tool calls, against each of 100"
        yield Row(name, "ms", *sample_interleaved(timers, 20), min_ratio=0.8)


def detached_output(build):
    with closing(Server(build)) as server, closing(Connection(server)) as connection:
        timers = [cell_timer(connection, BULK.format(50), detach=each) for each in (True, False)]
        times = sample_interleaved(timers, 15)
    yield Row(
        "A detached cell with 50 MB of output, against attached", "ms", *times, min_ratio=1 / 1.3
    )


BENCHMARKS = [tool_calls, detached_output]
