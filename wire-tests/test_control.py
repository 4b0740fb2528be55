"""What a client can do to a running context: interrupt, time out, feed, ask and look."""

import pytest

from harness.server import checked_server
from harness.waiting import wait_until

SPIN = "kept = 5; print('on', flush=True)\nwhile True: pass"


@pytest.fixture(params=["python", "python3"], ids=["ours", "ipykernel"])
def either(request, shared_server):
    context = shared_server.new_context(language=request.param)
    yield context
    context.delete()


def test_an_interrupt_ends_the_running_cell_alone(either):
    assert either.post("interrupt").json is None
    running = either.start(SPIN)
    running.until("stdout")
    waiting = either.start("kept")
    assert either.post("interrupt").json is None
    assert running.finish().error["name"] == "KeyboardInterrupt"
    assert waiting.finish().text == "5"


def test_an_interrupt_reaches_a_cell_that_waits_for_its_kernel(server):
    server.sandbox.add_kernelspec("slow", {"argv": ["sleep", "600"]})
    stream = server.start("1", language="slow")
    server.call("POST", f"/contexts/{server.contexts('slow')[0]['id']}/interrupt")
    assert stream.finish().error["name"] == "Interrupted"


def test_a_timeout_keeps_the_state_and_counts_from_the_cells_start(either):
    either.run("kept = 5")
    first = either.start("while True: pass", timeout_ms=1200)
    second = either.start("kept", timeout_ms=1100)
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
def test_a_timeout_has_one_name_however_the_cell_takes_it(shared_server, language, code):
    outcome = shared_server.run(code, language=language, timeout_ms=100)
    assert (outcome.error["name"], outcome.stderr) == ("ExecutionTimeout", "")


def test_an_interrupt_ends_an_await_and_keeps_the_state(either):
    stream = either.start("import asyncio; kept = 5; print('on'); await asyncio.sleep(600)")
    stream.until("stdout")
    either.post("interrupt")
    assert stream.finish().error is not None
    assert either.run("kept").text == "5"


def test_a_default_timeout_holds_unless_the_cell_gives_its_own(build):
    with checked_server(build, "--timeout", "100ms") as server:
        assert server.run("while True: pass").error["name"] == "ExecutionTimeout"
        assert server.run("import time; time.sleep(0.3); 1", timeout_ms=0).text == "1"


def test_stdin_feeds_one_python_cell(python):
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
def test_stdin_feeds_one_cell_of_other_kernels(shared_server, language, code):
    for first in ("é", "again"):
        outcome = shared_server.run(code, language=language, stdin=f"{first}\nb")
        assert outcome.stdout == f"{first} b\n"
    assert shared_server.run(code, language=language).stdout.strip() == ""


def test_stdin_has_an_end(either):
    code = "lines = []\ntry:\n  while True: lines.append(input())\nexcept EOFError: print(lines)"
    assert either.run(code, stdin="a\n\nb\n").stdout == "['a', '', 'b']\n"


def test_a_prompt_is_an_event_and_waits_for_its_answer(either):
    assert either.post("input", value="early").status == 409
    code = "import getpass; input() + input('name? ') + getpass.getpass('pin? ')"
    stream = either.start(code, stdin="given\n", allow_stdin=True)
    for prompt, password, answer in [("name? ", False, "é"), ("pin? ", True, "")]:
        event = stream.until("input_request")
        assert (event["prompt"], event["password"]) == (prompt, password)
        assert either.status()["state"] == "waiting_for_input"
        assert either.post("input", value=answer).json is None
    assert stream.finish().text == "givené"

    stream = either.start("input()", allow_stdin=True)
    stream.until("input_request")
    either.post("interrupt")
    assert stream.finish().error["name"] == "KeyboardInterrupt"
    assert either.post("input", value="late").status == 409


def test_an_interrupt_withdraws_the_prompt_though_the_cell_goes_on(either):
    code = f"try: input()\nexcept KeyboardInterrupt: pass\n{SPIN}"
    stream = either.start(code, allow_stdin=True)
    stream.until("input_request")
    either.post("interrupt")
    stream.until("stdout")
    assert either.status()["state"] != "waiting_for_input"
    assert either.post("input", value="late").status == 409
    stream.hang_up()


@pytest.mark.parametrize(
    ("language", "setup", "typed", "match", "described"),
    [
        ("python", "größe = 41", "'😀'; grö", "größe", "41"),
        ("python3", "größe = 41", "'😀'; grö", "größe", "41"),
        ("js", "const größe = 41", "'😀'; grö", "größe", "41"),
        ("bash", "grow() { echo 41; }", ": 😀; gro", "grow", "41"),
    ],
)
def test_complete_and_inspect(shared_server, language, setup, typed, match, described):
    context = shared_server.new_context(language=language)
    context.run(setup)
    found = context.post("complete", code=f"{typed} ", cursor_pos=len(typed)).json
    assert match in found["matches"]
    assert (found["cursor_start"], found["cursor_end"]) == (len(typed) - 3, len(typed))
    shown = context.post("inspect", code=match).json
    assert (shown["found"], described in shown["text"], "\x1b" in shown["text"]) == (
        True,
        True,
        False,
    )
    assert context.post("inspect", code="no_such_name").json == {"found": False, "text": ""}
    context.delete()


def test_a_context_shows_its_state_and_its_use(python):
    before = python.status()
    assert (before["state"], before["queue_length"], before["execution_count"]) == ("idle", 0, 0)
    running = python.start(f"held = b'x' * 100_000_000; {SPIN}")
    running.until("stdout")
    waiting = python.start("1")
    now = python.status()
    assert (now["state"], now["queue_length"], now["execution_count"]) == ("busy", 1, 1)
    assert now["memory_bytes"] > before["memory_bytes"] + 90_000_000
    wait_until(lambda: python.status()["cpu_seconds"] > now["cpu_seconds"], "it uses the processor")
    running.hang_up()
    waiting.finish()


def test_idle_contexts_are_deleted_and_busy_ones_are_not(build):
    with checked_server(build, "--idle-timeout", "1") as server:
        running = server.start(SPIN)
        idle = server.new_context()
        wait_until(lambda: idle.id not in str(server.contexts()), "the idle one goes")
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
def test_a_bad_field_is_named(shared_server, path, body, cause):
    reply = shared_server.call("POST", path, body)
    assert (reply.status, cause in reply.text) == (422, True), reply.text
