"""A session's tools and variables, and its reconnecting."""

import asyncio
import contextlib
import contextvars
import dataclasses
import threading
from typing import Literal

import pytest

import cellrun
from harness.cutting_proxy import CuttingProxy
from harness.waiting import wait_until


@dataclasses.dataclass
class Hit:
    url: str


def search(
    query: str, limit: "int" = 2, *, order: Literal["new", "old"] | None = None
) -> list[Hit]:
    """Finds pages."""
    return [Hit(f"{query}/{n}") for n in range(limit)]


async def reverse(data: bytes, *more: list[float]):
    await asyncio.sleep(0)
    return data[::-1]


@pytest.fixture(scope="module")
def session():
    with cellrun.Session(tools=[search, reverse], internet=False) as started:
        yield started


def test_cells_call_plain_and_async_functions(session):
    assert (
        session.run("[hit['url'] for hit in search('otters')]").text == "['otters/0', 'otters/1']"
    )
    assert (
        session.run("reverse(blob, [1, 2.5])", variables={"blob": b"\0\xff"}).text == r"b'\xff\x00'"
    )
    assert session.run("search a --limit 1", language="bash").stdout == '[{"url": "a/0"}]\n'
    assert session.run("(await search({query: 'b'}))[1].url", language="js").text == "b/1"
    assert (
        "search(query: str, limit: int = 2, order=None)\n    Finds pages."
        in session.run("help(search)").stdout
    )
    with session.fork() as fork:
        assert [event.text for event in fork.stream("search('c', 0)")] == ["[]"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("search()", "TypeError: search(): missing a required argument: 'query'"),
        ("search('a', other=1)", "unexpected keyword argument 'other'"),
        ("search('a', True)", "limit must be int, not True"),
        ("search('a', order='any')", "order must be"),
        ("reverse(b'', ['x'])", "more must be list[float]"),
        ("fail()", "ZeroDivisionError: division by zero"),
        ("leave()", "SystemExit: 3"),
        ("cancel()", "CancelledError"),
        ("interrupt()", "KeyboardInterrupt"),
        ("strange()", "not object"),
        ("huge()", "over 16 MiB"),
    ],
)
def test_a_bad_call_or_a_failing_tool_is_an_error_in_the_cell(session, code, message):
    def throw(error):
        raise error

    tools = {
        "cancel": lambda: throw(asyncio.CancelledError()),
        "interrupt": lambda: throw(KeyboardInterrupt()),
        "fail": lambda: 1 / 0,
        "leave": lambda: exit(3),
        "strange": lambda: object(),
        "huge": lambda: "x" * (17 << 20),
    }
    error = session.run(code, tools=tools).error
    assert (error.name, message in error.value) == ("ToolError", True), error


def test_calls_run_at_the_same_time_and_in_the_callers_context(session):
    barrier, user = threading.Barrier(20, timeout=20), contextvars.ContextVar("user")
    user.set("ada")

    def meet():
        barrier.wait()
        return user.get()

    code = "import asyncio; set(await asyncio.gather(*(meet.call_async() for _ in range(20))))"
    assert session.run(code, tools=[meet]).text == "{'ada'}"


@pytest.mark.parametrize(
    "tools", [[lambda: 1], [search, search], ["search"], search, {"a-b": search}]
)
def test_tools_without_a_usable_name_are_refused(tools):
    with pytest.raises((TypeError, ValueError), match="tool"):
        cellrun.Session(tools=tools)


def test_an_async_session_runs_tools_in_its_loop_and_cancels_them_with_their_cell():
    async def main():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def hang():
            started.set()
            try:
                await asyncio.Future()
            finally:
                cancelled.set()

        async with cellrun.AsyncSession(sandbox=False, tools=[hang, search]) as session:
            assert (await session.run("len(search('a'))")).text == "2"
            cell = asyncio.create_task(session.run("hang()"))
            await started.wait()
            await session.interrupt()
            assert (await cell).error.name == "KeyboardInterrupt"
            await cancelled.wait()

    asyncio.run(main())


def test_a_session_reconnects_without_losing_output_or_repeating_a_call(server):
    calls = []
    with (
        contextlib.closing(CuttingProxy(server.port)) as proxy,
        cellrun.Session(proxy.url, tools=[calls.append]) as session,
    ):
        proxy.limit = 3000
        proxy.cut()
        done = session.run("for n in range(100): append(n); print(n, flush=True)")
        assert (done.error, done.stdout.split(), calls) == (
            None,
            [str(n) for n in range(100)],
            list(range(100)),
        )
        assert proxy.connection_count > 10
        proxy.limit = None
        proxy.cut()


def test_a_cell_at_a_url_stops_when_its_caller_gives_up(server):
    with cellrun.Session(server.url) as session:
        with contextlib.closing(session.stream("print(1, flush=True)\nwhile True: pass")) as events:
            next(events)
        assert session.run("2").text == "2"
        wait_until(lambda: len(server.call("GET", "/executions").json) == 1, "the first is deleted")


def test_a_sessions_tool_is_left_out_where_its_name_is_reserved(server):
    with cellrun.Session(server.url, tools={"read": lambda: 1, "two": lambda: 2}) as session:
        assert session.run("read()").text == "1"
        assert session.run("two", language="bash").stdout == "2\n"
