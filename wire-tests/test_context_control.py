"""Tests control of a running context: interrupts, timeouts, stdin, completion and status."""

import pytest

from harness.server import checked_server
from harness.waiting import wait_until

BUSY_LOOP = "kept = 5; print('on', flush=True)\nwhile True: pass"


@pytest.fixture(params=["python", "python3"], ids=["ours", "ipykernel"])
def any_kernel(request, shared_server):
    """A new context in the shared server, on cellrun's kernel and again on stock ipykernel."""
    context = shared_server.new_context(language=request.param)
    yield context
    context.delete()


def test_an_interrupt_ends_only_the_running_cell(any_kernel):
    assert any_kernel.post("interrupt").json is None
    running = any_kernel.start(BUSY_LOOP)
    running.read_until("stdout")
    waiting = any_kernel.start("kept")
    assert any_kernel.post("interrupt").json is None
    assert running.finish().error["name"] == "KeyboardInterrupt"
    assert waiting.finish().text == "5"


def test_an_interrupt_reaches_a_cell_that_waits_for_its_kernel(server):
    server.environment.add_kernelspec("slow", {"argv": ["sleep", "600"]})
    stream = server.start("1", language="slow")
    server.call("POST", f"/contexts/{server.contexts('slow')[0]['id']}/interrupt")
    assert stream.finish().error["name"] == "Interrupted"


def test_a_timeout_keeps_the_state_and_counts_from_the_cells_start(any_kernel):
    any_kernel.run("kept = 5")
    first = any_kernel.start("while True: pass", timeout_ms=1200)
    second = any_kernel.start("kept", timeout_ms=1100)
    error = first.finish().error
    assert (error["name"], "1200 ms" in error["value"]) == ("ExecutionTimeout", True)
    assert second.finish().text == "5"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "try:\n  while True: pass\nexcept KeyboardInterrupt: pass"),
        ("js", "for (;;);"),
        ("bash", "sleep 600"),
    ],
)
def test_a_timeout_has_the_same_error_name_however_the_cell_reacts(shared_server, language, code):
    outcome = shared_server.run(code, language=language, timeout_ms=100)
    assert (outcome.error["name"], outcome.stderr) == ("ExecutionTimeout", "")


def test_an_interrupt_ends_an_await_and_keeps_the_state(any_kernel):
    stream = any_kernel.start("import asyncio; kept = 5; print('on'); await asyncio.sleep(600)")
    stream.read_until("stdout")
    any_kernel.post("interrupt")
    assert stream.finish().error is not None
    assert any_kernel.run("kept").text == "5"


def test_the_default_timeout_applies_unless_the_request_sets_one(build):
    with checked_server(build, "--timeout", "100ms") as server:
        assert server.run("while True: pass").error["name"] == "ExecutionTimeout"
        assert server.run("import time; time.sleep(0.3); 1", timeout_ms=0).text == "1"


def test_stdin_applies_to_one_python_cell(python):
    code = "import sys; print([input('? '), sys.stdin.readline(), sys.stdin.read()])"
    assert python.run(code, stdin="é\r\nb\nc\0").stdout == "? ['é', 'b\\n', 'c\\x00']\n"
    assert python.run("open(0, closefd=False).read(1)", stdin="left over").text == "l"
    assert python.run("sys.stdin.read()").text == ""
    assert python.run("input(); input()", stdin="one").error["name"] == "EOFError"
    assert python.run("len(sys.stdin.buffer.read())", stdin="x" * 3_000_000).text == "3000000"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("bash", 'read -r a; echo "$a $(cat)"'),
        ("js", "console.log(require('fs').readFileSync(0, 'utf8').replace('\\n', ' '))"),
        (
            "js",
            "const all = []; for await (const line of require('readline').createInterface({ input: process.stdin })) all.push(line); console.log(...all)",
        ),
        ("python3", "print(input(), input())"),
    ],
)
def test_stdin_applies_to_one_cell_in_other_kernels(shared_server, language, code):
    for first in ("é", "again"):
        outcome = shared_server.run(code, language=language, stdin=f"{first}\nb")
        assert outcome.stdout == f"{first} b\n"
    assert shared_server.run(code, language=language).stdout.strip() == ""


def test_reading_past_stdin_raises_eof_error(any_kernel):
    code = "lines = []\ntry:\n  while True: lines.append(input())\nexcept EOFError: print(lines)"
    assert any_kernel.run(code, stdin="a\n\nb\n").stdout == "['a', '', 'b']\n"


def test_a_prompt_is_an_event_and_waits_for_its_answer(any_kernel):
    assert any_kernel.post("input", value="early").status == 409
    code = "import getpass; input() + input('name? ') + getpass.getpass('pin? ')"
    stream = any_kernel.start(code, stdin="given\n", allow_stdin=True)
    for prompt, password, answer in [("name? ", False, "é"), ("pin? ", True, "")]:
        event = stream.read_until("input_request")
        assert (event["prompt"], event["password"]) == (prompt, password)
        assert any_kernel.status()["state"] == "waiting_for_input"
        assert any_kernel.post("input", value=answer).json is None
    assert stream.finish().text == "givené"

    stream = any_kernel.start("input()", allow_stdin=True)
    stream.read_until("input_request")
    any_kernel.post("interrupt")
    assert stream.finish().error["name"] == "KeyboardInterrupt"
    assert any_kernel.post("input", value="late").status == 409


def test_an_interrupt_cancels_the_prompt_even_if_the_cell_continues(any_kernel):
    code = f"try: input()\nexcept KeyboardInterrupt: pass\n{BUSY_LOOP}"
    stream = any_kernel.start(code, allow_stdin=True)
    stream.read_until("input_request")
    any_kernel.post("interrupt")
    stream.read_until("stdout")
    assert any_kernel.status()["state"] != "waiting_for_input"
    assert any_kernel.post("input", value="late").status == 409
    stream.disconnect()


@pytest.mark.parametrize(
    ("language", "setup", "prefix", "match", "description"),
    [
        ("python", "größe = 41", "'😀'; grö", "größe", "41"),
        ("python3", "größe = 41", "'😀'; grö", "größe", "41"),
        ("js", "const größe = 41", "'😀'; grö", "größe", "41"),
        ("bash", "grow() { echo 41; }", ": 😀; gro", "grow", "41"),
    ],
)
def test_complete_and_inspect(shared_server, language, setup, prefix, match, description):
    context = shared_server.new_context(language=language)
    context.run(setup)
    found = context.post("complete", code=f"{prefix} ", cursor_pos=len(prefix)).json
    assert match in found["matches"]
    assert (found["cursor_start"], found["cursor_end"]) == (len(prefix) - 3, len(prefix))
    shown = context.post("inspect", code=match).json
    assert (shown["found"], description in shown["text"], "\x1b" in shown["text"]) == (
        True,
        True,
        False,
    )
    assert context.post("inspect", code="no_such_name").json == {"found": False, "text": ""}
    context.delete()


def test_a_context_reports_its_state_and_resource_usage(python):
    before = python.status()
    assert (before["state"], before["queue_length"], before["execution_count"]) == ("idle", 0, 0)
    running = python.start(f"held = b'x' * 100_000_000; {BUSY_LOOP}")
    running.read_until("stdout")
    waiting = python.start("1")
    now = python.status()
    assert (now["state"], now["queue_length"], now["execution_count"]) == ("busy", 1, 1)
    assert now["memory_bytes"] > before["memory_bytes"] + 90_000_000
    wait_until(lambda: python.status()["cpu_seconds"] > now["cpu_seconds"], "the CPU time grows")
    running.disconnect()
    waiting.finish()


def test_idle_contexts_are_deleted_and_busy_ones_are_not(build):
    with checked_server(build, "--idle-timeout", "1") as server:
        running = server.start(BUSY_LOOP)
        idle = server.new_context()
        wait_until(lambda: idle.id not in str(server.contexts()), "the idle context is gone")
        assert [context["language"] for context in server.contexts()] == ["python", "javascript"]
        assert "cause=idle" in server.log
        server.call("POST", "/contexts/default/interrupt")
        assert running.finish().error["name"] == "KeyboardInterrupt"


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/execute", {"code": "", "timeout_ms": -1}, "timeout_ms must be a whole number"),
        ("/execute", {"code": "", "timeout_ms": "5"}, "timeout_ms must be a whole number"),
        ("/execute", {"code": "", "timeout_ms": 1e30}, "timeout_ms must be a whole number"),
        ("/execute", {"code": "", "stdin": ["a"]}, "stdin must be a string"),
        ("/execute", {"code": "", "allow_stdin": "yes"}, "allow_stdin must be true or false"),
        ("/contexts", {"limits": 5}, "limits must be an object"),
        ("/contexts", {"limits": {"memory": 5}}, "memory is none of"),
        ("/contexts", {"limits": {"memory_mb": 0.5}}, "memory_mb must be a whole number"),
        ("/contexts", {"limits": {"cpus": 0.0001}}, "cpus must be"),
        ("/contexts/default/input", {}, "value is required"),
        ("/contexts/default/complete", {"code": "é", "cursor_pos": 2}, "from 0 to 1"),
    ],
)
def test_an_invalid_field_is_named_in_the_error(shared_server, path, body, cause):
    reply = shared_server.call("POST", path, body)
    assert (reply.status, cause in reply.text) == (422, True), reply.text
