"""Tests --python with Python versions that cellrun-python was not built against."""

import pytest

from harness.prerequisites import require
from harness.server import checked_server

# These interpreters cannot load an extension module that was built with the sanitizers.
pytestmark = pytest.mark.release_only


@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_cells_the_fork_server_and_forks_work_on_another_python(request, build, version):
    python = request.config.rootpath / f".tools/python{version}/bin/python"
    require(python.exists(), "a Python that scripts/test installs where there is micromamba")

    with checked_server(build, "--python", python, "--preload", "decimal") as server:
        server.wait_for_preload()
        context = server.new_context()
        outcome = context.run(
            "import asyncio, inspect, multiprocessing, ssl, sys\nclass A: pass\n"
            "async def seven(): return await asyncio.to_thread(int, 7)\n"
            "print(sys.executable, '%d.%d' % sys.version_info[:2])"
        )
        assert (outcome.stdout, outcome.stderr) == (f"{python} {version}\n", "")
        assert context.run("hash('a')").text == server.run("hash('a')").text

        code = (
            "def double(n): return n * SCALE\nSCALE = 2\n"
            "with multiprocessing.Pool(1) as pool: doubled = pool.map(double, [0.25])\n"
            "{1: await seven(), 2: doubled, 3: inspect.getsource(A)}"
        )
        for tested in (context, context.fork()):
            outcome = tested.run(code)
            assert (outcome.main["json"], outcome.stderr) == (
                {"1": 7, "2": [0.5], "3": "class A: pass\n"},
                "",
            )
            assert (
                tested.run(
                    "task = asyncio.create_task(seven())\nasyncio.run(seven())\nawait task"
                ).text
                == "7"
            )
            assert "Cell In[" in tested.run("\n1 / 0").error["traceback"]

            stream = tested.start("print('started')\nawait asyncio.sleep(600)")
            stream.read_until("stdout")
            stream.disconnect()
            assert tested.run("await seven()").text == "7"


@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_a_fork_and_its_parent_both_list_the_asyncio_tasks(request, build, version):
    python = request.config.rootpath / f".tools/python{version}/bin/python"
    require(python.exists(), "a Python that scripts/test installs where there is micromamba")

    with checked_server(build, "--python", python) as server:
        parent = server.new_context()
        parent.run(
            "import asyncio\ngo = asyncio.Event()\n"
            "tasks = [asyncio.create_task(go.wait(), name=name) for name in 'ab']\n"
            "def names(): return sorted(task.get_name() for task in asyncio.all_tasks())\n"
            "await asyncio.sleep(0)"
        )
        child = parent.fork()
        for tested in (child.fork(), child, parent):
            assert tested.run("names()").text == "['a', 'b', 'cell']"
            assert tested.run("go.set(); await asyncio.wait(tasks); names()").text == "['cell']"
