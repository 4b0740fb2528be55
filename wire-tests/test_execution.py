"""What the server promises for any kernel. `either` is ours, and then stock ipykernel."""

import json
import signal
import time

import psutil
import pytest

from harness.waiting import wait_until

SLEEP = "import time; print('started', flush=True); time.sleep(600)"


def wait_for_file(name):
    return f"import os, time\nwhile not os.path.exists({name!r}): time.sleep(0.005)\n"


def test_a_cell_gives_its_events_in_order(either):
    before = time.time_ns()
    events = either.run("import sys\nprint('é\\u2028', flush=True)\n'hi'").events
    assert before <= events[1].pop("timestamp") <= time.time_ns()
    assert events == [
        {"type": "number_of_executions", "execution_count": 1},
        {"type": "stdout", "text": "é\u2028\n"},
        {"type": "result", "is_main_result": True, "text": "hi", "extra": {}},
        {"type": "end_of_execution"},
    ]
    assert [either.run(code).count for code in ("", "1/0", "1")] == [2, 3, 4]


def test_an_error_is_plain_text_and_keeps_the_state(either):
    error = either.run("x = 5\nraise ValueError('no')").error
    assert (error["name"], error["value"]) == ("ValueError", "no")
    assert "line 2" in error["traceback"]
    assert "\x1b" not in error["traceback"]
    assert either.run("%no_such_magic").error["name"] == "UsageError"
    assert either.run("x").text == "5"


def test_a_second_error_goes_to_stderr(either):
    outcome = either.run("try: 1 / 0\nexcept Exception: get_ipython().showtraceback()\n[][0]")
    assert outcome.error["name"] == "ZeroDivisionError"
    assert outcome.stderr == "cellrun: IndexError: list index out of range\n"


def test_mime_types_become_keys(either):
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
    assert either.run(f"display({bundle!r}, raw=True)").results == [
        {"type": "result", "is_main_result": False, "extra": {"x/y": 0.1}}
        | {key: key.upper() for key in keys.values()}
        | {"json": [10**30], "data": {"a": []}, "chart": {}}
    ]


def test_output_arrives_while_the_cell_runs(server, either):
    stream = either.start("print('early', flush=True)\n" + wait_for_file("go") + "print('late')")
    assert stream.until("stdout")["text"] == "early\n"
    (server.cwd / "go").touch()
    assert stream.finish().stdout == "early\nlate\n"


def test_cells_of_one_context_take_turns_while_others_run(server):
    first = server.start(wait_for_file("go") + "order = []")
    queued = [server.start(f"order.append({n})") for n in range(20)]
    server.new_context().run("open('go', 'w').close()")
    assert [stream.finish().count for stream in (first, *queued)] == list(range(1, 22))
    assert server.run("order == list(range(20))").text == "True"


@pytest.mark.release_only
def test_silence_is_filled_with_keepalives_also_in_the_queue(server):
    running, queued = server.start(wait_for_file("go")), server.start("1")
    assert running.until("keepalive") == queued.until("keepalive") == {"type": "keepalive"}
    (server.cwd / "go").touch()
    assert (running.finish().error, queued.finish().text) == (None, "1")


def test_a_disconnect_interrupts_and_the_next_cell_is_right(either):
    for round_ in range(3):
        stream = either.start(f"kept = {round_}\n{SLEEP}")
        stream.until("stdout")
        stream.hang_up()
        outcome = either.run("kept")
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
    child = int(stream.until("stdout")["text"])
    stream.hang_up()
    assert server.run("kept").text == "1"
    wait_until(lambda: not psutil.pid_exists(child), "the child is gone")


def test_a_disconnect_at_any_moment_never_hits_the_next_cell(server):
    server.run("import time")
    for round_ in range(300):
        stream = server.start("time.sleep(0.001)" if round_ % 2 else "1")
        if round_ % 3:
            stream.until("number_of_executions")
        stream.hang_up()
        outcome = server.run(f"time.sleep(0.001); {round_}")
        assert (outcome.text, outcome.stderr) == (str(round_), "")


def test_a_queued_cell_whose_client_left_never_runs(server, either):
    running = either.start(wait_for_file("go"))
    either.start("ran = True").hang_up()
    server.call("GET", "/health")  # by its answer, the server has seen the hang-up
    (server.cwd / "go").touch()
    running.finish()
    outcome = either.run("'ran' in dir()")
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
def test_a_death_ends_the_cell_with_its_cause(either, code, cause):
    dying, queued = either.start(code), either.start("1 + 1")
    error = dying.finish().error
    assert error["name"] == "ContextRestarting"
    assert cause in error["value"]
    assert queued.finish().text == "2"


def test_a_death_between_cells_is_told_to_the_next_one(server, either):
    psutil.Process(either.pid()).send_signal(signal.SIGKILL)
    wait_until(lambda: "SIGKILL" in server.log, "the server has seen the death")
    outcome = either.run("1 + 1")
    assert (outcome.text, outcome.count) == ("2", 1)
    assert "the state was lost" in outcome.stderr
    assert either.run("1").stderr == ""


@pytest.mark.parametrize(
    ("action", "name"), [("restart", "ContextRestarting"), ("delete", "ContextDeleted")]
)
def test_restart_and_delete_end_running_and_waiting_cells(either, action, name):
    pid = either.pid()
    running, queued = either.start(SLEEP), either.start("1")
    running.until("stdout")
    getattr(either, action)()
    assert not psutil.pid_exists(pid)
    assert [stream.finish().error["name"] for stream in (running, queued)] == [name, name]


AWKWARD = 'it\'s "x" C:\\new\\t $HOME `id` ${y} {z} %s\r\n\x1bé😀'


def test_variables_arrive_unchanged_and_hold_for_one_cell(either):
    either.run("import os, json; os.environ['TONE'] = 'mine'")
    show = "print(json.dumps([os.environ.get(n) for n in ('TONE', \"o'dd é\")]))"
    variables = {"TONE": AWKWARD, "o'dd é": ""}
    assert json.loads(either.run(show, env_vars=variables).stdout) == [AWKWARD, ""]
    outcome = either.run(show)
    assert (json.loads(outcome.stdout), outcome.count) == (["mine", None], 3)
    assert either.run('%%bash\necho "$TONE"', env_vars={"TONE": "a b"}).stdout == "a b\n"


def test_variables_outlive_no_error_or_interrupt_and_are_never_shown(server, either):
    secret = {"SECRET": "hunter2"}
    error = either.run("from __future__ import annotations\n1 / 0", env_vars=secret).error
    assert "line 2" in error["traceback"]
    is_set = "import os; 'SECRET' in os.environ"
    assert either.run(is_set).text == "False"

    stream = either.start(SLEEP, env_vars=secret)
    stream.until("stdout")
    stream.hang_up()
    assert either.run(is_set).text == "False"
    assert "hunter2" not in json.dumps(error) + server.log + either.run("In").text


def test_a_client_can_leave_a_spool_unread(server):
    stream = server.start("for _ in range(30): print('x' * 1_000_000)")
    assert server.run("1").text == "1"
    stream.hang_up()
    assert server.run("2").text == "2"
