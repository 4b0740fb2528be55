"""Tests cells whose client stops reading: our kernels wait, and lose no output."""

import os
import signal
from pathlib import Path

import pytest

from harness.floods import ENDLESS, PRINT_KEPT, WIDTH, count_lines, wait_until_blocked
from harness.server import checked_server

# Records in the file `count` how many lines have been printed.
COUNTING = f"""
import os
count = os.open("count", os.O_WRONLY | os.O_CREAT)
for n in range(10**9):
    print(f"{{n:0{WIDTH}}}")
    os.pwrite(count, b"%9d" % (n + 1), 0)
"""


@pytest.fixture
def server(build):
    """A server that cannot spool, so that a backlog is full after 4 MiB instead of 68."""
    with checked_server(build, "--interrupt-grace=3", prefix=("prlimit", "--fsize=500000")) as it:
        yield it


def start_blocked(server, code, language="python", **fields):
    context = server.new_context(language=language)
    stream = context.start(code, **fields)
    wait_until_blocked(context)
    return context, stream


def peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", ENDLESS["python"].replace("10**9", "4000")),
        ("python", f"import os; os.system('seq -f %0{WIDTH}g 0 3999');"),
        ("js", ENDLESS["js"].replace("; ;", "; n < 4000;")),
        ("bash", ENDLESS["bash"].replace("; ;", "; n < 4000;")),
    ],
    ids=["python", "child", "js", "bash"],
)
def test_a_cell_waits_for_its_client_and_loses_nothing(server, language, code):
    _, stream = start_blocked(server, code, language)
    outcome = stream.finish()
    assert (outcome.error, count_lines(outcome.stdout)) == (None, 4000)


@pytest.mark.parametrize("language", ENDLESS)
@pytest.mark.parametrize("cause", ["interrupt", "timeout", "disconnect"])
def test_stopping_a_waiting_cell_frees_the_context_and_keeps_its_state(server, language, cause):
    if cause == "timeout":
        context = server.new_context(language=language)
        stream = context.start(ENDLESS[language], timeout_ms=1000)
    else:
        context, stream = start_blocked(server, ENDLESS[language], language)
    if cause == "interrupt":
        context.post("interrupt")
    elif cause == "disconnect":
        stream.disconnect()

    assert context.run(PRINT_KEPT[language]).stdout == "5\n"
    if cause != "disconnect":
        outcome = stream.finish()
        assert count_lines(outcome.stdout) > 0
        assert (outcome.error["name"] == "ExecutionTimeout") == (cause == "timeout")


IN_THREADS = """
import threading, time
def flood():
    while not done: print("x" * 9999)
done = False
for _ in range(2): threading.Thread(target=flood).start()
try: time.sleep(600)
finally: print("cleaned up"); done = True
"""


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", IN_THREADS),
        ("python", "import os; os.system('trap \"\" INT; yes &')\nwhile True: print('x' * 999)"),
        ("python", "try: print(('x' * 9999 + '\\n') * 8000)\nfinally: print('cleaned up')"),
        ("python", "while True: display({'text/html': 'x' * 3_000_000}, raw=True)"),
        ("js", "console.log(('x'.repeat(9999) + '\\n').repeat(15000)); for (;;);"),
        ("bash", "(trap '' INT; yes) & yes"),
    ],
    ids=["threads", "background child", "one long print", "displays", "js long print", "bash job"],
)
def test_an_interrupt_gets_through_any_kind_of_waiting_output(server, language, code):
    context, stream = start_blocked(server, f"kept=5\n{code}", language)
    context.post("interrupt")
    queued = context.start(PRINT_KEPT[language])
    # Either the next cell starts, or a keepalive comes after 5 s, when the grace period is over.
    queued.read()
    outcome = stream.finish()
    assert outcome.error["name"] != "ContextRestarting"
    assert ("cleaned up" in outcome.stdout) == ("cleaned up" in code)
    assert "5" in queued.finish().stdout


@pytest.mark.release_only
def test_a_waiting_cell_that_ignores_interrupts_is_killed_in_bounded_memory(server):
    ignore = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
    context, stream = start_blocked(server, ignore + ENDLESS["python"])
    context.post("interrupt")
    assert context.run("1").text == "1"
    assert peak_mb(server.process.pid) < 64
    outcome = stream.finish()
    assert "ignored an interrupt" in outcome.error["value"]
    assert count_lines(outcome.stdout) > 0


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("restart", "ContextRestarting"),
        ("delete", "ContextDeleted"),
        ("shutdown", "ServerStopping"),
        ("crash", "ContextRestarting"),
    ],
)
def test_a_waiting_kernel_delivers_all_that_it_printed_before_it_ends(server, ending, error):
    context = server.new_context()
    pid = context.pid()
    stream = context.start(COUNTING)
    wait_until_blocked(context)
    if ending == "shutdown":
        server.process.terminate()
    elif ending == "crash":
        os.kill(pid, signal.SIGABRT)
        assert context.run("1").text == "1"
    else:
        getattr(context, ending)()
    outcome = stream.finish()
    assert outcome.error["name"] == error
    assert count_lines(outcome.stdout) >= int((server.cwd / "count").read_text())
    if ending == "shutdown":
        server.process.wait()


def test_a_waiting_kernel_that_gets_sigkill_is_replaced(server):
    context = server.new_context()
    pid = context.pid()
    stream = context.start(ENDLESS["python"])
    wait_until_blocked(context)
    os.kill(pid, signal.SIGKILL)
    assert context.run("1").text == "1"
    outcome = stream.finish()
    assert (outcome.error["name"], count_lines(outcome.stdout) > 0) == ("ContextRestarting", True)


@pytest.mark.release_only
def test_a_third_party_kernel_is_interrupted_instead(server):
    context = server.new_context(language="python3")
    stream = context.start("kept = 5\nwhile True: print('x' * 99999, flush=True)")
    assert context.run("kept").text == "5"
    error = stream.finish().error
    assert (error["name"], "too far behind" in error["value"]) == ("OutputLost", True)
    assert peak_mb(server.process.pid) < 64
