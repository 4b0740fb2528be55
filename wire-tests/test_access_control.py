"""Tests access control: the token, requests from web pages, and the user that kernels run as."""

import os
import pwd
import subprocess
import sys
from pathlib import Path

import pytest

from harness.server import RECENT_NODE, checked_server, run_failing_serve
from harness.unprivileged import copy_build_for_other_user

TOKEN = "s3cret/Tok+en="
FOREIGN_ORIGIN = {"Origin": "https://page.example"}


@pytest.fixture(scope="module")
def token_server(build):
    """A shared server that requires TOKEN and allows two origins."""
    arguments = [
        "--token",
        TOKEN,
        "--allow-origin",
        "HTTPS://App.example:443/",
        "--allow-origin=http://localhost:5173",
    ]
    with checked_server(build, *arguments, token=TOKEN, env={"CELLRUN_TOKEN": TOKEN}) as server:
        yield server


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/health", {}, 200),
        ("/t/wrong/health", {}, 200),
        ("/contexts", {}, 401),
        ("/metrics", {}, 401),
        ("/nowhere", {}, 401),
        ("/health/../contexts", {}, 401),
        ("/contexts", {"Authorization": f"Bearer {TOKEN}"}, 200),
        ("/contexts", {"authorization": f"bearer  {TOKEN} "}, 200),
        ("/contexts", {"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
        ("/contexts", {"Authorization": TOKEN}, 401),
        ("/contexts", {"X-Access-Token": TOKEN}, 200),
        ("/contexts", {"X-Access-Token": TOKEN.lower()}, 401),
        ("/contexts", {"X-Access-Token": ""}, 401),
        (f"/t/{TOKEN}/contexts", {"X-Access-Token": "the sandbox's own"}, 200),
        ("/t/s3cret%2FTok%2Ben%3D/contexts", {}, 200),
        (f"/t/{TOKEN}%00/contexts", {}, 401),
        ("/t//contexts", {}, 401),
        (f"/t/{TOKEN}/nowhere", {}, 404),
        (f"/t/{TOKEN}", {}, 404),
    ],
)
def test_every_route_but_health_needs_the_token(token_server, path, headers, status):
    reply = token_server.call("GET", path, headers=headers)
    assert (reply.status, "Tok+en" in reply.text) == (status, False)


@pytest.mark.release_only
@pytest.mark.parametrize(
    "command",
    [
        [
            sys.executable,
            "-c",
            "from e2b_code_interpreter import Sandbox; s = Sandbox.create(); print(s.run_code('6 * 7', context=s.create_code_context()).text)",
        ],
        [
            RECENT_NODE,
            "--input-type=module",
            "-e",
            "import { Sandbox } from '@e2b/code-interpreter'; const s = await Sandbox.create(); console.log((await s.runCode('6 * 7', { context: await s.createCodeContext() })).text)",
        ],
    ],
    ids=["python", "javascript"],
)
def test_the_sdks_can_pass_the_token_in_the_url(token_server, command):
    def run(url):
        env = token_server.environment.env | {"E2B_DEBUG": "true", "E2B_SANDBOX_URL": url}
        cwd = Path(__file__).parent / "js"
        return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)

    assert run(f"{token_server.url}/t/{TOKEN}").stdout == "42\n"
    assert "401" in run(token_server.url).stderr


def test_the_token_is_absent_from_logs_command_lines_and_environments(token_server):
    token_server.call("POST", f"/t/{TOKEN}/execute", {"code": "1"})
    assert "/t/TOKEN" in token_server.banner
    seen = [
        token_server.banner,
        token_server.log,
        token_server.run("!env").stdout,
        token_server.run("env", language="bash").stdout,
    ]
    for process in [token_server.psutil_process, *token_server.psutil_process.children()]:
        seen += process.cmdline()
    if os.geteuid() == 0:
        seen.append(Path(f"/proc/{token_server.process.pid}/environ").read_text())
    assert [text for text in seen if TOKEN in text] == []


def test_a_token_file_may_have_a_bom_and_crlf(build, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfabc \r\n")
    with checked_server(build, "--token-file", tmp_path / "token", token="abc") as server:
        assert server.call("GET", "/contexts", headers={}).status == 401
        assert "warning" not in server.log


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--host", "0.0.0.0"], 1, "give --token, or --no-auth"),
        (["--host", "::", "--no-auth=no"], 1, "give --token, or --no-auth"),
        (["--token", "two words"], 2, "one word"),
        (["--token-file", "/dev/null"], 2, "one word"),
        (["--token-file", "/no/such"], 2, "cannot read /no/such"),
        (["--token", "a", "--no-auth"], 2, "not both"),
        (["--allow-origin", "app.example"], 2, "needs its scheme"),
        (["--user", "no-such-user"], 2, "there is no user"),
    ],
)
def test_unsafe_or_invalid_options_prevent_startup(build, arguments, status, cause):
    code, message = run_failing_serve(build, *arguments)
    assert (code, cause in message, "words" in message) == (status, True, False), message


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (FOREIGN_ORIGIN, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:8080"}, 403),
        ({"Host": "rebound.example:49999"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "LocalHost.:1"}, 200),
        ({"Host": "49999-id.localhost"}, 200),
        ({"Host": "[::1]:49999"}, 200),
    ],
)
def test_a_web_page_cannot_run_code(shared_server, headers, status):
    created_file = shared_server.cwd / "made"
    created_file.unlink(missing_ok=True)
    reply = shared_server.call("POST", "/execute", {"code": "open('made', 'w').close()"}, headers)
    assert (reply.status, created_file.exists()) == (status, status == 200)
    assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.parametrize("origin", ["https://app.example", "http://localhost:5173"])
def test_an_allowed_origin_gets_cors_headers(token_server, origin):
    preflight_headers = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    preflight = token_server.call("OPTIONS", "/execute", headers=preflight_headers)
    assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (
        204,
        "authorization",
    )
    for headers, status in [(token_server.headers, 200), ({}, 401)]:
        reply = token_server.call("POST", "/execute", {"code": "1"}, headers | {"Origin": origin})
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, origin)
    assert (
        token_server.call("GET", "/contexts", headers=token_server.headers | FOREIGN_ORIGIN).status
        == 403
    )


def test_no_auth_accepts_any_origin_and_host(build):
    with checked_server(build, "--no-auth") as server:
        assert (
            server.call("GET", "/contexts", headers=FOREIGN_ORIGIN | {"Host": "a.example"}).status
            == 200
        )


def test_running_as_root_without_a_token_logs_a_warning(shared_server):
    assert ("running as root with no token" in shared_server.log) == (os.geteuid() == 0)


@pytest.mark.release_only
def test_kernels_run_as_another_user_who_cannot_signal_the_server(build):
    copy, options = copy_build_for_other_user(build)
    nobody = pwd.getpwnam("nobody")
    with checked_server(copy, "--user=nobody", **options) as server:
        show_identity = "import os; print(os.getresuid(), os.getgroups(), os.environ['HOME'])"
        expected = f"{(nobody.pw_uid,) * 3} {[nobody.pw_gid]} {nobody.pw_dir}\n"
        assert server.new_context().fork().run(show_identity).stdout == expected
        assert server.run("id -un >/dev/stdout", language="bash").stdout == "nobody\n"
        assert (
            server.run(f"import os; os.kill({server.process.pid}, 0)").error["name"]
            == "PermissionError"
        )


@pytest.mark.release_only
def test_a_cell_of_the_servers_own_user_cannot_read_its_memory(build):
    copy, options = copy_build_for_other_user(build)
    with checked_server(copy, "--token=abc", **options, token="abc", user="nobody") as server:
        for name in ("mem", "environ"):
            assert (
                server.run(f"open('/proc/{server.process.pid}/{name}')").error["name"]
                == "PermissionError"
            )
