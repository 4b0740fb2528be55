"""Tests what AsyncSession adds to the logic that it shares with Session."""

import asyncio
import inspect
import io

import pytest

import cellrun

ENDLESS = "x = 6\nprint('started', flush=True)\nimport time\ntime.sleep(1000)"


def test_both_sessions_have_the_same_interface():
    def interface(kind):
        members = {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}
        return {
            name: inspect.signature(member).parameters if callable(member) else None
            for name, member in members.items()
        }

    assert interface(cellrun.Session) == interface(cellrun.AsyncSession)
    assert interface(cellrun.Files) == interface(cellrun.AsyncFiles)
    assert inspect.signature(cellrun.Session) == inspect.signature(cellrun.AsyncSession)


def test_cells_forks_input_and_files(gateway):
    async def answer(request):
        await asyncio.sleep(0)
        return request.prompt * 2

    async def main():
        async with cellrun.AsyncSession(gateway) as session:
            await session.run("x = input('6')", on_input=answer)
            forks = await asyncio.gather(*(session.fork() for _ in range(3)))
            runs = await asyncio.gather(*(f.run(f"int(x) + {n}") for n, f in enumerate(forks)))
            assert [run.text for run in runs] == ["66", "67", "68"]
            assert [event.text async for event in session.stream("x")] == ["66"]

            content, copy = bytes(range(256)) * 20_000, io.BytesIO()
            await session.files.write("data", io.BytesIO(content))
            await session.files.download("data", copy)
            assert copy.getvalue() == content
        assert forks[0].closed
        with pytest.raises(cellrun.ClosedError):
            await session.run("x")

    asyncio.run(main())


def test_cancelling_or_leaving_a_stream_interrupts_the_cell(gateway):
    async def main():
        session = await cellrun.AsyncSession(gateway)
        task = asyncio.create_task(session.run(ENDLESS, on_stdout=lambda _: task.cancel()))
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (await session.run("x")).text == "6"

        async for _ in session.stream(ENDLESS):
            break
        interrupted = await session.run(ENDLESS, on_stdout=lambda _: session.interrupt())
        assert interrupted.error.name == "KeyboardInterrupt"
        await session.close()

    asyncio.run(main())


def test_a_session_starts_once_at_its_first_calls_and_outlasts_its_loop(gateway):
    session = cellrun.AsyncSession(gateway)

    async def first_calls():
        await asyncio.gather(session.run("a = 6"), session.run("b = 7"))

    asyncio.run(first_calls())
    assert asyncio.run(session.run("a * b")).text == "42"
    asyncio.run(session.close())


def test_a_blocking_session_works_inside_an_event_loop(gateway):
    async def main():
        with cellrun.Session(gateway) as session:
            assert [event.text for event in session.stream("6 * 7")] == ["42"]
            with pytest.raises(TypeError, match="AsyncSession"):
                session.run("print(1)", on_stdout=lambda _: asyncio.sleep(0))

    asyncio.run(main())
