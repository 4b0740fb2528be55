"""Tests an agent's tool in real sandboxes.

The fixtures come from cellrun's pytest plugin. With the package installed, run:

    pytest examples/pytest_fixture
"""

from e2b_code_interpreter import Sandbox


def calculate(expression):
    """The tool under test, which was written for E2B's cloud."""
    with Sandbox.create() as sandbox:
        return sandbox.run_code(expression).text


def test_code_for_e2b_runs_in_a_local_sandbox(cellrun_gateway):
    assert calculate("6 * 7") == "42"


def test_a_session_has_a_sandbox_of_its_own(cellrun_session):
    cellrun_session.files.write("numbers.txt", "6 7")
    assert cellrun_session.run("open('numbers.txt').read().split()").result.json == ["6", "7"]
