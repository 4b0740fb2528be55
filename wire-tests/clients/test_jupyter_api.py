"""Jupyter's kernel API, on a server and on the gateway."""

import json
import re
import socket as sockets

import pytest
from jupyter_kernel_client import JupyterKernelClient
from websockets.exceptions import ConnectionClosed, InvalidStatus

from harness.gateway import checked_gateway
from harness.jupyter import Jupyter, Socket, type_of
from harness.waiting import wait_until

both_framings = pytest.mark.parametrize("is_v1", [False, True], ids=["default", "v1"])


def test_kernels_are_made_listed_and_deleted(jupyter):
    specs = jupyter.api("GET", "/kernelspecs?1798327898141")
    assert {specs["default"], "javascript", "bash"} <= set(specs["kernelspecs"])
    assert jupyter.api("GET", "/kernelspecs/python3")["spec"]["language"] == "python"
    reply = jupyter.call("POST", "/api/kernels", {"name": "bash", "path": None, "env": {}})
    model = json.loads(reply.text)
    assert (reply.status, reply.headers["Location"]) == (201, f"/api/kernels/{model['id']}")
    assert re.fullmatch(r"[\d-]+T[\d:]+\.\d+Z", model["last_activity"])
    assert model["id"] in [each["id"] for each in jupyter.api("GET", "/kernels")]
    with jupyter.open(model["id"]) as socket:
        assert socket.run("echo $((6 * 7))").stdout == "42\n"
        assert jupyter.api("GET", f"/kernels/{model['id']}")["connections"] == 1
    jupyter.delete_kernel(model["id"])
    assert jupyter.api("GET", f"/kernels/{model['id']}", status=404)["reason"] is None
    assert "nothing" in jupyter.api("POST", "/kernels", {"name": "nothing"}, 500)["message"]
    jupyter.api("POST", "/kernels", "{", 400)


def test_a_session_owns_its_kernel(jupyter):
    body = {"path": "a/b.ipynb", "type": "notebook", "kernel": {"name": "python3"}}
    session = jupyter.api("POST", "/sessions", body, 201)
    assert jupyter.api("POST", "/sessions", body, 201)["id"] == session["id"]
    path = f"/sessions/{session['id']}"
    changed = jupyter.api("PATCH", path, {"name": "Zürich", "kernel": {"name": "bash"}})
    assert (changed["name"], changed["kernel"]["name"]) == ("Zürich", "bash")
    jupyter.api("GET", f"/kernels/{session['kernel']['id']}", status=404)
    jupyter.api("DELETE", path, status=204)
    jupyter.api("GET", f"/kernels/{changed['kernel']['id']}", status=404)
    assert jupyter.api("GET", "/sessions") == []
    jupyter.api("POST", "/sessions", body | {"kernel": {"name": "nothing"}}, 501)


def test_every_route_but_the_version_needs_the_token(jupyter, kernel):
    assert "version" in jupyter.call("GET", "/api", headers={}).json
    for path in ("/hub/api", "/", "/tree?"):  # VS Code asks for these
        assert jupyter.call("GET", path, headers={}).status == 404
    for path in ("/api/kernels", f"/api/kernels/{kernel}", "/api/sessions", "/api/status"):
        assert jupyter.call("GET", path, headers={"Authorization": "token wrong"}).status == 403
        assert jupyter.call("GET", f"{path}?token={jupyter.token}", headers={}).status == 200
    with pytest.raises(InvalidStatus, match="403"):
        Socket(jupyter.socket_url(kernel), origin="https://page.example")
    url = f"{jupyter.socket_url(kernel)}?token={jupyter.token}"
    with Socket(url, origin="https://page.example") as socket:
        assert socket.run("1").text == "1"


def test_without_a_token_only_the_servers_own_origin_opens_a_socket(shared_server, python):
    jupyter = Jupyter(shared_server.port)
    for origin in ("https://page.example", "null", "http://127.0.0.1:1"):
        with pytest.raises(InvalidStatus, match="403"):
            jupyter.open(python.id, origin=origin)
    with jupyter.open(python.id, origin=jupyter.url) as socket:
        assert socket.run("1").text == "1"


@both_framings
def test_a_cell_gives_jupyters_messages(jupyter, kernel, is_v1):
    with jupyter.open(kernel, is_v1=is_v1) as socket:
        assert socket.ask("kernel_info_request")["language_info"]["name"] == "python"
        answer = socket.run("print('é'); [1, 2]")
        published = [type_of(each) for each in answer.messages if each["channel"] == "iopub"]
        assert published == ["status", "execute_input", "stream", "execute_result", "status"]
        assert answer.contents("execute_result") == [
            {"execution_count": 1, "data": {"text/plain": "[1, 2]"}, "metadata": {}}
        ]
        assert socket.run("1 / 0").contents("error")[0]["ename"] == "ZeroDivisionError"
        assert "zip" in socket.ask("complete_request", code="zi", cursor_pos=2)["matches"]
        answer = socket.run("shown = display(1, display_id=True); shown.update(2)")
        assert answer.contents("update_display_data")[0]["data"] == {"text/plain": "2"}

        request = socket.start("input('Name? ')", allow_stdin=True)
        assert socket.read_until("input_request")["content"]["prompt"] == "Name? "
        socket.send("input_reply", "stdin", value="Ada")
        assert socket.finish(request).text == "'Ada'"
        assert len({each["header"]["session"] for each in socket.received}) == 1


@both_framings
def test_widgets_exchange_binary_buffers(jupyter, kernel, is_v1):
    with jupyter.open(kernel, is_v1=is_v1) as socket:
        answer = socket.run("import ipywidgets; image = ipywidgets.Image(value=b'\\0\\xff'); image")
        opened = [each for each in answer.messages if type_of(each) == "comm_open"][-1]
        assert opened["buffers"] == [b"\0\xff"]
        data = {"method": "update", "state": {}, "buffer_paths": [["value"]]}
        comm_id = opened["content"]["comm_id"]
        socket.finish(socket.send("comm_msg", buffers=[b"\1\0"], comm_id=comm_id, data=data), False)
        assert socket.run("bytes(image.value)").text == r"b'\x01\x00'"


def test_an_interrupt_aborts_the_later_cells_and_a_restart_keeps_the_socket(jupyter, kernel):
    with jupyter.open(kernel) as socket:
        running = socket.start("x = 1; print(flush=True)\nwhile True: pass")
        queued = socket.start("x = 2")
        socket.read_until("stream")
        socket.ask("kernel_info_request")
        jupyter.api("POST", f"/kernels/{kernel}/interrupt", status=204)
        assert socket.finish(running).reply["ename"] == "KeyboardInterrupt"
        assert socket.finish(queued).reply["status"] == "aborted"
        assert socket.run("x").text == "1"
        assert jupyter.api("POST", f"/kernels/{kernel}/restart")["id"] == kernel
        assert socket.run("x").reply["ename"] == "NameError"


def test_a_request_whose_kernel_dies_gets_an_error_and_its_idle_status(jupyter, kernel):
    with jupyter.open(kernel) as socket:
        dying = socket.start("import os, time; time.sleep(0.2); os._exit(1)")
        queued = socket.start("'needs the earlier cell'")
        answer = socket.finish(dying)
        assert socket.finish(queued).reply["status"] == "aborted"
        assert (answer.reply["status"], len(answer.contents("error"))) == ("error", 1)
        assert socket.run("6 * 7").text == "42"
        states = [each["content"].get("execution_state") for each in socket.received]
        assert states.index("restarting") < states.index("starting")


def test_prompts_end_when_their_client_leaves(jupyter, kernel):
    code = "ends = 0\nfor _ in 'ab':\n try: input()\n except EOFError: ends += 1"
    with jupyter.open(kernel, "?session_id=mine") as socket:
        socket.start(code, allow_stdin=True)
        socket.read_until("input_request")
    with jupyter.open(kernel) as socket:
        assert socket.run("ends").text == "2"


def test_a_client_that_returns_gets_what_it_missed(jupyter, kernel):
    with jupyter.open(kernel, "?session_id=mine") as socket:
        request = socket.start("import time; time.sleep(0.3); print('late')")
        socket.read_until("execute_input")
    wait_until(
        lambda: jupyter.api("GET", f"/kernels/{kernel}")["execution_state"] == "idle", "it ends"
    )
    with jupyter.open(kernel, "?session_id=mine", is_v1=True) as socket:
        assert socket.finish(request).stdout == "late\n"


@pytest.mark.parametrize("frame", ["{", "[]", b"\xff" * 9, b""])
def test_a_bad_frame_closes_only_its_socket(jupyter, kernel, frame):
    with jupyter.open(kernel) as good, jupyter.open(kernel) as bad:
        bad.raw.send(frame)
        with pytest.raises(ConnectionClosed):
            bad.read()
        assert good.run("1").text == "1"


def test_a_notebook_attaches_to_an_agents_context(shared_server, python):
    jupyter = Jupyter(shared_server.port)
    agent = python.start("rows = [1]; input(); rows", allow_stdin=True)
    agent.read_until("input_request")
    with jupyter.open(python.id) as socket:
        assert socket.ask("kernel_info_request")["status"] == "ok"
        request = socket.start("rows + [2]")
        python.post("input", value="")
        assert agent.finish().main["json"] == [1]
        answer = socket.finish(request)
        assert answer.contents("execute_result")[0]["data"] == {"text/plain": "[1, 2]"}
        assert python.run("print('seen')").count == answer.reply["execution_count"] + 1
        assert socket.read_until("stream")["content"]["text"] == "seen\n"


def test_a_notebook_attaches_to_a_running_sandbox(gateway):
    with gateway.create() as sandbox:
        sandbox.run_code("answer = 42")
        jupyter = Jupyter(gateway.port, gateway.key, f"/sandboxes/{sandbox.sandbox_id}")
        python = next(each for each in jupyter.api("GET", "/kernels") if each["name"] == "python3")
        with jupyter.open(python["id"]) as socket:
            assert socket.run("answer").text == "42"
        assert (
            jupyter.call("GET", f"/sandboxes/{sandbox.sandbox_id}/api/kernels", None, {}).status
            == 403
        )


def test_a_socket_that_reads_nothing_is_dropped_and_stalls_nobody(shared_server, python):
    jupyter = Jupyter(shared_server.port)
    with sockets.create_connection(("127.0.0.1", shared_server.port)) as stalled:
        head = f"GET /api/kernels/{python.id}/channels HTTP/1.1\r\nHost: localhost\r\n"
        head += "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        stalled.sendall(f"{head}Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n".encode())
        assert b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo=" in stalled.recv(1000)
        assert len(python.run("for _ in range(90): print('x' * 999_999)").stdout) == 90_000_000
        wait_until(
            lambda: jupyter.api("GET", f"/kernels/{python.id}")["connections"] == 0, "it is dropped"
        )


def test_each_kernel_of_the_gateway_is_a_sandbox_that_expires_when_unused(build):
    with checked_gateway(build, "--pool=0", "--client-timeout=1s") as gateway:
        jupyter = Jupyter(gateway.port, gateway.key)
        used = jupyter.new_kernel()
        with jupyter.open(used) as socket:
            socket.run("open('mine', 'w').close()")
            with jupyter.open(jupyter.new_kernel()) as other:
                assert other.run("open('mine')").reply["ename"] == "FileNotFoundError"
            wait_until(lambda: len(jupyter.api("GET", "/kernels")) == 1, "the other one expires")
            assert socket.run("open('mine').read()").text == "''"
        wait_until(lambda: gateway.call("GET", "/v2/sandboxes").json == [], "both have expired")


def test_jupyter_kernel_client(jupyter):
    with JupyterKernelClient(server_url=jupyter.url, token=jupyter.token) as client:
        assert client.execute("x = 6; print(x * 7)")["outputs"][0]["text"] == "42\n"
        assert client.execute("1 / 0")["status"] == "error"
        kernel_id = client.id
    jupyter.api("GET", f"/kernels/{kernel_id}", status=404)


HEADER = {"msg_id": "one", "msg_type": "execute_request", "username": "user", "session": "s"}
CODE = "print('hi'); raise type('FinalAnswerException', (BaseException,), {})('42')"
CONTENT = {"code": CODE, "silent": False, "store_history": True, "user_expressions": {}}
SIMPLE_CLIENTS = {
    "Open WebUI": {"header": HEADER | {"date": "", "version": "5.3"}, "channel": "shell"},
    "AutoGen": {
        "header": HEADER | {"date": "2026-01-01T00:00:00.5", "version": "5.0"},
        "channel": "shell",
        "buffers": {},
    },
    "smolagents": {"header": HEADER | {"version": "5.0"}},
}


@pytest.mark.parametrize("client", SIMPLE_CLIENTS)
def test_the_messages_of_simple_clients(jupyter, kernel, client):
    with Socket(
        f"{jupyter.socket_url(kernel)}?token={jupyter.token}", origin=jupyter.url
    ) as socket:
        message = {"parent_header": {}, "metadata": {}, "content": CONTENT}
        socket.raw.send(json.dumps(message | SIMPLE_CLIENTS[client]))
        answer = socket.finish("one")
        assert all(each["msg_type"] == type_of(each) for each in answer.messages)
        [error] = answer.contents("error")
        assert (answer.stdout, error["ename"], error["evalue"]) == (
            "hi\n",
            "FinalAnswerException",
            "42",
        )
