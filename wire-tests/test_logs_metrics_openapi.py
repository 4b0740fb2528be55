"""Tests the server's log, metrics and request ids, and checks docs/openapi.yaml against it."""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from harness.server import checked_server

ROOT = Path(__file__).parents[1]
# A cell whose code, variable, output and error must all stay out of the log.
SECRET_CELL = "import os; print(os.environ['KEY'], 'printed'); raise type('Named', (Exception,), {})('raised')"


def run_context_lifecycle(server):
    """Creates, uses, restarts and deletes a context, and returns its id.

    The context's four cells fail, time out, kill the kernel and succeed, in that order.
    """

    def post(path, body, request_id):
        return server.call("POST", path, body, {"X-Request-Id": request_id})

    context = post("/contexts", {}, "make").json["id"]
    body = {"context_id": context}
    post("/execute", body | {"code": SECRET_CELL, "env_vars": {"KEY": "hunter2"}}, 'odd"id=\\')
    post("/execute", body | {"code": "while True: pass", "timeout_ms": 10}, "slow")
    post("/execute", body | {"code": "import os; os._exit(3)"}, "fatal")
    post("/execute", body | {"code": "1"}, "fine")
    post(f"/contexts/{context}/restart", None, "again")
    server.call("DELETE", f"/contexts/{context}")
    return context


def test_each_log_event_is_one_json_line_without_user_data(build):
    with checked_server(build, "--log-format", "JSON") as server:
        context = run_context_lifecycle(server)
        lines = [json.loads(line) for line in server.log.splitlines()]
        assert not re.search("hunter2|printed|raised|Named|environ", server.log)

    context_lines = [line for line in lines if line.get("context") == context]
    assert {line["language"] for line in context_lines} == {"python"}
    assert [line["event"] for line in context_lines if not line["event"].startswith("cell_")] == [
        *("context_created", "kernel_ready", "kernel_lost", "kernel_ready"),
        *("context_restarting", "kernel_lost", "kernel_ready", "context_deleted"),
    ]
    queued, started, ended = (line for line in context_lines if line.get("request") == 'odd"id=\\')
    assert queued["code_bytes"] == len(SECRET_CELL)
    assert queued["code_sha256"] == hashlib.sha256(SECRET_CELL.encode()).hexdigest()[:16]
    assert (started["event"], ended["duration_ms"] >= 0) == ("cell_started", True)
    outcomes = [line["outcome"] for line in context_lines if line["event"] == "cell_ended"]
    assert outcomes == ["error", "timeout", "context_lost", "ok"]


def test_the_text_log_and_the_metrics_record_a_contexts_lifecycle(server):
    context = run_context_lifecycle(server)
    assert (
        f'cell_ended context={context} language=python request="odd\\"id=\\\\" outcome=error '
        in server.log
    )

    reply = server.call("GET", "/metrics")
    check = [ROOT / ".tools/promtool", "check", "metrics"]
    subprocess.run(check, input=reply.text, text=True, check=True)
    values = dict(line.rsplit(" ", 1) for line in reply.text.splitlines() if line[0] != "#")
    for name, value in {
        'cells_total{language="python",outcome="timeout"}': "1",
        'cell_duration_seconds_count{language="python"}': "4",
        'context_start_seconds_count{language="python"}': "4",
        'context_restarts_total{language="python",cause="died"}': "1",
        'context_restarts_total{language="python",cause="request"}': "1",
        "contexts": "2",
        "queued_requests": "0",
    }.items():
        assert values[f"cellrun_{name}"] == value, name
    assert int(values['cellrun_resident_memory_bytes{part="kernels"}']) > 20_000_000


@pytest.mark.parametrize("given", [None, "", "a b", "é", "x" * 129])
def test_a_request_without_a_usable_id_gets_one(shared_server, given):
    headers = {} if given is None else {"X-Request-Id": given}
    ids = {
        shared_server.call("GET", "/nowhere", None, headers).headers["X-Request-Id"] for _ in "ab"
    }
    assert [bool(re.fullmatch("[0-9a-f]{16}", request_id)) for request_id in ids] == [True, True]


def test_a_clients_request_id_is_echoed_on_a_streamed_response(shared_server):
    reply = shared_server.call("POST", "/execute", {"code": "1"}, {"X-Request-Id": "mine"})
    assert reply.headers["X-Request-Id"] == "mine"


@pytest.fixture(scope="module")
def openapi():
    return yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())


def test_every_route_is_in_the_openapi_document(openapi):
    table = re.findall(r'HTTP_METHOD_(\w+), "(.*?)"', (ROOT / "server/e2b/routes.c").read_text())
    listed = {(method.upper(), path) for path, item in openapi["paths"].items() for method in item}
    assert {pair for pair in listed if pair[0] != "PARAMETERS"} == set(table)


def test_events_match_the_openapi_schema(openapi, python):
    stream = python.start("print(1); display(2); input(); 1 / 0", allow_stdin=True)
    stream.read_until("input_request")
    python.post("input", value="")
    events = stream.finish().events
    assert len({event["type"] for event in events}) == 6
    for event in events:
        jsonschema.validate(event, openapi["components"]["schemas"]["Event"])


@pytest.mark.release_only
def test_schemathesis_finds_no_deviation_from_the_openapi_document(build, tmp_path):
    # Schemathesis's random text runs as code, so PATH is set to let it find no programs.
    with checked_server(build, env={"PATH": "/nowhere"}) as server:
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,negative_data_rejection"
        command = [
            Path(sys.executable).parent / "st",
            "run",
            ROOT / "docs/openapi.yaml",
            "--url",
            server.url,
        ]
        options = [
            "--checks",
            checks,
            "--exclude-operation-id=saveContext",  # it would write to random paths
            "--max-examples=20",
            "--seed=1",
            "--phases=examples,coverage,fuzzing",
            "--no-color",
        ]
        done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:]
