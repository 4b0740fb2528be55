"""Kernels that misbehave, floods, and races. test_execution.py has the plain deaths."""

import fcntl
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from harness.client import Client
from harness.server import IPYKERNEL, checked_server
from harness.waiting import PATIENCE_S, wait_until

SCRIPTED = [
    sys.executable,
    str(Path(__file__).parent / "harness/scripted_kernel.py"),
    "{connection_file}",
]
DEAF = "import signal; signal.signal(2, signal.SIG_IGN); print('on')\nwhile True: pass"


@pytest.fixture(scope="module")
def impatient(build):
    with checked_server(build, "--interrupt-grace", "1s") as server:
        server.sandbox.add_kernelspec("scripted", {"argv": SCRIPTED})
        yield server


def test_garbage_and_repeats_are_dropped(impatient):
    for code in ("garbage", "twice", ""):
        outcome = impatient.run(code, language="scripted")
        assert (outcome.stdout, outcome.error) == ("out", None)


def test_a_cell_that_only_half_ends_still_ends(impatient):
    faults = {"no-idle": None, "no-reply": "ExecutionAborted", "forgery": "ExecutionAborted"}
    contexts = [impatient.new_context(language="scripted") for _ in faults]
    streams = [context.start(code) for context, code in zip(contexts, faults, strict=True)]
    for context, stream, name in zip(contexts, streams, faults.values(), strict=True):
        outcome = stream.finish()
        assert (outcome.stdout, (outcome.error or {}).get("name")) == ("out", name)
        assert context.run("").error is None


def test_a_thread_that_prints_on_does_not_hold_a_half_ended_cell_open(impatient):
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
    context = impatient.new_context(language="python3")
    stream = context.start(code)
    stream.until("stdout")
    context.post("interrupt")
    wait_until(lambda: context.status()["state"] != "busy", "the cell ends")
    assert stream.finish().error is not None
    context.delete()


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("scripted", "silence"),
        ("scripted", "no-reply no-idle"),
        ("python", DEAF),
        ("python3", DEAF),
        ("python", "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)"),
    ],
)
def test_an_ignored_interrupt_becomes_a_restart_that_says_so(impatient, language, code):
    context = impatient.new_context(language=language)
    context.run("1")
    error = context.run(code, timeout_ms=1000).error
    assert (error["name"], "ignored an interrupt" in error["value"]) == ("ContextRestarting", True)
    assert context.run("1").count == 1
    context.delete()


def test_after_a_disconnect_the_next_cell_is_told_of_that_restart(impatient):
    stream = impatient.start(DEAF)
    stream.until("stdout")
    stream.hang_up()
    outcome = impatient.run("1 + 1")
    assert (outcome.text, "ignored an interrupt" in outcome.stderr) == ("2", True)


def test_an_interrupt_is_repeated_and_leaves_time_to_clean_up(python):
    code = """
import time
try:
    try: print('on'); time.sleep(600)
    except KeyboardInterrupt: time.sleep(0.2); cleaned = True; time.sleep(600)
except KeyboardInterrupt: pass"""
    stream = python.start(code)
    stream.until("stdout")
    python.post("interrupt")
    assert stream.finish().error is None
    assert python.run("cleaned").text == "True"


def test_a_kernel_that_keeps_dying_is_started_only_on_demand(impatient):
    count = impatient.cwd / "starts"
    script = f'echo >>{count}; [ "$(wc -l <{count})" = 1 ] && exec "$@"; echo broken >&2; exit 3'
    impatient.sandbox.add_kernelspec("once", {"argv": ["sh", "-c", script, "sh", *SCRIPTED]})
    context = impatient.new_context(language="once")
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
        wait_until(lambda: all(p.name() != "sleep" for p in server.sandbox.processes()), "they end")


@pytest.mark.release_only
def test_a_slow_client_gets_a_gigabyte_that_the_server_does_not_hold(server):
    def peak_mb(process):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1000

    before = peak_mb(server.stats)
    context = server.new_context()
    kernel = psutil.Process(context.pid())
    flood = "for n in range(10_000): print(f'{n:099999}')"
    connection = server.connect()
    connection.request("POST", "/execute", json.dumps({"code": flood, "context_id": context.id}))
    response = connection.getresponse()
    while context.status()["state"] == "busy":
        assert server.run("import time; time.sleep(0.1); 1").text == "1"

    count, rest = 0, ""
    for line in response:
        *whole, rest = (rest + json.loads(line).get("text", "")).split("\n")
        for printed in whole:
            assert printed == f"{count:099999}"
            count += 1
    connection.close()
    assert count == 10_000
    assert peak_mb(server.stats) - before < 64
    assert peak_mb(kernel) < 200


def test_a_log_that_nobody_reads_stops_nothing(build, shared_server):
    command = [build / "cellrun", "serve", "--port=0", "--python", sys.executable]
    with subprocess.Popen(
        command, env=shared_server.sandbox.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            client = Client("127.0.0.1", int(process.stdout.readline().rsplit(b":", 1)[1]))
            for _ in range(300):
                assert client.run("1").text == "1"
            process.stderr.read1(1 << 20)
        finally:
            process.terminate()
        assert b"log_lines_dropped" in process.communicate(timeout=PATIENCE_S)[1]


# Linux closes a process's files only after it has freed its memory, which takes a while.
HOARD = "hoard = b'x' * 300_000_000"
LOCK = "import fcntl; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)"


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_restart_answers_when_the_old_kernels_locks_are_free(python, tmp_path, is_busy):
    assert python.run(f"import os; os.chdir({str(tmp_path)!r}); {HOARD}; {LOCK}").error is None
    if is_busy:
        stream = python.start("import time; print('on'); time.sleep(600)")
        stream.until("stdout")
    python.restart()
    with (tmp_path / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert python.run("'hoard' in dir()").text == "False"
    if is_busy:
        assert stream.finish().error["name"] == "ContextRestarting"


def test_a_kernel_that_takes_a_lock_as_it_starts_can_be_restarted(server, tmp_path):
    locked = ["flock", "--nonblock", "--no-fork", str(tmp_path / "lock")]
    server.sandbox.add_kernelspec("locked", {"argv": locked + IPYKERNEL})
    context = server.new_context(language="locked")
    assert context.run(HOARD).error is None
    context.restart()
    assert context.run("'hoard' in dir()").text == "False"


@pytest.mark.parametrize("then", ["restart", "delete"])
def test_a_call_during_a_restart_also_waits_for_the_old_kernel(server, then):
    context = server.new_context()
    old = psutil.Process(context.pid())
    assert context.run(HOARD).error is None
    with ThreadPoolExecutor() as clients:
        clients.submit(context.post, "restart")
        wait_until(lambda: "kernel_lost" in server.log, "the restart has begun")
        getattr(context, then)()
        assert not old.is_running()
