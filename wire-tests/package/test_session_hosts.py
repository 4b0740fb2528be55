"""Tests where a session's code runs: a private gateway or server, or one at a URL."""

import os
import signal
import socket

import httpx
import psutil
import pytest

import cellrun
from harness.waiting import wait_until
from harness.workspace import checked_workspace

READ_VARIABLES = "import os; os.environ['A'] + os.environ.get('B', '')"


def sandboxes(gateway):
    reply = httpx.get(f"{gateway.url}/sandboxes", headers={"X-API-Key": gateway.api_key})
    return {sandbox["sandboxID"]: sandbox for sandbox in reply.json()}


def check_variables(session):
    """Checks a session that has the variable A=a."""
    assert session.run(READ_VARIABLES, envs={"B": "b"}).text == "ab"
    assert session.fork().run(READ_VARIABLES).text == "a"
    session.restart()
    assert session.run(READ_VARIABLES).text == "a"
    assert session.run("echo $A", language="bash").stdout == "a\n"


@pytest.mark.release_only
def test_sessions_are_isolated_and_share_one_gateway(scripts):
    (scripts.environment.cwd / "secret").touch()
    scripts.run("""
        import os, psutil, cellrun
        variables = dict(os.environ)
        with cellrun.Session() as first, cellrun.Session() as second:
            first.files.write("note", "")
            assert not second.files.exists("note")
            assert first.sandbox_id in second.log
            assert not first.files.exists(os.path.abspath("secret"))
            [gateway] = psutil.Process().children()
        with cellrun.Session():
            assert psutil.Process().children() == [gateway]
        assert dict(os.environ) == variables

        # Other flags take another gateway, and an idle one does not stay beside it.
        session = cellrun.Session(templates={"mine": {"envs": {"A": "a"}}}, template="mine")
        assert session.run("import os; os.environ['A']").text == "a"
        [other] = psutil.Process().children()

        # A gateway that has died is reported, and replaced for the next session.
        other.kill()
        os.waitid(os.P_PID, other.pid, os.WEXITED | os.WNOWAIT)
        try:
            session.run("1")
        except cellrun.UnreachableError as error:
            assert "killed by signal 9" in str(error)
        else:
            raise AssertionError
        assert cellrun.Session(templates={"mine": {"envs": {"A": "a"}}}).run("1").text == "1"
    """)
    scripts.wait_until_nothing_is_left()


def test_a_session_fails_if_it_cannot_be_isolated():
    with pytest.raises(cellrun.StartError, match="--user"):
        cellrun.Session(user="root")


def test_a_session_without_internet_has_only_loopback(gateway):
    with cellrun.Session(gateway, internet=False, envs={"A": "a"}) as session:
        assert session.run("import socket; socket.if_nameindex()").result.json == [[1, "lo"]]
        check_variables(session)


def test_sandbox_false_starts_a_server_with_a_token(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CELLRUN_NO_AUTH", "true")
    before = set(psutil.Process().children())
    with cellrun.Session(sandbox=False, envs={"A": "a"}, preload=[]) as session:
        [server] = set(psutil.Process().children()) - before
        session.files.write("note", "hello")
        assert (tmp_path / "note").read_text() == "hello"
        url = repr(session).rpartition(" ")[2].rstrip(">")
        assert httpx.post(f"{url}/execute", json={"code": "1"}).status_code == 401
        check_variables(session)
    assert not server.is_running()


def test_sessions_on_a_shared_server_have_contexts_of_their_own(build):
    with checked_workspace(build, "--token=secret", token="secret") as server:
        before = server.contexts()
        first = cellrun.Session(server.url, token="secret", envs={"A": "a"})
        with first, cellrun.Session(f"{server.url}/t/secret/", language="bash") as second:
            check_variables(first)
            assert second.run("echo -n x$A >note").error is None
            assert (first.files.read("note"), "secret" in repr(second)) == (b"x", False)
            assert second.run("os", language="python").error.name == "NameError"
        assert server.contexts() == before
        with pytest.raises(cellrun.RequestError, match="token"):
            cellrun.Session(server.url)


def test_a_server_without_a_workspace_does_not_report_files_as_missing(shared_server):
    with cellrun.Session(shared_server.url) as session:
        for call in (session.files.exists, session.files.read):
            with pytest.raises(cellrun.RequestError, match="--workspace"):
                call("/etc/passwd")


def test_a_gateway_at_a_url_needs_its_key(gateway):
    with pytest.raises(cellrun.RequestError, match="is a gateway; give its api_key"):
        cellrun.Session(gateway.url)
    with pytest.raises(cellrun.RequestError, match="no template nope"):
        cellrun.Session(gateway.url, api_key=gateway.api_key, template="nope")
    with gateway.environment(), cellrun.Session(os.environ["E2B_API_URL"]) as session:
        assert list(sandboxes(gateway)) == [session.sandbox_id]
    assert sandboxes(gateway) == {}


def test_a_sandbox_that_was_killed_is_reported(gateway):
    with cellrun.Session(gateway) as session:
        headers = {"X-API-Key": gateway.api_key}
        httpx.delete(f"{gateway.url}/sandboxes/{session.sandbox_id}", headers=headers)
        with pytest.raises(cellrun.ClosedError, match="sandbox has ended"):
            session.run("1")


def test_a_sandbox_lasts_while_its_client_lives_and_no_longer(gateway, scripts):
    source = """
        import sys, cellrun
        session = cellrun.Session(sys.argv[1], api_key=sys.argv[2], lease=2)
        print(session.sandbox_id)
        input()
    """
    client = scripts.start(source, gateway.url, gateway.api_key)
    sandbox_id = client.stdout.readline().strip()
    expiries = set()
    # Six renewals take as long as the lease.
    wait_until(
        lambda: expiries.add(sandboxes(gateway)[sandbox_id]["endAt"]) or len(expiries) > 8,
        "the first lease is over",
    )
    client.send_signal(signal.SIGKILL)
    wait_until(lambda: sandbox_id not in sandboxes(gateway), "the sandbox has expired")


def test_a_session_that_is_left_open_ends_when_collected_and_at_exit(gateway, scripts):
    cellrun.Session(gateway)
    assert sandboxes(gateway) == {}
    source = "import sys, cellrun; kept = cellrun.Session(sys.argv[1], api_key=sys.argv[2])"
    scripts.run(source, gateway.url, gateway.api_key)
    assert sandboxes(gateway) == {}


def test_proxies_are_ignored_for_loopback_and_a_closed_port_is_unreachable(gateway, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed_url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(cellrun.UnreachableError, match=closed_url):
            cellrun.Session(closed_url)
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, closed_url)
        with cellrun.Session(gateway.url, api_key=gateway.api_key) as session:
            assert session.run("6 * 7").text == "42"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"url": ""}, "http://"),
        ({"url": "localhost:1"}, "http://"),
        ({"url": "http://localhost:1", "sandbox": True}, "need a gateway"),
        ({"url": "http://localhost:1", "memory_mb": 1}, "memory_mb"),
        ({"url": "http://localhost:1", "api_key": "key", "sandbox": False}, "only sandboxes"),
        ({"sandbox": False, "internet": False}, "need a gateway"),
        ({"sandbox": 0}, "True or False"),
        ({"api_key": "key"}, "need a URL"),
        ({"lease": 0}, "lease"),
    ],
)
def test_arguments_that_cannot_be_honoured_are_refused(arguments, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        cellrun.AsyncSession(**arguments)
