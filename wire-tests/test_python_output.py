"""Tests how cellrun's Python kernel captures, orders and delivers stdout and stderr."""

import pytest

LIBC = "import ctypes; libc = ctypes.CDLL(None)\n"
# The kernel orders only a cell's first writes exactly. This code makes more writes than that.
MANY_WRITES = "for _ in range(500): print(end='')\n"


def test_one_print_is_one_event(python):
    for _ in range(200):
        assert [e["text"] for e in python.run("print('a', 1)").events_of("stdout")] == ["a 1\n"]


def test_many_prints_are_few_events_that_end_at_line_ends(python):
    outcome = python.run("for n in range(200_000): print(n, flush=n % 7 == 0)")
    assert outcome.stdout == "".join(f"{n}\n" for n in range(200_000))
    assert len(outcome.events_of("stdout")) < 5000
    cut_lines = [event for event in outcome.events_of("stdout") if not event["text"].endswith("\n")]
    assert (
        len(cut_lines) <= len(outcome.events_of("stdout")) / 10
    )  # An event ends inside a line only when the cell is preempted there.


def test_streams_and_displays_keep_their_order(python):
    code = "import sys\nprint('a')\nprint('b', file=sys.stderr)\ndisplay(1)\nprint('c', end='')\n2"
    events = python.run(code).events[1:-1]
    assert [(event["type"], event["text"]) for event in events] == [
        ("stdout", "a\n"),
        ("stderr", "b\n"),
        ("result", "1"),
        ("stdout", "c"),
        ("result", "2"),
    ]


def test_output_arrives_while_c_code_holds_the_gil(python):
    stream = python.start("import ctypes; print('held', end=''); ctypes.PyDLL(None).sleep(600)")
    assert stream.read_until("stdout")["text"] == "held"
    stream.disconnect()


@pytest.mark.parametrize("before", ["", MANY_WRITES], ids=["quiet", "flood"])
@pytest.mark.parametrize(
    "write_b",
    [
        "import sys, os; sys.stdout.flush(); os.write(1, b'b\\n')",
        LIBC + "print(end='', flush=True); libc.puts(b'b')",
        "import os; os.system('echo b')",
        "import subprocess; subprocess.run(['echo', 'b'])",
        "import os; os.waitpid(os.posix_spawnp('echo', ['echo', 'b'], os.environ), 0)",
        "import os\nif os.fork() == 0: print('b'); os._exit(0)\nos.wait()",
        "import multiprocessing as m; p = m.Process(target=print, args='b'); p.start(); p.join()",
        "!echo b",
    ],
)
def test_descriptor_output_is_in_order_with_print(shared_server, before, write_b):
    for _ in range(10):
        outcome = shared_server.run(f"{before}print('a')\n{write_b}\nprint('c')")
        assert (outcome.stdout, outcome.error) == ("a\nb\nc\n", None)


def test_descriptor_output_of_any_size_and_any_bytes(python):
    outcome = python.run("import os\nos.write(2, b'\\xff\\0\\xc3')\nos.system('seq 300000');")
    assert outcome.stdout == "".join(f"{n}\n" for n in range(1, 300_001))
    assert outcome.stderr == "\ufffd\0\ufffd"
    assert python.run(LIBC + "libc.printf(b'no newline');").stdout == "no newline"


def test_a_forked_child_exits_when_it_reaches_the_end_of_the_cell(python):
    code = (
        "import os, sys\npid = os.fork()\nif pid == 0: {}\nelse: print(os.waitpid(pid, 0)[1] >> 8)"
    )
    assert python.run(code.format("print('child')")).stdout == "child\n0\n"
    assert python.run(code.format("sys.exit(7)")).stdout == "7\n"
    outcome = python.run(code.format("1 / 0"))
    assert (outcome.stdout, outcome.error) == ("1\n", None)
    assert "ZeroDivisionError" in outcome.stderr


@pytest.mark.parametrize(
    ("death", "cause"),
    [
        ("import ctypes; ctypes.memset(8, 0, 1)", "SIGSEGV"),
        ("import os; os.abort()", "SIGABRT"),
        ("import os; os.kill(os.getpid(), 15)", "SIGTERM"),
        ("import os; os._exit(5)", "status 5"),
        (LIBC + "libc.exit(6)", "status 6"),
    ],
)
def test_output_survives_a_crash(python, death, cause):
    outcome = python.run(f"for n in range(50_000): print(n)\nprint('last', end='')\n{death}")
    assert outcome.stdout == "".join(f"{n}\n" for n in range(50_000)) + "last"
    assert cause in outcome.error["value"]
