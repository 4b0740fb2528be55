"""The token, web pages, and the user whom kernels run as."""

import os
import pwd
import subprocess
import sys
from pathlib import Path

import pytest

from harness.server import NEWER_NODE, checked_server, serve_fails
from harness.strangers import open_build

TOKEN = "s3cret/Tok+en="
PAGE = {"Origin": "https://page.example"}


@pytest.fixture(scope="module")
def locked(build):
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
def test_every_route_but_health_needs_the_token(locked, path, headers, status):
    reply = locked.call("GET", path, headers=headers)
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
            NEWER_NODE,
            "--input-type=module",
            "-e",
            "import { Sandbox } from '@e2b/code-interpreter'; const s = await Sandbox.create(); console.log((await s.runCode('6 * 7', { context: await s.createCodeContext() })).text)",
        ],
    ],
    ids=["python", "javascript"],
)
def test_the_sdks_give_it_in_their_address(locked, command):
    def run(url):
        env = locked.sandbox.env | {"E2B_DEBUG": "true", "E2B_SANDBOX_URL": url}
        cwd = Path(__file__).parent / "js"
        return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)

    assert run(f"{locked.url}/t/{TOKEN}").stdout == "42\n"
    assert "401" in run(locked.url).stderr


def test_the_token_is_nowhere_that_a_cell_or_a_reader_of_logs_could_find_it(locked):
    locked.call("POST", f"/t/{TOKEN}/execute", {"code": "1"})
    assert "/t/TOKEN" in locked.banner
    seen = [
        locked.banner,
        locked.log,
        locked.run("!env").stdout,
        locked.run("env", language="bash").stdout,
    ]
    for process in [locked.stats, *locked.stats.children()]:
        seen += process.cmdline()
    if os.geteuid() == 0:
        seen.append(Path(f"/proc/{locked.process.pid}/environ").read_text())
    assert [text for text in seen if TOKEN in text] == []


def test_a_token_file_may_be_saved_on_windows(build, tmp_path):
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
def test_an_unsafe_or_mistaken_start_is_refused(build, arguments, status, cause):
    code, complaint = serve_fails(build, *arguments)
    assert (code, cause in complaint, "words" in complaint) == (status, True, False), complaint


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (PAGE, 403),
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
    made = shared_server.cwd / "made"
    made.unlink(missing_ok=True)
    reply = shared_server.call("POST", "/execute", {"code": "open('made', 'w').close()"}, headers)
    assert (reply.status, made.exists()) == (status, status == 200)
    assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.parametrize("origin", ["https://app.example", "http://localhost:5173"])
def test_an_allowed_page_gets_cors(locked, origin):
    asked = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    preflight = locked.call("OPTIONS", "/execute", headers=asked)
    assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (
        204,
        "authorization",
    )
    for headers, status in [(locked.headers, 200), ({}, 401)]:
        reply = locked.call("POST", "/execute", {"code": "1"}, headers | {"Origin": origin})
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, origin)
    assert locked.call("GET", "/contexts", headers=locked.headers | PAGE).status == 403


def test_behind_a_proxy_nothing_is_refused(build):
    with checked_server(build, "--no-auth") as server:
        assert server.call("GET", "/contexts", headers=PAGE | {"Host": "a.example"}).status == 200


def test_root_without_a_token_is_warned(shared_server):
    assert ("running as root with no token" in shared_server.log) == (os.geteuid() == 0)


@pytest.mark.release_only
def test_kernels_run_as_another_user_who_cannot_read_the_server(build):
    copy, options = open_build(build)
    nobody = pwd.getpwnam("nobody")
    with checked_server(copy, "--user=nobody", **options) as server:
        who = "import os; print(os.getresuid(), os.getgroups(), os.environ['HOME'])"
        expected = f"{(nobody.pw_uid,) * 3} {[nobody.pw_gid]} {nobody.pw_dir}\n"
        assert server.new_context().fork().run(who).stdout == expected
        assert server.run("id -un >/dev/stdout", language="bash").stdout == "nobody\n"
        assert (
            server.run(f"import os; os.kill({server.process.pid}, 0)").error["name"]
            == "PermissionError"
        )


@pytest.mark.release_only
def test_a_cell_of_the_servers_own_user_cannot_read_its_memory(build):
    copy, options = open_build(build)
    with checked_server(copy, "--token=abc", **options, token="abc", user="nobody") as server:
        for name in ("mem", "environ"):
            assert (
                server.run(f"open('/proc/{server.process.pid}/{name}')").error["name"]
                == "PermissionError"
            )
