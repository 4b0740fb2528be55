"""Runs pytest with the package's plugin, which an installed package loads by its entry point."""

import textwrap
from pathlib import Path

import pytest

from harness.waiting import wait_until

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.release_only


def run_pytest(scripts, *arguments, tests="", ini=""):
    """Returns pytest's exit status and output."""
    (scripts.environment.cwd / "test_it.py").write_text(textwrap.dedent(tests))
    (scripts.environment.cwd / "pytest.ini").write_text("[pytest]\n" + textwrap.dedent(ini))
    process = scripts.start(
        "import sys, pytest; sys.exit(pytest.main())",
        *("-c", "pytest.ini", "-p", "no:cacheprovider", "-p", "cellrun.pytest_plugin", *arguments),
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    output = "".join(process.communicate())
    wait_until(lambda: not scripts.environment.processes(), scripts.environment.processes)
    return process.returncode, output


def test_the_plugin_does_nothing_for_tests_that_do_not_ask(scripts):
    tests = """
        import os, sys, psutil
        def test_before():
            assert [name for name in sys.modules if name.startswith(("cellrun._", "httpx"))] == []
            assert psutil.Process().children() == []
        def test_that_asks(cellrun_gateway):
            assert os.environ["E2B_API_URL"] == cellrun_gateway.url
        def test_after():
            assert "E2B_API_URL" not in os.environ
    """
    status, output = run_pytest(scripts, tests=tests)
    assert (status, "3 passed" in output) == (0, True), output


def test_each_xdist_worker_has_a_gateway_with_the_inis_options(scripts):
    (scripts.environment.cwd / "templates.json").write_text('{"base": {"envs": {"A": "a"}}}')
    ini = """
        cellrun_templates = templates.json
        cellrun_options =
            api_key = e2b_0123
            --pool=0
    """
    tests = """
        def test_it(cellrun_session, cellrun_gateway):
            assert cellrun_session.run("import os; os.environ['A']").text == "a"
            assert cellrun_gateway.api_key == "e2b_0123"
    """
    status, output = run_pytest(scripts, "-pxdist", "-n2", "--dist=each", tests=tests, ini=ini)
    assert (status, "2 passed" in output) == (0, True), output


def test_a_failed_start_is_an_error_with_the_gateways_message(scripts):
    tests = "def test_it(cellrun_session): pass"
    status, output = run_pytest(scripts, tests=tests, ini="cellrun_options = pool=many")
    assert (status, "--pool" in output, "_process.py" in output) == (1, True, False), output


def test_the_example(scripts):
    status, output = run_pytest(scripts, str(ROOT / "examples/pytest_fixture"))
    assert (status, "2 passed" in output) == (0, True), output
