"""Random actions on one server's contexts. Each checks its own outcome."""

import contextlib
import json
import time

import psutil

from harness.client import Outcome, Stream
from harness.processes import matching
from harness.waiting import wait_until

MAX_CONTEXTS = 10

# Two cells for each language, which print a tag on every line. The first prints `n` lines. The
# second runs until it is stopped.
CELLS = {
    "python": (
        "for _ in range({n}): print('{tag}')",
        "while True: print('{tag}'); __import__('time').sleep(0.002)",
    ),
    "javascript": (
        "for (let i = 0; i < {n}; i++) console.log('{tag}')",
        "console.log('{tag}'); for (;;);",
    ),
    "bash": (
        "for ((i = 0; i < {n}; i++)); do echo {tag}; done",
        "while :; do echo {tag}; sleep 0.002; done",
    ),
}


def act_on_contexts(target, random, tag):
    """Takes one action, and returns whether it was a cell that ran to its end."""
    since = time.monotonic()
    contexts = target.client.contexts()
    weights = {"cell": 12, "endless": 4, "create": 3, "fork": 1, "restart": 1, "interrupt": 1}
    weights["detached"] = 4
    weights["delete"] = 10 if len(contexts) > MAX_CONTEXTS else 1
    [action] = random.choices(list(weights), weights.values())
    if action == "create" or not contexts:
        language = random.choice(["python"] * 5 + ["bash"] * 2 + ["javascript"])
        reply = target.client.call("POST", "/contexts", {"language": language})
        check_reply(target, reply, since, None)
        note_new_context(target, reply)
        return False

    context = random.choice(contexts)
    if action in ("cell", "endless", "detached"):
        return run_cell(target, random, context, tag, action, since)
    path = f"/contexts/{context['id']}"
    with target.faults.injecting(action, context["id"]):
        if action == "delete":
            reply = target.client.call("DELETE", path)
        else:
            reply = target.client.call("POST", f"{path}/{action}")
    if action == "fork" and context["language"] != "python" and reply.status == 400:
        assert "cannot fork" in reply.text
    elif action == "fork":
        # A fork's new context is listed while it starts, so others may delete that one too.
        # A 404 can only be about the original.
        check_reply(target, reply, since, context["id"] if reply.status == 404 else None)
        note_new_context(target, reply)
    else:
        check_reply(target, reply, since, context["id"])
    return False


def note_new_context(target, reply):
    if reply.status == 200:
        target.started_ids.add(reply.json["id"])


def may_have_failed_to_start(target, since, context_id):
    """Returns whether a fault may have ended the context's first kernel while that was starting.

    Such a context is listed for a moment, and then removed. A fork that is starting also ends when
    its original is restarted or deleted.
    """
    if context_id is None or context_id in target.started_ids:
        return False
    return any(target.faults.explain(kind, since) for kind in ("kill", "restart", "delete"))


def may_be_gone(target, since, context_id):
    """Returns whether a fault explains a 404. `context_id` is None if it could be any context."""
    if target.faults.explain("delete", since, context_id):
        return True
    return may_have_failed_to_start(target, since, context_id)


def is_explained(target, message, since, context_id):
    """Returns whether a fault explains an error. `context_id` is None if it could be any context."""
    was_killed_at_start = "did not start" in message and "signal 9" in message
    if was_killed_at_start and may_have_failed_to_start(target, since, context_id):
        return True
    return target.faults.explain_message(message, since, context_id)


def check_reply(target, reply, since, context_id):
    if reply.status == 404:
        assert may_be_gone(target, since, context_id), reply
    elif reply.status != 200:
        assert reply.status in (500, 503), reply
        assert is_explained(target, reply.text, since, context_id), reply


def run_cell(target, random, context, tag, kind, since):
    is_endless = kind == "endless"
    lines = random.choice([1, 10, 1000])
    body = {
        "code": CELLS[context["language"]][is_endless].format(n=lines, tag=tag),
        "context_id": context["id"],
        "timeout_ms": random.randint(1, 100) if is_endless else None,
        "detach": kind == "detached",
    }
    try:
        stream = Stream(target.client.connect(), body, target.client.headers)
    except AssertionError as refusal:
        if "Context" not in str(refusal) or not may_be_gone(target, since, context["id"]):
            raise
        return False
    if kind != "detached" and random.random() < 0.25:
        time.sleep(random.random() / 50)
        stream.disconnect()
        return False

    outcome = read_with_cuts(target, random, stream) if kind == "detached" else stream.finish()
    line = f"{tag}\n"
    assert (line * (len(outcome.stdout) // len(line) + 1)).startswith(outcome.stdout), outcome
    if outcome.error is None:
        assert outcome.stdout == line * lines
    elif outcome.error["name"] in ("KeyboardInterrupt", "Interrupted"):
        assert target.faults.explain("interrupt", since, context["id"]), outcome.error
    elif not (is_endless and outcome.error["name"] == "ExecutionTimeout"):
        message = json.dumps(outcome.error)
        assert is_explained(target, message, since, context["id"]), outcome.error
    return outcome.error is None


def read_with_cuts(target, random, stream):
    """Reads a detached cell's events, and at random drops the connection and attaches again."""
    events = []
    while not events or events[-1]["type"] != "end_of_execution":
        if random.random() < 0.3:
            stream.disconnect()
            stream = target.client.attach(stream, after=len(events))
        elif (event := stream.read())["type"] != "keepalive":
            events.append(event)
    stream.disconnect()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert target.client.attach(stream, after=0).finish().events == events
    return Outcome(events)


def kill_a_kernel(target, random):
    """Sends SIGKILL to one of the server's kernels, spares or fork servers."""
    with contextlib.suppress(psutil.Error, IndexError):
        victim = random.choice(matching(target.server_process.children(), is_kernel))
        with target.faults.injecting("kill"):
            victim.kill()
            wait_until(lambda: not victim.is_running(), "the server has reaped the process")


def is_kernel(process):
    return any(
        word in ("-f", "--template") or word.startswith("--template=") for word in process.cmdline()
    )
