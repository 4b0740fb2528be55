"""MCP over stdio and over HTTP, through the official Python client and on the wire."""

import asyncio
import base64
import json
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from harness.gateway import checked_gateway
from harness.mcp import over_http, over_stdio, stdio_command, text_of, with_client
from harness.server import TempEnvironment
from harness.waiting import wait_until

both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])
NEW_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


@pytest.fixture
def environment():
    made = TempEnvironment()
    yield made
    wait_until(lambda: made.processes() == [], "every process has ended")
    assert list(made.tmp.glob("cellrun*")) == []
    made.remove()


async def use_every_tool(client, **place):
    async def call(tool, is_error=False, **arguments):
        return await text_of(client, tool, is_error, **arguments, **place)

    assert await call("run_code", code="x = 6; print('é'); x * 7") == "é\n42\n"
    assert "ZeroDivisionError" in await call("run_code", True, code="1 / 0")
    assert await call("run_code", code="[1, 2].length", language=" JavaScript ") == "2\n"
    assert "NameError" in await call("run_code", True, code="x", context="other")
    await call("write_file", path="notes/ü.txt", content="a\r\nb")
    assert await call("run_command", command="wc -c < notes/ü.txt") == "4\n"
    assert await call("read_file", path="notes/ü.txt") == "a\r\nb"
    assert "No such file" in await call("read_file", True, path="missing")
    await call("run_command", command=r"printf 'caf\351 noir' > latin-1.txt", context="shell")
    assert "not UTF-8" in await call("read_file", True, path="latin-1.txt")
    assert "runs bash" in await call("run_code", True, code="x = 1", context="shell")
    home = (await call("run_command", command="echo ~")).strip()
    assert f"{home}/missing" in await call("read_file", True, path="~/missing")
    await call("checkpoint", name="before")
    await call("run_code", code="x = 0")
    await call("restore", name="before")
    assert await call("run_code", code="x") == "6\n"
    assert "no checkpoint" in await call("restore", True, name="never")
    assert "needs the argument code" in await call("run_code", True)


@both_eras
def test_stdio_has_every_tool_and_keeps_state(build, environment, mode):
    with_client(over_stdio(build, environment), use_every_tool, mode)


@both_eras
def test_a_server_has_every_tool(guarded_server, mode):
    with_client(over_http(guarded_server.url, "the-token"), use_every_tool, mode)


def test_on_the_gateway_a_session_is_a_sandbox(gateway):
    with_client(over_http(gateway.url, gateway.key), use_every_tool, "legacy")
    wait_until(lambda: gateway.call("GET", "/v2/sandboxes").json == [], "the sandbox has ended")


def test_on_the_gateway_a_handle_is_a_sandbox_that_expires(build):
    async def scenario(client):
        first = await text_of(client, "run_code", code="mine = 1")
        handle = re.search(r'sandbox "(\w+)"', first)[1]
        await use_every_tool(client, sandbox=handle)
        assert "NameError" in await text_of(client, "run_code", True, code="mine")
        wait_until(lambda: gateway.call("GET", "/v2/sandboxes").json == [], "they have expired")
        assert "expired" in await text_of(client, "run_code", True, code="1", sandbox=handle)

    with checked_gateway(build, "--pool=0", "--client-timeout=3s") as gateway:
        with_client(over_http(gateway.url, gateway.key), scenario)


def test_a_running_cell_keeps_a_sandbox_alive_but_calls_do_not_extend_an_sdks(build):
    async def scenario(client):
        code = "import time; time.sleep(600)"
        first = await text_of(client, "run_code", code=code, wait_seconds=0)
        execution, handle = re.findall(r'"([\w-]+)"', first)
        await text_of(client, "run_code", code="'a later sandbox'")
        wait_until(lambda: len(gateway.call("GET", "/v2/sandboxes").json) == 1, "the idle one ends")
        assert "no sandbox to wait in" in await text_of(client, "wait", True, execution=execution)
        last = await text_of(client, "wait", execution=execution, sandbox=handle, wait_seconds=0)
        assert "still running" in last

        with gateway.create(timeout=1) as sandbox:
            end = sandbox.get_info().end_at
            await text_of(client, "write_file", path="a", content="", sandbox=sandbox.sandbox_id)
            assert sandbox.get_info().end_at == end

    with checked_gateway(build, "--pool=0", "--client-timeout=2s") as gateway:
        with_client(over_http(gateway.url, gateway.key), scenario)


def test_a_sessions_paused_sandbox_is_not_replaced(gateway):
    async def scenario(client):
        await text_of(client, "run_code", code="kept = 1")
        [listed] = gateway.call("GET", "/v2/sandboxes").json
        path = f"/sandboxes/{listed['sandboxID']}"
        assert gateway.call("POST", f"{path}/pause").status == 204
        assert "is paused" in await text_of(client, "run_code", True, code="kept")
        assert gateway.call("POST", f"{path}/connect", {"timeout": 60}).status == 201
        assert await text_of(client, "run_code", code="kept") == "1\n"

    with_client(over_http(gateway.url, gateway.key), scenario, "legacy")


def test_text_is_what_a_terminal_would_show(guarded_server):
    async def scenario(client):
        code = r"""
            import time
            for n in range(3): print(f"\r\x1b[31m{n}%\x1b[0m", end="", flush=True); time.sleep(0.02)
            print("\r\ndone", end="")"""
        assert await text_of(client, "run_code", code=textwrap.dedent(code)) == "2%\r\ndone"

    with_client(over_http(guarded_server.url, "the-token"), scenario)


def test_every_file_that_a_result_names_exists(guarded_server):
    async def scenario(client):
        code = """
            import IPython.display, PIL.Image
            print("x" * 30_000)
            for _ in range(125): IPython.display.display(PIL.Image.new("1", (1, 1)))"""
        text = await text_of(client, "run_code", code=textwrap.dedent(code))
        paths = re.findall(r"/\S+/output-\d+\.\w+", text)
        assert len(paths) > 50
        assert all(Path(path).exists() for path in paths)
        assert text.endswith("[5 more images are left out.]\n")

    with_client(over_http(guarded_server.url, "the-token"), scenario)


def test_figures_are_images_and_long_output_goes_to_a_file(guarded_server):
    async def scenario(client):
        code = "import matplotlib.pyplot as plt; plt.plot([1]); plt.show()"
        image = (await client.call_tool("run_code", {"code": code})).content[-1]
        assert (image.mime_type, base64.b64decode(image.data)[1:4]) == ("image/png", b"PNG")

        text = await text_of(client, "run_code", code="for n in range(50_000): print(n, 'é')")
        assert len(text.encode()) < 21_000
        assert (text[:5], text[-8:]) == ("0 é\n1", "49999 é\n")
        path = re.search(r"The whole output is in (\S+)", text)[1]
        assert await text_of(client, "run_command", command=f"wc -l < {path}") == "50000\n"

    with_client(over_http(guarded_server.url, "the-token"), scenario)


@both_eras
def test_a_long_cell_gives_progress_and_a_handle_and_can_be_cancelled(build, environment, mode):
    async def scenario(client):
        code = "import time; print('one', flush=True); time.sleep(600)"
        await text_of(client, "run_code", code="kept = 1")
        first = await text_of(client, "run_code", code=code, wait_seconds=0.5)
        handle = re.fullmatch(r'one\n\[It is still running.*"(.+)"\.\]', first)[1]
        last = await text_of(client, "wait", True, execution=handle, interrupt=True)
        assert "KeyboardInterrupt" in last

        progress = asyncio.Queue()

        async def note(_progress, _total, message):
            progress.put_nowait(message)

        call = asyncio.create_task(
            client.call_tool("run_code", {"code": code}, progress_callback=note)
        )
        assert await progress.get() == "one"
        call.cancel()
        assert await text_of(client, "run_code", code="kept") == "1\n"

    with_client(over_stdio(build, environment), scenario, mode)


def test_the_sandbox_sees_only_shared_folders_and_has_no_network_if_told(build, environment):
    readable, writable, secret = (environment.root / name for name in ("in put", "out", "secret"))
    for folder in (readable, writable, secret):
        folder.mkdir()
        folder.chmod(0o777)
        (folder / "file").write_text("text")
    environment.root.chmod(0o755)

    async def scenario(client):
        assert await text_of(client, "read_file", path=f"{readable}/file") == "text"
        assert "Read-only" in await text_of(
            client, "write_file", True, path=f"{readable}/new", content=""
        )
        await text_of(client, "write_file", path=f"{writable}/new", content="made")
        await text_of(client, "read_file", True, path=f"{secret}/file")
        assert (
            await text_of(client, "run_code", code="import socket; socket.if_nameindex()")
            == "[(1, 'lo')]\n"
        )

    flags = ["--no-network", "--share", readable, "--share-writable", writable]
    with_client(over_stdio(build, environment, *flags), scenario)
    assert (writable / "new").read_text() == "made"


def test_without_a_sandbox_code_runs_in_the_current_directory(build, environment):
    with_client(over_stdio(build, environment, "--no-sandbox"), use_every_tool)
    assert (environment.cwd / "notes/ü.txt").exists()


def test_a_sandbox_that_cannot_start_is_an_error_and_nothing_runs(build, environment):
    async def scenario(client):
        assert len((await client.list_tools()).tools) == 7
        code = f"open('{environment.cwd}/ran', 'w')"
        assert "nothing" in await text_of(client, "run_code", True, code=code)

    with_client(over_stdio(build, environment, "--template=nothing"), scenario)
    assert not (environment.cwd / "ran").exists()


def test_stdio_answers_bad_lines_and_ends_with_its_input(build, environment):
    lines = [b"\xef\xbb\xbf" + b'{"jsonrpc": "2.0", "id": 0, "method": "ping"}', b"", b"{", b"7"]
    lines += [
        b'{"jsonrpc": "2.0", "method": "unknown"}',
        b'{"jsonrpc": "2.0", "id": "a", "method": "b"}',
        rb'{"jsonrpc": "2.0", "id": 9, "method": "ping", "params": {"half": "\ud83d"}}',
    ]
    done = subprocess.run(
        stdio_command(build),
        input=b"\r\n".join(lines),
        env=environment.env,
        capture_output=True,
        check=True,
    )
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(each.get("id"), each.get("error", {}).get("code")) for each in answers] == [
        (0, None),
        (None, -32700),
        (None, -32600),
        ("a", -32601),
        (9, -32700),
    ]


@pytest.mark.parametrize(
    ("method", "meta", "headers", "status", "code"),
    [
        ("tools/list", NEW_META, {}, 200, None),
        ("tools/list", {}, {}, 400, -32602),
        ("tools/list", NEW_META, {"Mcp-Method": "ping"}, 400, -32020),
        ("ping", NEW_META, {}, 404, -32601),
        ("tools/list", {}, {"MCP-Protocol-Version": "2025-06-18"}, 400, -32600),
        (
            "tools/list",
            {},
            {"MCP-Protocol-Version": "2025-06-18", "Mcp-Session-Id": "a"},
            404,
            -32600,
        ),
    ],
)
def test_http_refuses_as_the_specification_says(shared_server, method, meta, headers, status, code):
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method} | headers
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta}}
    reply = shared_server.call("POST", "/mcp", body, headers)
    assert (reply.status, json.loads(reply.text).get("error", {}).get("code")) == (status, code)


def test_http_needs_the_token_and_refuses_web_pages(shared_server, guarded_server, gateway):
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}
    for guarded in (guarded_server, gateway):
        assert guarded.call("POST", "/mcp", body, {"Authorization": "Bearer wrong"}).status == 401
    assert (
        shared_server.call("POST", "/mcp", body, {"Origin": "https://page.example"}).status == 403
    )
    assert shared_server.call("GET", "/mcp").status == 405
