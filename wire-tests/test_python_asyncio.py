"""Tests asyncio in Python cells, both with top-level await and with a script's asyncio.run()."""

import pytest

from harness.waiting import wait_until

DEFINE_SEVEN = "import asyncio\nasync def seven():\n    await asyncio.sleep(0.001)\n    return 7\n"
NEW_LOOP = "loop = asyncio.new_event_loop(); asyncio.set_event_loop(loop)\n"


@pytest.mark.parametrize(
    "code",
    [
        "asyncio.run(seven())",
        "await seven()",
        "await seven()\nasyncio.run(seven())",
        "task = asyncio.create_task(seven())\nawait task",
        "asyncio.get_event_loop().run_until_complete(seven())",
        "asyncio.get_event_loop().close()\nawait seven()",
        "asyncio.new_event_loop().run_until_complete(seven())",
        NEW_LOOP + "x = loop.run_until_complete(asyncio.gather(seven()))\nloop.close()\nx[0]",
        NEW_LOOP + "task = asyncio.ensure_future(seven())\nawait task",
        "with asyncio.Runner() as runner: x = runner.run(seven())\nx",
        "await asyncio.to_thread(asyncio.run, seven())",
        "import nest_asyncio; nest_asyncio.apply()\n"
        "async def outer(): return asyncio.run(seven())\nawait outer()",
        "import threading\nloop = asyncio.get_event_loop()\n"
        "threading.Thread(target=loop.run_forever, daemon=True).start()\n"
        "asyncio.run_coroutine_threadsafe(seven(), loop).result()",
    ],
)
def test_each_way_to_run_a_coroutine_works_and_breaks_no_other(python, code):
    for cell in (DEFINE_SEVEN + code, "await seven()", "asyncio.run(seven())"):
        outcome = python.run(cell)
        assert (outcome.text, outcome.stderr) == ("7", "")


def test_tasks_keep_running_between_cells(shared_server, python):
    python.run(
        "import asyncio, os\nasync def relay():\n"
        "  while not os.path.exists('ping'): await asyncio.sleep(0.005)\n"
        "  print('relayed'); open('pong', 'w').close()\ntask = asyncio.create_task(relay())"
    )
    (shared_server.cwd / "ping").touch()
    wait_until((shared_server.cwd / "pong").exists, "the task has run")
    outcome = python.run("task.done()")
    assert (outcome.text, outcome.stdout) == ("True", "relayed\n")


def test_context_variables_and_the_current_task_persist_across_cells(python):
    python.run("import asyncio, contextvars\nv = contextvars.ContextVar('v')\nv.set(1)")
    python.run("async def bump(): v.set(v.get() + 1); return asyncio.current_task()")
    python.run("first = await bump()")
    assert python.run("v.set(v.get() * 10)\nfirst is await bump(), v.get()").text == "(True, 21)"


@pytest.mark.parametrize(
    "start",
    ["await work()", "asyncio.run(work())", "asyncio.get_event_loop().run_until_complete(work())"],
)
def test_an_interrupted_coroutine_cleans_up_and_does_not_resume(python, start):
    stream = python.start(
        "import asyncio\nsteps = []\nasync def work():\n"
        "  try:\n    print('started')\n    await asyncio.sleep(600)\n"
        f"  finally:\n    await asyncio.sleep(0)\n    steps.append('cleaned')\n{start}\nsteps += 'on'"
    )
    stream.read_until("stdout")
    stream.disconnect()
    assert python.run("await asyncio.sleep(0)\nsteps").text == "['cleaned']"


@pytest.mark.release_only
def test_a_timeout_frees_a_context_that_a_task_blocks(shared_server, python):
    python.run(
        "import asyncio, time\nkept = 1\n"
        "async def hog(): open('hogging', 'w').close(); time.sleep(600)\n"
        "task = asyncio.create_task(hog())"
    )
    wait_until((shared_server.cwd / "hogging").exists, "the task blocks")
    stream = python.start("2")
    stream.read_until("number_of_executions")
    stream.disconnect()
    assert python.run("kept").text == "1"


@pytest.mark.parametrize(
    "code",
    [
        "class Seven:\n  def __await__(self): yield; return 7\nawait Seven()",
        "if 1:\n  import asyncio\n  task = asyncio.create_task(asyncio.sleep(0, 7))\nawait task",
    ],
)
def test_the_first_context_has_its_loop_as_soon_as_it_needs_one(server, code):
    assert server.run(code).text == "7"
