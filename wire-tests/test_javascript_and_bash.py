"""Tests the JavaScript and Bash kernels, mostly their interrupts.

These tests need more than the data-driven cases in cases/ can express.
"""

import json
import time

import psutil
import pytest

from harness.waiting import wait_until


@pytest.fixture
def context(request, shared_server, tmp_path):
    """A new context in `tmp_path`, in the language that `in_language` selects."""
    created = shared_server.new_context(language=request.param, cwd=str(tmp_path))
    yield created
    created.delete()


def in_language(language):
    return pytest.mark.parametrize("context", [language], indirect=True)


def interrupt(context, code):
    """Starts a cell, waits for its first output, and interrupts it by disconnecting."""
    stream = context.start(code)
    stream.read_until("stdout")
    stream.disconnect()


# Cells that never end. Each prints once it has reached the place where it is stuck, because a
# callback that has not yet started would survive the interrupt.
ENDLESS_JAVASCRIPT = [
    "on(); for (;;);",
    "await 0; on(); for (;;);",
    "await new Promise(r => setTimeout(r)); on(); for (;;) try { for (;;); } catch {}",
    "on(); for (;;) await 0",
    "for (;;) { console.log('x'.repeat(99)); console.error('y') }",
    "on(); await new Promise(() => {})",
    "await new Promise(() => setTimeout(() => { on(); for (;;); }))",
    "await new Promise(() => setImmediate(() => { on(); for (;;); }))",
    "await new Promise(() => [1, 2, 3].forEach(() => setImmediate(() => { on(); for (;;); })))",
    "on(); await new Promise(() => process.nextTick(function again() { process.nextTick(again) }))",
    "on(); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)",
    "require('child_process').execSync('echo on; exec sleep 600', { stdio: 'inherit' })",
    "on(); /(a+)+b/.test('a'.repeat(99))",
]


@in_language("javascript")
def test_javascript_can_be_interrupted_in_any_loop_or_wait(context):
    context.run("let ticks = 0, on = () => console.log('on'); void setInterval(() => ticks++, 1)")
    for code in ENDLESS_JAVASCRIPT:
        interrupt(context, code)
        ticking = "for (const was = ticks; ticks === was; ) await new Promise(setImmediate)"
        outcome = context.run(f"{ticking}; console.log('alive')", timeout_ms=20_000)
        assert (outcome.stdout[-6:], outcome.error) == ("alive\n", None), code


@in_language("javascript")
def test_javascript_survives_running_out_of_descriptors(context):
    interrupt(context, "console.log('on'); for (;;);")  # The first interrupt starts the watchdog.
    node = psutil.Process(int(context.run("let kept = 7; process.pid").text))
    node.rlimit(psutil.RLIMIT_NOFILE, (200, 200))
    exhaust_descriptors = "try { for (;;) require('fs').openSync('/dev/null') } catch {}"
    interrupt(context, f"await 0; {exhaust_descriptors}; console.log('on'); for (;;);")
    context.post("complete", code="kep", cursor_pos=3)
    outcome = context.run("kept")
    assert (outcome.text, outcome.stderr) == ("7", "")


@in_language("javascript")
def test_an_interrupt_does_not_abort_a_callback_that_is_only_starved_of_cpu(context):
    interrupt(context, "console.log('on'); for (;;);")  # The first interrupt starts the watchdog.
    node = psutil.Process(int(context.run("let isWhole = false; process.pid").text))
    stream = context.start(
        """await new Promise(() => setTimeout(() => {
            for (let i = 0; i < 5; i++) {
                process.kill(process.pid, 'SIGSTOP')
                for (const end = Date.now() + 2; Date.now() < end; );
            }
            isWhole = true
        }))"""
    )
    for _ in range(5):
        wait_until(lambda: node.status() == psutil.STATUS_STOPPED, "Node has stopped")
        context.post("interrupt")
        time.sleep(0.05)
        node.resume()
    assert stream.finish().error["name"] == "Interrupted"
    assert context.run("isWhole").text == "true"


@in_language("javascript")
def test_an_interrupt_always_ends_an_endless_next_tick_chain(context):
    chain = "process.nextTick(function again() { process.nextTick(again) })"
    for _ in range(10):
        interrupt(context, f"console.log('on'); await new Promise(() => {chain})")
        assert context.run("1").text == "1"


@in_language("javascript")
def test_an_interrupted_cell_does_not_resume_when_its_promise_resolves(context):
    interrupt(context, "console.log('on'); await new Promise(r => globalThis.go = r); went = 1")
    assert context.run("go(); await new Promise(setImmediate); typeof went").text == "undefined"


@in_language("javascript")
def test_an_interrupted_cell_does_not_resume_when_its_promise_rejects(context):
    wait = "await new Promise((_, reject) => globalThis.go = reject)"
    interrupt(context, f"console.log('on'); try {{ {wait} }} catch {{}} went = 1")
    assert context.run("go(); await new Promise(setImmediate); typeof went").text == "undefined"


@in_language("javascript")
def test_a_busy_timer_between_cells_can_be_interrupted(context, tmp_path):
    spin = "require('fs').writeFileSync('on', ''); for (;;);"
    context.run(f"const kept = 5; void setTimeout(() => {{ {spin} }}, 50)")
    wait_until((tmp_path / "on").exists, "the timer runs")
    stream = context.start("1")
    stream.read_until("number_of_executions")
    stream.disconnect()
    assert context.run("kept").text == "5"


@in_language("javascript")
def test_javascript_output_keeps_its_order(context):
    code = """
    const { execSync } = require('child_process')
    console.log('a'.repeat(200_000)); console.error('b'); execSync('echo c', { stdio: 'inherit' })
    process.stdout.write('d\\n'); display('e'); console.log('f')"""
    events = context.run(code).events[1:-1]
    assert "".join(event["text"] for event in events) == "a" * 200_000 + "\nb\nc\nd\nef\n"


@in_language("javascript")
@pytest.mark.parametrize("code", ["import { n } from '@my/pkg'; n", "require('@my/pkg').n"])
def test_a_package_installed_after_its_import_failed_is_found(context, tmp_path, code):
    assert "npm install @my/pkg" in context.run(code).error["value"]
    package = tmp_path / "node_modules/@my/pkg"
    package.mkdir(parents=True)
    exports = {"import": "./m.mjs", "require": "./c.cjs"}
    (package / "package.json").write_text(json.dumps({"exports": exports}))
    (package / "m.mjs").write_text("export const n = 7")
    (package / "c.cjs").write_text("exports.n = 7")
    assert context.run(code).text == "7"
    assert context.run(f"process.chdir('/'); {code}").text == "7"


@in_language("javascript")
def test_completion_and_inspection_see_a_name_that_shadows_a_built_in(context):
    context.run("const URL = { rye: 1 }, Object = 2, Set = 3; function process(rows) { Map }")
    assert context.post("complete", code="URL.ry", cursor_pos=6).json["matches"] == ["rye"]
    built_in = context.post("complete", code="globalThis.URL.canP", cursor_pos=19)
    assert built_in.json["matches"] == ["canParse"]
    inspected = context.post("inspect", code="process", cursor_pos=7)
    assert "function process(rows) { Map }" in json.dumps(inspected.json)


@in_language("javascript")
def test_an_abort_ends_the_cell_after_its_output(context):
    outcome = context.run("console.log('last'); process.kill(process.pid, 'SIGABRT'); for (;;);")
    assert (outcome.stdout, "SIGABRT" in outcome.error["value"]) == ("last\n", True)


ENDLESS_BASH = [
    "sleep 600; echo no",
    "while :; do :; done",
    "while :; do x=$(echo); done",
    "until (false); do (:); done",
    "f() { while :; do sleep 600; done; }; g() { f; echo no; }; g",
    "sleep 600 | cat; echo no",
    "sleep 600 & wait; echo no",
    "timeout 600 sleep 600; echo no",
    "echo 'while :; do :; done' >loop; source loop; echo no",
    "read -r < <(sleep 600); echo no",
    "trap '' INT; while :; do :; done",
    "set -e; sleep 600; echo no",
]


@in_language("bash")
def test_bash_can_be_interrupted_in_any_loop_or_wait(context):
    pid = context.run("echo $$").stdout
    for code in ENDLESS_BASH:
        interrupt(context, f"echo on; {code}; went=1")
        outcome = context.run("echo $$$went; ! shopt -q extdebug")
        assert (outcome.stdout, outcome.error) == (pid, None), code


@in_language("bash")
def test_a_cells_own_int_trap_runs_once_and_to_its_end(context):
    interrupt(context, "trap 'sleep 0.3; n=$((n + 1))' INT; echo on; while :; do :; done")
    assert context.run("echo $n").stdout == "1\n"


@pytest.mark.parametrize(
    ("context", "code", "check"),
    [("bash", "sleep 0.001", "sleep 0.002; echo 1"), ("js", "await 0", "console.log(1)")],
    indirect=["context"],
)
def test_an_interrupt_as_a_cell_ends_never_hits_the_next_cell(context, code, check):
    for _ in range(100):
        stream = context.start(code)
        stream.read_until("number_of_executions")
        stream.disconnect()
        outcome = context.run(check)
        assert (outcome.stdout, outcome.stderr, outcome.error) == ("1\n", "", None)
