"""Tests what the server guarantees for a cell on any kernel: events, queueing, disconnects, kernel
deaths and variables.

A test that takes `any_kernel` runs on cellrun's Python kernel and again on stock ipykernel.
"""

import json
import signal
import time

import psutil
import pytest

from harness.waiting import wait_until

SLEEP = "import time; print('started', flush=True); time.sleep(600)"


def wait_for_file(name):
    """Returns Python code that blocks a cell until the test creates the file `name`."""
    return f"import os, time\nwhile not os.path.exists({name!r}): time.sleep(0.005)\n"


def test_a_cell_gives_its_events_in_order(any_kernel):
    before = time.time_ns()
    events = any_kernel.run("import sys\nprint('é\\u2028', flush=True)\n'hi'").events
    assert before <= events[1].pop("timestamp") <= time.time_ns()
    assert events == [
        {"type": "number_of_executions", "execution_count": 1},
        {"type": "stdout", "text": "é\u2028\n"},
        {"type": "result", "is_main_result": True, "text": "hi", "extra": {}},
        {"type": "end_of_execution"},
    ]
    assert [any_kernel.run(code).count for code in ("", "1/0", "1")] == [2, 3, 4]


def test_an_error_is_plain_text_and_keeps_the_state(any_kernel):
    error = any_kernel.run("x = 5\nraise ValueError('no')").error
    assert (error["name"], error["value"]) == ("ValueError", "no")
    assert "line 2" in error["traceback"]
    assert "\x1b" not in error["traceback"]
    assert any_kernel.run("%no_such_magic").error["name"] == "UsageError"
    assert any_kernel.run("x").text == "5"


def test_a_second_error_goes_to_stderr(any_kernel):
    outcome = any_kernel.run("try: 1 / 0\nexcept Exception: get_ipython().showtraceback()\n[][0]")
    assert outcome.error["name"] == "ZeroDivisionError"
    assert outcome.stderr == "cellrun: IndexError: list index out of range\n"


def test_mime_types_become_keys(any_kernel):
    keys = {
        "text/html": "html",
        "text/markdown": "markdown",
        "text/latex": "latex",
        "image/svg+xml": "svg",
        "image/png": "png",
        "image/jpeg": "jpeg",
        "application/pdf": "pdf",
        "application/javascript": "javascript",
    }
    bundle = {mime: key.upper() for mime, key in keys.items()}
    bundle |= {"application/json": [10**30], "e2b/data": {"a": []}, "e2b/chart": {}, "x/y": 0.1}
    assert any_kernel.run(f"display({bundle!r}, raw=True)").results == [
        {"type": "result", "is_main_result": False, "extra": {"x/y": 0.1}}
        | {key: key.upper() for key in keys.values()}
        | {"json": [10**30], "data": {"a": []}, "chart": {}}
    ]


def test_output_arrives_while_the_cell_runs(server, any_kernel):
    stream = any_kernel.start(
        "print('early', flush=True)\n" + wait_for_file("go") + "print('late')"
    )
    assert stream.read_until("stdout")["text"] == "early\n"
    (server.cwd / "go").touch()
    assert stream.finish().stdout == "early\nlate\n"


def test_cells_of_one_context_run_in_order_while_other_contexts_run(server):
    first = server.start(wait_for_file("go") + "order = []")
    queued = [server.start(f"order.append({n})") for n in range(20)]
    server.new_context().run("open('go', 'w').close()")
    assert [stream.finish().count for stream in (first, *queued)] == list(range(1, 22))
    assert server.run("order == list(range(20))").text == "True"


@pytest.mark.release_only
def test_running_and_queued_cells_get_keepalives(server):
    running, queued = server.start(wait_for_file("go")), server.start("1")
    assert (
        running.read_until("keepalive") == queued.read_until("keepalive") == {"type": "keepalive"}
    )
    (server.cwd / "go").touch()
    assert (running.finish().error, queued.finish().text) == (None, "1")


def test_a_disconnect_interrupts_the_cell_and_does_not_affect_the_next(any_kernel):
    for round_ in range(3):
        stream = any_kernel.start(f"kept = {round_}\n{SLEEP}")
        stream.read_until("stdout")
        stream.disconnect()
        outcome = any_kernel.run("kept")
        assert (outcome.text, outcome.stdout, outcome.stderr) == (str(round_), "", "")


@pytest.mark.parametrize(
    "code",
    [
        "import subprocess; subprocess.run(['sh', '-c', 'echo $$; exec sleep 600'])",
        "import os\nfor _ in range(9): os.system('echo $$; exec sleep 600')",
        "!echo $BASHPID; exec sleep 600\n!sleep 600",
        "!timeout 600 sh -c 'echo $PPID; exec sleep 600'; true",
        "%%bash\necho $$; exec sleep 600",
    ],
)
def test_a_disconnect_ends_the_child_that_the_cell_waits_for(server, code):
    server.run("kept = 1")
    stream = server.start(code)
    child = int(stream.read_until("stdout")["text"])
    stream.disconnect()
    assert server.run("kept").text == "1"
    wait_until(lambda: not psutil.pid_exists(child), "the child is gone")


def test_a_disconnect_at_any_moment_never_hits_the_next_cell(server):
    server.run("import time")
    for round_ in range(300):
        stream = server.start("time.sleep(0.001)" if round_ % 2 else "1")
        if round_ % 3:
            stream.read_until("number_of_executions")
        stream.disconnect()
        outcome = server.run(f"time.sleep(0.001); {round_}")
        assert (outcome.text, outcome.stderr) == (str(round_), "")


def test_a_queued_cell_whose_client_disconnected_never_runs(server, any_kernel):
    running = any_kernel.start(wait_for_file("go"))
    any_kernel.start("ran = True").disconnect()
    server.call("GET", "/health")  # Once this is answered, the server has seen the disconnect.
    (server.cwd / "go").touch()
    running.finish()
    outcome = any_kernel.run("'ran' in dir()")
    assert (outcome.text, outcome.count) == ("False", 2)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os; os._exit(3)", "exited with status 3"),
        ("import os; os.kill(os.getpid(), 9)", "signal 9 (SIGKILL"),
        ("import os; os.abort()", "signal 6 (SIGABRT"),
        ("import os; os.execvp('sleep', ['sleep', '600'])", "closed its sockets"),
    ],
)
def test_a_kernel_death_ends_the_cell_with_its_cause(any_kernel, code, cause):
    dying, queued = any_kernel.start(code), any_kernel.start("1 + 1")
    error = dying.finish().error
    assert error["name"] == "ContextRestarting"
    assert cause in error["value"]
    assert queued.finish().text == "2"


def test_a_kernel_death_between_cells_is_reported_to_the_next_cell(server, any_kernel):
    psutil.Process(any_kernel.pid()).send_signal(signal.SIGKILL)
    wait_until(lambda: "SIGKILL" in server.log, "the server has seen the death")
    outcome = any_kernel.run("1 + 1")
    assert (outcome.text, outcome.count) == ("2", 1)
    assert "the state was lost" in outcome.stderr
    assert any_kernel.run("1").stderr == ""


@pytest.mark.parametrize(
    ("action", "name"), [("restart", "ContextRestarting"), ("delete", "ContextDeleted")]
)
def test_restart_and_delete_end_running_and_waiting_cells(any_kernel, action, name):
    pid = any_kernel.pid()
    running, queued = any_kernel.start(SLEEP), any_kernel.start("1")
    running.read_until("stdout")
    getattr(any_kernel, action)()
    assert not psutil.pid_exists(pid)
    assert [stream.finish().error["name"] for stream in (running, queued)] == [name, name]


SPECIAL_CHARACTERS = 'it\'s "x" C:\\new\\t $HOME `id` ${y} {z} %s\r\n\x1bé😀'


def test_env_vars_arrive_unchanged_and_last_for_one_cell(any_kernel):
    any_kernel.run("import os, json; os.environ['TONE'] = 'mine'")
    show = "print(json.dumps([os.environ.get(n) for n in ('TONE', \"o'dd é\")]))"
    variables = {"TONE": SPECIAL_CHARACTERS, "o'dd é": ""}
    assert json.loads(any_kernel.run(show, env_vars=variables).stdout) == [SPECIAL_CHARACTERS, ""]
    outcome = any_kernel.run(show)
    assert (json.loads(outcome.stdout), outcome.count) == (["mine", None], 3)
    assert any_kernel.run('%%bash\necho "$TONE"', env_vars={"TONE": "a b"}).stdout == "a b\n"


def test_env_vars_are_removed_after_an_error_or_interrupt_and_never_shown(server, any_kernel):
    secret = {"SECRET": "hunter2"}
    error = any_kernel.run("from __future__ import annotations\n1 / 0", env_vars=secret).error
    assert "line 2" in error["traceback"]
    is_set = "import os; 'SECRET' in os.environ"
    assert any_kernel.run(is_set).text == "False"

    stream = any_kernel.start(SLEEP, env_vars=secret)
    stream.read_until("stdout")
    stream.disconnect()
    assert any_kernel.run(is_set).text == "False"
    assert "hunter2" not in json.dumps(error) + server.log + any_kernel.run("In").text


def test_a_client_can_disconnect_with_spooled_output_unread(server):
    stream = server.start("for _ in range(30): print('x' * 1_000_000)")
    assert server.run("1").text == "1"
    stream.disconnect()
    assert server.run("2").text == "2"
