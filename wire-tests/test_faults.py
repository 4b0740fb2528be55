"""Tests the server against kernels that misbehave, floods of output, and races.

test_execution.py covers kernels that simply die.
"""

import fcntl
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from harness.client import Client
from harness.floods import wait_until_blocked
from harness.processes import named
from harness.server import IPYKERNEL, checked_server
from harness.waiting import TIMEOUT_S, wait_until

SCRIPTED_KERNEL = [
    sys.executable,
    str(Path(__file__).parent / "harness/scripted_kernel.py"),
    "{connection_file}",
]
IGNORE_SIGINT = "import signal; signal.signal(2, signal.SIG_IGN); print('on')\nwhile True: pass"


@pytest.fixture(scope="module")
def short_grace_server(build):
    """A shared server that restarts a kernel which has ignored an interrupt for one second.

    Its language "scripted" is harness/scripted_kernel.py.
    """
    with checked_server(build, "--interrupt-grace", "1s") as server:
        server.environment.add_kernelspec("scripted", {"argv": SCRIPTED_KERNEL})
        yield server


def test_malformed_and_repeated_messages_are_dropped(short_grace_server):
    for code in ("garbage", "twice", ""):
        outcome = short_grace_server.run(code, language="scripted")
        assert (outcome.stdout, outcome.error) == ("out", None)


def test_a_cell_ends_even_if_its_reply_or_idle_status_is_missing(short_grace_server):
    faults = {"no-idle": None, "no-reply": "ExecutionAborted", "forgery": "ExecutionAborted"}
    contexts = [short_grace_server.new_context(language="scripted") for _ in faults]
    streams = [context.start(code) for context, code in zip(contexts, faults, strict=True)]
    for context, stream, name in zip(contexts, streams, faults.values(), strict=True):
        outcome = stream.finish()
        assert (outcome.stdout, (outcome.error or {}).get("name")) == ("out", name)
        assert context.run("").error is None


def test_a_printing_thread_does_not_keep_a_cell_without_a_reply_open(short_grace_server):
    code = """
import threading, time
kernel = get_ipython().kernel
send, parent = kernel.session.send, kernel.get_parent()
kernel.session.send = lambda to, kind, *a, **k: kind == "execute_reply" or send(to, kind, *a, **k)
def chatter():
    while not time.sleep(0.05):
        send(kernel.iopub_socket, "stream", {"name": "stdout", "text": "."}, parent)
threading.Thread(target=chatter).start()
time.sleep(600)"""
    context = short_grace_server.new_context(language="python3")
    stream = context.start(code)
    stream.read_until("stdout")
    context.post("interrupt")
    wait_until(lambda: context.status()["state"] != "busy", "the cell ends")
    assert stream.finish().error is not None
    context.delete()


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("scripted", "silence"),
        ("scripted", "no-reply no-idle"),
        ("python", IGNORE_SIGINT),
        ("python3", IGNORE_SIGINT),
        ("python", "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)"),
    ],
)
def test_an_ignored_interrupt_restarts_the_kernel_and_reports_why(
    short_grace_server, language, code
):
    context = short_grace_server.new_context(language=language)
    context.run("1")
    error = context.run(code, timeout_ms=1000).error
    assert (error["name"], "ignored an interrupt" in error["value"]) == ("ContextRestarting", True)
    assert context.run("1").count == 1
    context.delete()


def test_a_restart_after_a_disconnect_is_reported_to_the_next_cell(short_grace_server):
    stream = short_grace_server.start(IGNORE_SIGINT)
    stream.read_until("stdout")
    stream.disconnect()
    outcome = short_grace_server.run("1 + 1")
    assert (outcome.text, "ignored an interrupt" in outcome.stderr) == ("2", True)


def test_an_interrupt_is_repeated_and_leaves_time_to_clean_up(python):
    code = """
import time
try:
    try: print('on'); time.sleep(600)
    except KeyboardInterrupt: time.sleep(0.2); cleaned = True; time.sleep(600)
except KeyboardInterrupt: pass"""
    stream = python.start(code)
    stream.read_until("stdout")
    python.post("interrupt")
    assert stream.finish().error is None
    assert python.run("cleaned").text == "True"


def test_a_kernel_that_keeps_dying_is_started_only_on_demand(short_grace_server):
    count = short_grace_server.cwd / "starts"
    script = f'echo >>{count}; [ "$(wc -l <{count})" = 1 ] && exec "$@"; echo broken >&2; exit 3'
    short_grace_server.environment.add_kernelspec(
        "once", {"argv": ["sh", "-c", script, "sh", *SCRIPTED_KERNEL]}
    )
    context = short_grace_server.new_context(language="once")
    assert context.post("restart").status == 500
    error = context.run("").error
    assert (error["name"], "broken" in error["value"]) == ("KernelStartError", True)
    assert (context.status()["state"], count.read_text()) == ("stopped", "\n" * 3)


def test_a_race_at_first_use_makes_one_default_context(shared_server):
    with ThreadPoolExecutor(20) as clients:
        outcomes = list(
            clients.map(lambda _: shared_server.run("echo $$", language="bash"), range(20))
        )
    assert sorted(outcome.count for outcome in outcomes) == list(range(1, 21))
    assert len({outcome.stdout for outcome in outcomes}) == len(shared_server.contexts("bash")) == 1


def test_a_delete_ends_the_whole_process_group_without_cgroups(build, tmp_path):
    with checked_server(build, "--cgroup-root", tmp_path) as server:
        context = server.new_context(language="bash")
        context.run("(sleep 600 &); timeout 600 sleep 600 &")
        context.delete()
        wait_until(
            lambda: not named(server.environment.processes(), "sleep"),
            "every sleep has ended",
        )


@pytest.mark.release_only
def test_a_slow_client_gets_a_gigabyte_while_server_memory_stays_low(server):
    def peak_mb(process):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1000

    before = peak_mb(server.psutil_process)
    context = server.new_context()
    kernel = psutil.Process(context.pid())
    flood = "for n in range(10_000): print(f'{n:099999}')"
    connection = server.connect()
    connection.request("POST", "/execute", json.dumps({"code": flood, "context_id": context.id}))
    response = connection.getresponse()
    wait_until_blocked(context)
    assert server.run("1").text == "1"

    count, rest = 0, ""
    for line in response:
        *whole, rest = (rest + json.loads(line).get("text", "")).split("\n")
        for printed in whole:
            assert printed == f"{count:099999}"
            count += 1
    connection.close()
    assert count == 10_000
    assert peak_mb(server.psutil_process) - before < 64
    assert peak_mb(kernel) < 200


def test_a_full_log_pipe_does_not_block_the_server(build, shared_server):
    command = [build / "cellrun", "serve", "--port=0", "--python", sys.executable]
    with subprocess.Popen(
        command, env=shared_server.environment.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            client = Client("127.0.0.1", int(process.stdout.readline().rsplit(b":", 1)[1]))
            for _ in range(300):
                assert client.run("1").text == "1"
            process.stderr.read1(1 << 20)
        finally:
            process.terminate()
        assert b"log_lines_dropped" in process.communicate(timeout=TIMEOUT_S)[1]


# Makes a killed kernel slow to release its locks. Linux closes a process's files only after it has
# freed the process's memory, which takes a while.
ALLOCATE_MEMORY = "hoard = b'x' * 300_000_000"
TAKE_LOCK = (
    "import fcntl; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)"
)


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_restart_returns_only_after_the_old_kernels_locks_are_released(python, tmp_path, is_busy):
    assert (
        python.run(f"import os; os.chdir({str(tmp_path)!r}); {ALLOCATE_MEMORY}; {TAKE_LOCK}").error
        is None
    )
    if is_busy:
        stream = python.start("import time; print('on'); time.sleep(600)")
        stream.read_until("stdout")
    python.restart()
    with (tmp_path / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert python.run("'hoard' in dir()").text == "False"
    if is_busy:
        assert stream.finish().error["name"] == "ContextRestarting"


def test_a_kernel_that_takes_a_lock_as_it_starts_can_be_restarted(server, tmp_path):
    locked = ["flock", "--nonblock", "--no-fork", str(tmp_path / "lock")]
    server.environment.add_kernelspec("locked", {"argv": locked + IPYKERNEL})
    context = server.new_context(language="locked")
    assert context.run(ALLOCATE_MEMORY).error is None
    context.restart()
    assert context.run("'hoard' in dir()").text == "False"


@pytest.mark.parametrize("action", ["restart", "delete"])
def test_a_call_during_a_restart_also_waits_for_the_old_kernel(server, action):
    context = server.new_context()
    old = psutil.Process(context.pid())
    assert context.run(ALLOCATE_MEMORY).error is None
    with ThreadPoolExecutor() as clients:
        clients.submit(context.post, "restart")
        wait_until(lambda: "kernel_lost" in server.log, "the restart has begun")
        getattr(context, action)()
        assert not old.is_running()
