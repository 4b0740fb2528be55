"""Tests that Node's timers and other queues still work after an interrupt has ended a busy loop."""

import pytest

from harness.server import RECENT_NODE, checked_server

# `spin` prints once it is stuck. `expect` queues a callback that must run despite the interrupt.
SETUP = """
const { AsyncLocalStorage, AsyncResource } = require('async_hooks')
const timers = require('timers/promises'), storage = new AsyncLocalStorage(), expected = []
const on = () => console.log('on'), spin = () => { on(); for (;;); }
const expect = queue => expected.push(new Promise(done => queue(() => done())))
let ticks = 0
void setInterval(() => ticks++, 2)
"""

CHECK = """
await Promise.all(expected.splice(0))
for (const queue of [setTimeout, setImmediate, process.nextTick, queueMicrotask])
    await new Promise(done => queue(done))
for (const was = ticks; ticks === was; ) await timers.setTimeout(1)
storage.getStore() ?? 'no store'
"""

STUCK = {
    "timeout": "setTimeout(spin, 2); expect(f => setTimeout(f, 2)); expect(f => setTimeout(f, 60))",
    "interval": "setInterval(spin, 2); expect(f => setTimeout(f, 2))",
    "timer promise": "timers.setTimeout(2).then(spin); expect(f => timers.setTimeout(2).then(f))",
    "first immediate": "setImmediate(spin); expect(setImmediate)",
    "later immediate": "expect(setImmediate); setImmediate(spin); expect(setImmediate)",
    "between immediates": """
        setImmediate(() => process.nextTick(() => { clearImmediate(next); spin() }))
        const next = setImmediate(() => {}); expect(setImmediate)""",
    "regex in an immediate": """
        setImmediate(() => { on(); /(a+)+b/.test('a'.repeat(99)) }); expect(setImmediate)""",
    "tick": "process.nextTick(spin); expect(process.nextTick)",
    "tick that queues itself": """
        process.nextTick(function again() { process.nextTick(again); spin() })
        expect(process.nextTick)""",
    "microtask": "setTimeout(() => queueMicrotask(spin), 2); expect(f => setTimeout(f, 2))",
    "stream event": "require('fs').createReadStream(process.execPath).once('data', spin)",
    "full stack": "setTimeout(() => { on(); (function f() { try { f() } catch { f() } })() })",
    "store at the top level": "storage.run(1, spin)",
    "store in a timeout": "storage.run(1, () => setTimeout(spin)); expect(setTimeout)",
    "store in a tick": "storage.run(1, () => process.nextTick(spin))",
    "store after an await": "storage.run(1, () => timers.setTimeout(1).then(spin))",
    "store in a nested scope": """
        expect(setImmediate); storage.run(1, () => setImmediate(AsyncResource.bind(spin)))
        expect(setImmediate)""",
}


@pytest.fixture(
    scope="module",
    params=["node", pytest.param(RECENT_NODE, marks=pytest.mark.release_only)],
    ids=["default", "newer"],
)
def node_server(request, build):
    with checked_server(build, "--node", request.param) as server:
        yield server


@pytest.fixture
def context(node_server):
    created = node_server.new_context(language="javascript")
    assert created.run(SETUP).error is None
    yield created
    created.delete()


def interrupt_and_check(context, code):
    stream = context.start(f"{code}; await new Promise(() => {{}})")
    stream.read_until("stdout")
    context.post("interrupt")
    interrupted = stream.finish()
    assert (interrupted.error["name"], interrupted.stderr) == ("Interrupted", "")
    outcome = context.run(CHECK, timeout_ms=20_000)
    assert (outcome.text, outcome.stderr, outcome.error) == ("no store", "", None)


@pytest.mark.parametrize("code", STUCK.values(), ids=STUCK)
def test_other_callbacks_still_run_after_an_interrupt(context, code):
    interrupt_and_check(context, code)


@pytest.mark.release_only
def test_interrupting_a_loop_that_sets_timers_leaves_the_timer_lists_whole(context):
    loop = "on(); for (let i = 0; ; i++) clearTimeout(setTimeout(() => {}, 1 + i % 50))"
    for _ in range(30):
        interrupt_and_check(context, f"setTimeout(() => {{ {loop} }})")


def test_an_interrupt_is_not_an_uncaught_exception(context):
    context.run(
        "for (const e of ['', 'Monitor']) process.on('uncaughtException' + e, console.error)"
    )
    interrupt_and_check(context, STUCK["store in a timeout"])
