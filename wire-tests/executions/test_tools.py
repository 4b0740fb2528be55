"""Cells that call the application's tools, and `variables`, in each of our languages."""

import json
import os
import signal

import pytest

from harness.pausing import gateway_on
from harness.server import checked_server
from harness.unprivileged import copy_build_for_other_user
from harness.waiting import wait_until

SEARCH = {
    "name": "search",
    "description": 'Finds pages. """ */ $(exit 1) größe',
    "parameters": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What to look for."},
            "limit": {"type": "integer", "default": 5},
            "exact": {"type": "boolean"},
        },
        "required": ["query"],
    },
}
TOOLS = [SEARCH, {"name": "echo_back"}]
BYTES = {"$bytes": "AP8K"}


@pytest.fixture(scope="module")
def contexts(shared_server):
    made = {}
    yield (
        lambda name: (
            made.get(name) or made.setdefault(name, shared_server.new_context(language=name))
        )
    )
    for context in made.values():
        context.delete()


def serve(client, stream, outcome_of=lambda call: {"value": call["args"]}):
    """Answers each call as it comes, and returns the cell's Outcome."""
    while (event := stream.read())["type"] != "end_of_execution":
        if event["type"] == "tool_call":
            assert client.answer(stream, event, **outcome_of(event)).json is None
    return stream.finish()


CALLS = {
    "python": "print(search('a \"b\"\\n', limit=2, exact=True)['hits'][0])",
    "javascript": "console.log((await search('a \"b\"\\n', {limit: 2, exact: true})).hits[0])",
    "typescript": "const r: any = await search('a \"b\"\\n', {limit: 2, exact: true}); console.log(r.hits[0])",
    "bash": "echo 2 | xargs search $'a \"b\"\\n' --exact --limit | cut -d'\"' -f4",
}


def check_a_call(client, language, **fields):
    stream = client.start(CALLS[language], tools=TOOLS, **fields)
    outcome = serve(client, stream, lambda call: {"value": {"hits": ["otter"]}})
    call = {"name": "search", "args": ['a "b"\n'], "kwargs": {"limit": 2, "exact": True}}
    assert outcome.events_of("tool_call") == [{"type": "tool_call", "call_id": "call-1", **call}]
    assert (outcome.stdout, outcome.stderr, outcome.error) == ("otter\n", "", None)


@pytest.mark.parametrize("language", CALLS)
def test_a_cell_calls_a_tool(shared_server, contexts, language):
    check_a_call(shared_server, language, context_id=contexts(language).id)
    assert contexts(language).run("search").error is not None


@pytest.mark.parametrize("language", ["python", "javascript", "bash"])
def test_tools_work_in_a_sandbox_without_a_network(sandbox, language):
    stream = sandbox.start(CALLS[language], tools=TOOLS, language=language)
    assert serve(sandbox, stream, lambda call: {"value": {"hits": ["otter"]}}).stdout == "otter\n"


@pytest.mark.release_only
def test_tools_work_for_another_user(build):
    copy, options = copy_build_for_other_user(build)
    with checked_server(copy, "--user=nobody", **options) as server:
        check_a_call(server, "python")
        check_a_call(server, "bash", context_id=server.new_context(language="bash").id)


@pytest.mark.parametrize(
    ("language", "code", "printed"),
    [
        (
            "python",
            "try: search('x')\nexcept ToolError as e: print(e.name, e.message)",
            "Quota ü\n",
        ),
        (
            "javascript",
            "try { await search('x') } catch (e) { console.log(e instanceof ToolError, e.code, e.message) }",
            "true Quota Quota: ü\n",
        ),
        ("bash", "search x 2>&1 || echo $?", "search: Quota: ü\n1\n"),
    ],
)
def test_an_error_is_an_exception_that_the_cell_can_catch(
    shared_server, contexts, language, code, printed
):
    stream = contexts(language).start(code, tools=TOOLS)
    assert (
        serve(
            shared_server, stream, lambda call: {"error": {"name": "Quota", "message": "ü"}}
        ).stdout
        == printed
    )


def test_an_uncaught_error_shows_only_the_cells_frames(shared_server, python):
    error = serve(
        shared_server, python.start("search('x')", tools=TOOLS), lambda call: {"error": "no"}
    ).error
    assert (
        error["name"],
        error["value"],
        error["traceback"].count("\n  Cell In"),
        "File" in error["traceback"],
    ) == ("ToolError", "no", 1, False)


@pytest.mark.parametrize(
    ("language", "code", "printed"),
    [
        ("python", "print(echo_back(b'\\0\\xff\\n'), blob)", "b'\\x00\\xff\\n' b'\\x00\\xff\\n'\n"),
        (
            "javascript",
            "console.log(await echo_back(Buffer.from([0, 255, 10])), blob)",
            "<Buffer 00 ff 0a> <Buffer 00 ff 0a>\n",
        ),
    ],
)
def test_bytes_pass_both_ways(shared_server, contexts, language, code, printed):
    stream = contexts(language).start(code, tools=TOOLS, variables={"blob": BYTES})
    outcome = serve(shared_server, stream, lambda call: {"value": call["args"][0]})
    assert (outcome.events_of("tool_call")[0]["args"], outcome.stdout) == ([BYTES], printed)


def test_a_command_prints_text_bytes_or_json_and_checks_its_arguments(shared_server, contexts):
    values = iter(["text", BYTES, None, [1.0, 10**30]])
    code = "echo_back; echo_back | od -An -tx1; echo_back; echo_back -- --x 1; search a b; echo $?"
    outcome = serve(
        shared_server,
        contexts("bash").start(code, tools=TOOLS),
        lambda call: {"value": next(values)},
    )
    assert outcome.stdout == f"text\n 00 ff 0a\n[1.0, {10**30}]\n2\n"
    assert outcome.events_of("tool_call")[-1]["args"] == ["--x", "1"]
    assert '"b" is not JSON' in outcome.stderr


def test_a_tool_has_a_signature_and_a_docstring(contexts):
    shown = contexts("python").run("help(search)", tools=TOOLS).stdout
    assert "search(query: str, limit: int = 5, exact: bool = None)" in shown
    contexts("javascript").run("", tools=TOOLS)
    inspected = contexts("javascript").post("inspect", code="search").json["text"]
    assert "search(query: string, limit?: integer, exact?: boolean)" in inspected
    for text in (shown, inspected, contexts("bash").run("search --help", tools=TOOLS).stdout):
        assert SEARCH["description"] in text
        assert "What to look for." in text


@pytest.mark.parametrize("language", ["python", "javascript", "bash"])
@pytest.mark.parametrize(
    "parameters",
    [
        {"properties": 1, "required": 2},
        {"properties": {"a-b": None, "c": {"type": [{}]}}},
        {"properties": {"a": [], "b": {"type": {}}}, "required": "b"},
    ],
)
def test_a_schema_of_any_shape_gives_a_working_tool(shared_server, contexts, language, parameters):
    code = {"python": "odd()", "javascript": "await odd()", "bash": "odd --help; odd"}[language]
    outcome = serve(
        shared_server,
        contexts(language).start(code, tools=[{"name": "odd", "parameters": parameters}]),
    )
    assert (outcome.error, len(outcome.events_of("tool_call"))) == (None, 1)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        (
            "python",
            "import asyncio\nprint(*await asyncio.gather(*map(echo_back.call_async, range(50))))",
        ),
        (
            "python",
            "from concurrent.futures import *\nprint(*ThreadPoolExecutor(50).map(echo_back, range(50)))",
        ),
        (
            "javascript",
            "console.log(...await Promise.all([...Array(50).keys()].map(n => echo_back(n))))",
        ),
    ],
    ids=["tasks", "threads", "promises"],
)
def test_many_calls_are_open_at_once_and_answered_in_any_order(
    shared_server, contexts, language, code
):
    stream = contexts(language).start(code, tools=TOOLS)
    for call in reversed([stream.read_until("tool_call") for _ in range(50)]):
        shared_server.answer(stream, call, value=2 * call["args"][0])
    assert stream.finish().stdout.split() == [str(2 * n) for n in range(50)]


# A spawned Python cannot load a module that was built with the sanitizers.
@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.release_only)])
def test_a_child_process_calls_a_tool(shared_server, python, method):
    code = f"""import multiprocessing
echo_back(0)
def work(n): return echo_back(n)
with multiprocessing.get_context({method!r}).Pool(2) as pool: print(pool.map(work, [1, 2]), echo_back(3))"""
    outcome = serve(shared_server, python.start(code, tools=TOOLS))
    assert (outcome.error, outcome.stdout) == (None, "[[1], [2]] [3]\n")


def test_waiting_has_its_own_limit_and_does_not_count_towards_the_cells(shared_server, python):
    python.run("", tools=TOOLS)
    code = "try: search('x')\nexcept ToolError as e: print(e.name, flush=True)\nwhile True: pass"
    stream = python.start(code, tools=TOOLS, timeout_ms=500, tool_timeout_ms=800)
    call = stream.read_until("tool_call")
    assert stream.read_until("stdout")["text"] == "ToolTimeout\n"
    assert shared_server.answer(stream, call, value=1).status == 409
    assert stream.finish().error["name"] == "ExecutionTimeout"


def test_a_wrong_late_doubled_or_oversized_answer_is_refused(shared_server, python):
    stream = python.start("print(search('a'), search('b'))", tools=TOOLS)
    call = stream.read_until("tool_call")
    for outcome in ({}, {"value": 1, "error": "e"}, {"error": 1}, {"error": {}}):
        assert shared_server.answer(stream, call, **outcome).status == 422
    assert shared_server.answer(stream, {"call_id": "call-7"}, value=1).status == 404
    assert shared_server.answer(stream, call, value="x" * (17 << 20)).status == 413
    assert [shared_server.answer(stream, call, value=None).status for _ in "ab"] == [200, 409]
    assert serve(shared_server, stream).stdout == "None ['b']\n"
    assert shared_server.answer(stream, call, value=1).status == 409


def test_arguments_that_are_too_large_or_not_json_fail_in_the_cell(shared_server, python):
    code = """for value in ('x' * (17 << 20), object(), 1):
    try: print(echo_back(value))
    except (ToolError, TypeError) as e: print(str(e)[:17])"""
    outcome = serve(shared_server, python.start(code, tools=TOOLS))
    assert outcome.stdout.splitlines() == ["ToolLimitExceeded", "a tool takes JSON", "[1]"]


@pytest.mark.parametrize(
    ("language", "code", "name"),
    [
        ("python", "search('x')", "KeyboardInterrupt"),
        ("python", "await search.call_async('x')", "KeyboardInterrupt"),
        (
            "python",
            "from concurrent.futures import *\nwith ThreadPoolExecutor(1) as p: list(p.map(search, 'xyz'))",
            "KeyboardInterrupt",
        ),
        ("javascript", "await search('x')", "Interrupted"),
        ("bash", "search x", "Interrupted"),
    ],
)
def test_an_interrupt_closes_the_calls_and_keeps_the_context(
    shared_server, contexts, language, code, name
):
    stream = contexts(language).start(code, tools=TOOLS)
    call = stream.read_until("tool_call")
    shared_server.call("POST", f"{stream.path}/interrupt")
    assert shared_server.answer(stream, call, value=1).status == 409
    assert stream.finish().error["name"] == name
    check_a_call(shared_server, language, context_id=contexts(language).id)


def test_a_dead_kernel_closes_the_calls(shared_server, python):
    pid = python.pid()
    stream = python.start("search('x')", tools=TOOLS)
    call = stream.read_until("tool_call")
    os.kill(pid, signal.SIGKILL)
    assert stream.finish().error["name"] == "ContextRestarting"
    assert shared_server.answer(stream, call, value=1).status == 409


def test_a_reattached_client_sees_the_calls_that_are_still_open(shared_server, python):
    code = """import asyncio
tasks = [asyncio.create_task(echo_back.call_async(n)) for n in range(3)]
await tasks[0]; tasks[1].cancel(); print(await tasks[2])"""
    stream = python.start(code, tools=TOOLS, detach=True)
    calls = [stream.read_until("tool_call") for _ in range(3)]
    stream.disconnect()
    shared_server.answer(stream, calls[0], value=0)
    del calls[2]["seq"]
    wait_until(
        lambda: shared_server.call("GET", stream.path).json["open_calls"] == calls[2:],
        "one is open",
    )
    shared_server.answer(stream, calls[2], value="late")
    assert shared_server.attach(stream).finish().stdout == "late\n"


def test_a_kept_function_cannot_call_a_tool_that_its_cell_lacks(python):
    python.run("search = 'mine'")
    python.run("kept = search", tools=TOOLS)
    assert python.run("search").text == "mine"
    for tools in ([], [{"name": "other"}]):
        assert python.run("kept('x')", tools=tools).error["value"].startswith("ToolUnavailable")


def test_a_contexts_tools_survive_a_fork_a_restart_and_a_save(shared_server, tmp_path):
    context = shared_server.new_context(tools=[SEARCH])
    assert context.status()["tools"] == [SEARCH]
    assert (
        serve(shared_server, context.start("search(1), extra(2)", tools=[{"name": "extra"}])).text
        == "([1], [2])"
    )
    report = context.post("save", path=str(tmp_path / "saved")).json
    assert (report["saved"], report["skipped"]) == ([], [])
    fork = context.fork()
    context.restart()
    for each in (context, fork):
        assert serve(shared_server, each.start("search(3)")).text == "[3]"
        each.delete()


@pytest.mark.release_only
def test_an_image_sandbox_has_tools_and_its_fork_keeps_them(build, small_state):
    with gateway_on(build, small_state, kinds=["image"]) as gateway:
        record = gateway.create_raw(templateID="image")
        source = gateway.sandbox_client(record)
        assert (
            serve(source, source.start("echo_back 1", language="bash", tools=TOOLS)).stdout
            == '["1"]\n'
        )
        context = source.new_context(tools=[SEARCH])
        [copy] = json.loads(gateway.call("POST", f"/sandboxes/{record['sandboxID']}/fork", {}).text)
        fork = gateway.sandbox_client(copy["sandbox"])
        assert serve(fork, fork.start("search(1)", context_id=context.id)).text == "[1]"


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"tools": {}}, 422, "must be an array"),
        ({"tools": ["search"]}, 422, "an object with a name"),
        *(
            ({"tools": [{"name": name}]}, 422, "A-Z")
            for name in ("", "1a", "a-b", "a\0", "ü", "a\n", "x" * 129)
        ),
        ({"tools": [SEARCH, SEARCH]}, 422, "two tools"),
        ({"tools": [{"name": "a", "description": 1}]}, 422, "must be a string"),
        ({"tools": [{"name": "a", "parameters": []}]}, 422, "JSON Schema"),
        ({"tools": [{"name": "a", "description": "x" * 600_000}]}, 413, "512 KiB"),
        ({"tools": [{"name": "class"}]}, 400, "reserved in python"),
        ({"tools": [{"name": "test"}], "language": "bash"}, 400, "reserved in bash"),
        ({"tools": TOOLS, "language": "python3"}, 400, "Only python"),
        ({"variables": [1]}, 422, "must be an object"),
        ({"variables": {"a;b": 1}}, 422, "A-Z"),
        ({"variables": {"new": 1}, "language": "js"}, 400, "reserved in javascript"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_tools_and_variables_are_refused(shared_server, fields, status, message):
    for path in ["/execute"] + ["/contexts"] * ("tools" in fields):
        reply = shared_server.call("POST", path, {"code": "", **fields})
        assert (reply.status, message in reply.text) == (status, True), reply.text


TEXT = "'\"$(exit 1)` \\ größe\r\n"


@pytest.mark.parametrize(
    ("language", "code", "data"),
    [
        ("python", "print(text + repr(data))", f"[1, 1.0, {10**30}, None]"),
        ("javascript", "console.log(text + JSON.stringify(data))", "[1,1,1e+30,null]"),
        ("bash", 'echo "$text$data"', f"[1, 1.0, {10**30}, null]"),
    ],
)
@pytest.mark.parametrize("padding", [0, 2_000_000], ids=["small", "large"])
def test_variables_become_globals_that_stay(contexts, language, code, data, padding):
    variables = {"text": TEXT, "data": [1, 1.0, 10**30, None], "padding": "x" * padding}
    assert contexts(language).run("", variables=variables, tools=TOOLS).error is None
    assert contexts(language).run(code).stdout == f"{TEXT}{data}\n"


def test_bash_never_evaluates_a_variable_and_refuses_a_nul(contexts):
    bash = contexts("bash")
    bash.run("declare -i number; list=(1)")
    variables = {"number": "a[$(echo run >&2)]", "list": "($(echo run >&2))"}
    outcome = bash.run('echo "$number" "$list"', variables=variables)
    assert (outcome.stdout, outcome.stderr) == (" ".join(variables.values()) + "\n", "")
    assert bash.run("", variables={"a": "\0"}).error["name"] == "VariablesUnsupported"


def test_a_cells_own_change_to_path_outlasts_its_tools(contexts):
    bash = contexts("bash")
    before = bash.run("echo $PATH").stdout
    bash.run("PATH=/mine:$PATH", tools=TOOLS)
    assert bash.run("echo $PATH").stdout == f"/mine:{before}"


def test_a_variable_that_bash_has_exported_stays_exported(contexts):
    bash = contexts("bash")
    bash.run("export old=1")
    assert bash.run("printenv old new", variables={"old": "a", "new": "b"}).stdout == "a\n"
