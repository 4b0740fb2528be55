"""Tests `with cellrun.gateway()`, with E2B's real SDK."""

import contextlib
import os
import socket
from pathlib import Path

import psutil
import pytest
from e2b_code_interpreter import Sandbox

import cellrun

pytestmark = pytest.mark.release_only


def test_gateways_nest_and_restore_the_environment(monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("E2B_DEBUG", "true")
    monkeypatch.setenv("E2B_API_KEY", "e2b_of_the_cloud")
    monkeypatch.chdir(tmp_path)
    Path("starter").mkdir()
    Path("starter/note").write_text("hello")
    before = dict(os.environ)

    with cellrun.gateway(pool=0, api_key="e2b_0123", preload=["json", "csv"]) as outer:
        outer_variables = dict(os.environ)
        assert outer.variables.items() <= outer_variables.items()
        assert (outer.api_key, os.environ["E2B_VOLUME_API_URL"]) == ("e2b_0123", outer.url)
        assert "E2B_DEBUG" not in os.environ

        templates = {"code-interpreter-v1": {"files": Path("starter")}}
        with cellrun.gateway(templates=templates, pool=0, memory_mb=512) as inner:
            sandbox = Sandbox.create()
            assert sandbox.run_code("open('note').read()").text == "hello"
            assert sandbox.get_info().memory_mb == 512
            assert sandbox.sandbox_id in inner.log
        assert (dict(os.environ), psutil.pid_exists(inner.pid)) == (outer_variables, False)
        assert not Sandbox.create().files.exists("note")
    assert dict(os.environ) == before
    assert capfd.readouterr() == ("", "")


def test_the_sdk_can_connect_to_a_sessions_sandbox(gateway):
    with cellrun.Session(gateway) as session, gateway.environment():
        session.run("x = 6")
        assert Sandbox.connect(session.sandbox_id).run_code("x * 7").text == "42"


def test_blocks_may_end_in_any_order(gateway):
    before = dict(os.environ)
    with contextlib.ExitStack() as first, contextlib.ExitStack() as second:
        first.enter_context(gateway.environment())
        second.enter_context(gateway.environment())
        first.close()
        assert os.environ["E2B_API_URL"] == gateway.url
    assert dict(os.environ) == before


def test_the_sdk_works_if_imported_inside_behind_a_proxy_and_in_a_second_block(scripts):
    source = """
        import cellrun
        for _ in range(2):
            with cellrun.gateway(pool=0):
                from e2b_code_interpreter import Sandbox
                with Sandbox.create() as sandbox:
                    print(sandbox.run_code("6 * 7").text, sandbox.commands.run("echo -n a").stdout)
    """
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert scripts.run(source, HTTP_PROXY=proxy, ALL_PROXY=proxy) == "42 a\n" * 2


@pytest.mark.parametrize(
    "exempt", [{"NO_PROXY": "intranet"}, {"no_proxy": "*"}], ids=["list", "all"]
)
def test_a_wrapped_command_gets_the_same_exemptions_from_a_proxy_as_a_block(scripts, exempt):
    source = """
        import os, subprocess, sys, cellrun
        show = ["sh", "-c", "echo $no_proxy/$NO_PROXY/$E2B_ACCESS_TOKEN"]
        subprocess.run([sys.executable, "-m", "cellrun", "gateway", "--", *show], stderr=subprocess.DEVNULL)
        with cellrun.gateway():
            subprocess.run(show)
    """
    variables = {"HTTPS_PROXY": "http://127.0.0.1:1", "E2B_ACCESS_TOKEN": "secret", **exempt}
    wrapped, in_block = scripts.run(source, **variables).split()
    assert (wrapped, "secret" in wrapped) == (in_block, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory_md": 1}, "--memory-mb"),
        ({"templates": {"mine": {"folders": ["/no/such"]}}}, "cannot use /no/such"),
        ({"templates": Path("/no/such.json")}, "/no/such.json"),
    ],
)
def test_a_failed_start_raises_the_gateways_message(options, message):
    before = dict(os.environ)
    with pytest.raises(cellrun.StartError, match=message), cellrun.gateway(**options):
        pass
    assert dict(os.environ) == before


def test_a_missing_program_is_named(monkeypatch):
    monkeypatch.setenv("CELLRUN_PROGRAM", "/no/such/cellrun")
    with pytest.raises(cellrun.StartError, match="cannot run /no/such/cellrun"):
        cellrun.Session()


def test_importing_is_cheap(scripts):
    scripts.run("""
        import sys, cellrun
        assert not {"httpx", "asyncio", "subprocess"} & set(sys.modules)
        cellrun.gateway
        assert not {"httpx", "asyncio"} & set(sys.modules)
        assert all(getattr(cellrun, name) for name in cellrun.__all__)
    """)
