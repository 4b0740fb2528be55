"""Tests Python's fork server, the modules that it preloads, and the pool of spare kernels."""

import signal
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from harness.server import checked_server
from harness.waiting import wait_until

# A cell that shows where a kernel came from. Kernels that were forked from one fork server share
# its hash seed. A kernel that started cold, as a new program, has its own seed.
HASH_SEED_PROBE = "hash('origin')"


@pytest.mark.parametrize("spares", [0, 2])
def test_new_contexts_come_from_the_fork_server_and_share_no_state(build, spares):
    with checked_server(build, spares=spares) as server:
        server.run("leftover = 1")
        code = (
            "import os, random, sys\n"
            f"[{HASH_SEED_PROBE}, random.random(), os.getcwd(), os.environ['PWD'], str(_dh[0]), os.getpid(),"
            " os.getsid(0), os.getppid(), [n for n in dir() if n[0] != '_'], _, len(In), Out, hasattr(sys, 'last_value')]"
        )
        outcomes = [server.new_context(cwd=cwd).run(code) for cwd in ("/usr", "/etc", "/var", "/")]
        assert {outcome.count for outcome in outcomes} == {1}
        hashes, randoms, *_ = zip(*(outcome.main["json"] for outcome in outcomes), strict=True)
        assert (len(set(hashes)), len(set(randoms))) == (1, 4)

        _, _, *directories, pid, session, parent, names, last, inputs, results, has_error = (
            outcomes[0].main["json"]
        )
        assert (directories, session, parent) == (["/usr"] * 3, pid, server.process.pid)
        assert names == ["In", "Out", "exit", "get_ipython", "open", "os", "quit", "random", "sys"]
        assert (last, inputs, results, has_error) == ("", 2, {}, False)


def test_a_burst_empties_the_pool_and_it_fills_again(server):
    with ThreadPoolExecutor(20) as clients:
        pids = set(clients.map(lambda _: server.new_context().pid(), range(40)))
    assert len(pids) == 40
    server.wait_for_spares()
    wait_until(
        lambda: len(server.psutil_process.children()) == 1 + 1 + 40 + 2,
        "each kernel is one process",
    )


def test_contexts_that_are_deleted_as_they_start_leave_no_process(server):
    def create_and_delete(_):
        stream = server.start("1", context_id="default")
        server.call("DELETE", "/contexts/default")
        stream.finish()

    with ThreadPoolExecutor(4) as clients:
        list(clients.map(create_and_delete, range(60)))
    server.reset()
    wait_until(
        lambda: len(server.psutil_process.children()) == 1 + 1 + 2, server.psutil_process.children
    )


@pytest.mark.release_only
def test_preloaded_modules_are_imported_but_not_in_the_namespace(build):
    with checked_server(build, "--preload", "numpy, pandas,matplotlib.pyplot") as server:
        server.wait_for_preload()
        assert "preloaded 3 of 3" in server.log
        code = "import sys\n['pandas' in sys.modules, 'pandas' in dir(), __import__('numpy').random.rand()]"
        seen = [
            run(code).main["json"]
            for run in (server.run, server.new_context().run, server.new_context().run)
        ]
        assert [row[:2] for row in seen] == [[True, False]] * 3
        assert len({row[2] for row in seen}) == 3

        outcome = server.new_context().run(
            "import pandas as pd; pd.Series([1, 3]).plot(title='é');"
        )
        (figure,) = outcome.results
        assert (figure["chart"]["title"], outcome.stderr) == ("é", "")
        assert "numpy,pandas,matplotlib.pyplot" in server.fork_server().cmdline()


# Modules that the fork server must refuse to preload: name -> (source, cause in the log).
UNSAFE_MODULES = {
    "raises": ("raise ValueError('no good')", "ValueError: no good"),
    "exits": ("import os; os._exit(3)", "Python exited with status 3"),
    "threads": (
        "import threading, time; threading.Thread(target=time.sleep, args=[600]).start()",
        "it started the thread",
    ),
    "c_threads": (
        "import _thread, time; _thread.start_new_thread(time.sleep, (600,))",
        "it started the thread",
    ),
    "writes": ("log = open('module.log', 'w')", "it keeps "),
    "connects": ("import socket; pair = socket.socketpair()", "it keeps socket:"),
}


@pytest.mark.release_only
def test_a_module_that_is_unsafe_to_preload_is_logged_and_skipped(build, tmp_path):
    for name, (source, _) in UNSAFE_MODULES.items():
        (tmp_path / f"{name}.py").write_text(source)
    (tmp_path / "reads.py").write_text("print('noise'); file = open(__file__)")
    modules = ["reads", *UNSAFE_MODULES, "absent"]
    env = {"PYTHONPATH": str(tmp_path), "CELLRUN_PRELOAD": ",".join(modules)}
    with checked_server(build, env=env) as server:
        server.wait_for_preload()
        for name, (_, cause) in [*UNSAFE_MODULES.items(), ("absent", ("", "ModuleNotFoundError"))]:
            assert f"left {name} out of the preload: {cause}" in server.log
        code = f"import sys; [m for m in {modules} if m in sys.modules], sys.modules['reads'].file.read(5)"
        for _ in range(2):
            outcome = server.new_context().run(code)
            assert (outcome.text, outcome.stdout) == ("(['reads'], 'print')", "")


def test_the_server_does_not_wait_for_a_preload(build, tmp_path):
    gate = tmp_path / "gate"
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/slow.py").write_text(
        f"import os, time\nwhile not os.path.exists('{gate}'): time.sleep(0.01)"
    )
    with checked_server(
        build, "--preload", "slow", env={"PYTHONPATH": str(tmp_path / "lib")}
    ) as server:
        is_preloaded = "'slow' in __import__('sys').modules"
        assert (server.run("kept = 1").error, server.new_context().run(is_preloaded).text) == (
            None,
            "False",
        )
        gate.touch()
        server.wait_for_preload()
        assert (server.run("kept").text, server.new_context().run(is_preloaded).text) == (
            "1",
            "True",
        )


@pytest.mark.release_only
def test_memory_that_a_preload_freed_does_not_count_for_a_context(build, tmp_path):
    (tmp_path / "thrifty.py").write_text(
        "kept = [b'x' * 60_000 for _ in range(5000)][499::500]\n"
        "import ctypes; ctypes.CDLL(None).malloc_trim(0)"
    )
    with checked_server(build, "--preload=thrifty", env={"PYTHONPATH": str(tmp_path)}) as server:
        server.wait_for_preload()
        # The module allocated 300 MB, and then freed almost all of it.
        assert server.new_context().status()["memory_bytes"] < 100_000_000


def test_a_package_upgrade_reaches_new_and_restarted_contexts(build, tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parent.parent))

    def install(version):
        """Installs the package as pip does: a new directory replaces the old one."""
        if (packages / "tool").exists():
            (packages / "tool").rename(tmp_path / f"before-{version}")
        (packages / "tool").mkdir()
        (packages / "tool/__init__.py").write_text(f"version = {version}")

    install(1)
    with checked_server(build, "--python", tmp_path / "bin/python", "--preload", "tool") as server:
        server.wait_for_preload()
        version = "import sys; was = 'tool' in sys.modules; import tool; tool.version, was"
        old = server.new_context()
        assert old.run(version).text == "(1, True)"
        install(2)
        assert server.new_context().run(version).text.startswith("(2, ")
        assert old.run(version).text == "(1, True)"
        server.wait_for_preload(times=2)
        old.restart()
        assert old.run(version).text == "(2, True)"


def test_contexts_start_while_a_dead_fork_server_is_restarted(server):
    first = server.run(HASH_SEED_PROBE).text
    fork_server = server.fork_server()
    kept = int(server.run("__import__('os').getpid()").text)
    for child in server.psutil_process.children():
        if child.pid != kept:
            child.kill()
    assert server.new_context().run(HASH_SEED_PROBE).text != first
    assert server.run(HASH_SEED_PROBE).text == first

    def are_forks():
        return (
            server.new_context().run(HASH_SEED_PROBE).text
            == server.new_context().run(HASH_SEED_PROBE).text
        )

    wait_until(are_forks, "there is a new fork server")
    assert server.fork_server() != fork_server


def test_a_new_context_replaces_a_fork_server_that_died_while_it_started(build):
    with checked_server(build, spares=0) as server:
        server.run("1")  # Uses the default context, so that the server does not restart it.
        first, children = server.fork_server(), server.psutil_process.children
        earlier = set(children())
        first.kill()
        [second] = wait_until(lambda: set(children()) - earlier, "another fork server starts")
        second.kill()
        wait_until(lambda: not second.is_running(), "the server has reaped it")
        assert server.new_context().run("1").text == "1"
        assert server.fork_server() not in (first, second)


def test_a_kernel_that_started_cold_is_kept_when_the_fork_server_returns(server):
    first = server.run(HASH_SEED_PROBE).text
    server.fork_server().kill()
    wait_until(lambda: "the template ended" in server.log, "the server has noticed")
    server.run("__import__('os')._exit(1)")
    after = server.run(HASH_SEED_PROBE).text
    server.fork_server()
    assert server.run(HASH_SEED_PROBE).text == after != first


@pytest.mark.release_only
def test_a_hung_fork_server_delays_a_new_context_but_does_not_fail_it(build):
    with checked_server(build, spares=0) as server:
        server.fork_server().send_signal(signal.SIGSTOP)
        assert server.new_context().run("1").text == "1"
        assert "did not answer in time" in server.log


@pytest.mark.release_only
def test_no_thread_wakes_while_the_server_is_idle(server):
    server.run("import asyncio; print(await asyncio.sleep(0, 1))")
    server.wait_for_spares()

    def switches():
        processes = [server.psutil_process, *server.psutil_process.children()]
        return [
            sum(psutil.Process(t.id).num_ctx_switches()) for p in processes for t in p.threads()
        ]

    readings = []

    def is_quiet():
        readings.append(switches())
        return readings[-100:] == [readings[-1]] * 100

    wait_until(is_quiet, "no thread wakes for 100 readings")
