"""Tests that what the package starts ends with its Python, and no sooner."""

import os
import signal

import psutil
import pytest

from harness.processes import is_alive
from harness.waiting import wait_until


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("ending", ["1 / 0", "os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_nothing_outlives_python(scripts, sandbox, ending):
    source = f"""
        import os, threading, cellrun
        sessions = []
        thread = threading.Thread(target=lambda: sessions.append(cellrun.Session(sandbox={sandbox})))
        thread.start()
        thread.join()
        print(sessions[0].run("import subprocess; subprocess.Popen(['sleep', '1000']); 42").text)
        input()
        {ending}
    """
    python = scripts.start(source)
    assert python.stdout.readline() == "42\n", python.stderr.read()
    descendants = psutil.Process(python.pid).children(recursive=True)
    python.communicate("\n")
    wait_until(lambda: not any(map(is_alive, descendants)), "all have ended")
    scripts.wait_until_nothing_is_left()


def test_a_forked_child_neither_stops_nor_prolongs_what_its_parent_started(scripts):
    source = """
        import multiprocessing, os, sys, time, cellrun

        def work(n):
            return session.run(f"x * {n}").text

        def work_alone():
            assert cellrun.Session().run("1").text == "1"

        with cellrun.gateway(pool=0) as gateway, cellrun.Session(gateway) as session:
            session.run("x = 6")
            if os.fork() == 0:
                sys.exit()  # leaves the `with` blocks, and runs the exit hooks
            os.wait()
            forking = multiprocessing.get_context("fork")
            with forking.Pool(2) as pool:
                assert pool.map(work, range(20), 1) == [str(6 * n) for n in range(20)]
            child = forking.Process(target=work_alone)
            child.start()
            child.join()
            assert child.exitcode == 0

            # This child holds a copy of the connection that the next cell uses.
            if (survivor := os.fork()) == 0:
                time.sleep(1000)
            for _ in session.stream("print(1)\\nwhile True: pass"):
                break
            print(session.run("x * 7").text, survivor)
            input()
    """
    python = scripts.start(source)
    answer, survivor = python.stdout.readline().split() or pytest.fail(python.stderr.read())
    assert answer == "42"
    descendants = psutil.Process(python.pid).children(recursive=True)
    python.kill()
    wait_until(
        lambda: [each.pid for each in descendants if is_alive(each)] == [int(survivor)],
        "only the forked child is left",
    )
    os.kill(int(survivor), signal.SIGKILL)
    scripts.wait_until_nothing_is_left()


@pytest.mark.parametrize("sandbox", [True, False])
def test_ctrl_c_interrupts_the_cell_and_leaves_the_session_usable(scripts, sandbox):
    source = f"""
        import signal, cellrun
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = cellrun.Session(sandbox={sandbox})
        try:
            session.run("x = 6\\nprint('started')\\nwhile True: pass", on_stdout=print)
        except KeyboardInterrupt:
            print(session.run("x * 7").text)
    """
    python = scripts.start(source)
    assert python.stdout.readline() == "started\n"
    os.killpg(python.pid, signal.SIGINT)
    assert (python.stdout.read().split(), python.stderr.read()) == (["42"], "")
    scripts.wait_until_nothing_is_left()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_of_a_start_that_is_cut_short(scripts, signal_number):
    python = scripts.start("""
        import signal, cellrun
        signal.signal(signal.SIGINT, signal.default_int_handler)
        cellrun.Session()
        input()
    """)
    parent = psutil.Process(python.pid)
    wait_until(lambda: len(parent.children(recursive=True)) > 1, "the gateway has a child")
    python.send_signal(signal_number)
    assert python.wait() == -signal_number
    scripts.wait_until_nothing_is_left()
