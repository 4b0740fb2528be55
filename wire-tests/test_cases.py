"""Runs the test cases that are written as data in cases/*.json.

A case's steps run in order, in one new context of the case's language. Each step has `code`,
optional `env_vars`, and `expect`, whose keys are the keys of CHECKS. A step must not end with an
error unless its `expect` has the key `error`. A case's optional `needs` lists the Python packages
that it imports, beyond those of requirements/run.in.
"""

import importlib.util
import json
from pathlib import Path

import pytest

from harness.prerequisites import require
from harness.server import RECENT_NODE, checked_server

FILES = sorted((Path(__file__).parent / "cases").glob("*.json"))
CASES = [case for file in FILES for case in json.loads(file.read_text())]
assert CASES


def includes(actual, expected):
    """Returns whether the values are equal, ignoring extra keys in the objects of `actual`."""
    if isinstance(expected, dict):
        return all(key in actual and includes(actual[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(includes, actual, expected))
    return actual == expected


# Maps each key of a step's `expect` to a test of the cell's Outcome against the expected value.
CHECKS = {
    "stdout": lambda got, want: got.stdout == want,
    "stdout_has": lambda got, want: want in got.stdout,
    "stderr": lambda got, want: got.stderr == want,
    "value": lambda got, want: got.error["value"] == want,
    "traceback": lambda got, want: got.error["traceback"] == want,
    "text_has": lambda got, want: any(want in result.get("text", "") for result in got.results),
    "stderr_has": lambda got, want: want in got.stderr,
    "value_has": lambda got, want: want in got.error["value"],
    "traceback_has": lambda got, want: want in got.error["traceback"],
    "text": lambda got, want: got.main.get("text") == want,
    "json": lambda got, want: json.dumps(got.main.get("json")) == json.dumps(want),
    "data": lambda got, want: got.main.get("data") == want,
    "chart": lambda got, want: any(includes(r.get("chart", {}), want) for r in got.results),
    "formats": lambda got, want: any(result.keys() >= set(want) for result in got.results),
    "results": lambda got, want: len(got.results) == want,
    "error": lambda got, want: got.error is not None and want in ("*", got.error["name"]),
}


def parametrize_cases(cases):
    def marks(case):
        # Third-party kernels are slow to start, and none of their code is built with the sanitizers.
        return [pytest.mark.release_only] if case["language"] in ("r", "java") else []

    params = [pytest.param(case, id=case["name"], marks=marks(case)) for case in cases]
    return pytest.mark.parametrize("case", params)


@pytest.fixture(scope="module")
def newer_node_server(build):
    with checked_server(build, "--node", RECENT_NODE) as server:
        yield server


@parametrize_cases(CASES)
def test_case(shared_server, case):
    run_case(shared_server, case)


@pytest.mark.release_only
@parametrize_cases(case for case in CASES if case["language"].endswith("script"))
def test_case_on_the_newer_node(newer_node_server, case):
    run_case(newer_node_server, case)


def run_case(server, case):
    # The server's kernels run on the same Python as the tests.
    for package in case.get("needs", ()):
        require(importlib.util.find_spec(package) is not None, f"the Python package {package}")

    context = server.new_context(language=case["language"])
    for step in case["steps"]:
        outcome = context.run(step["code"], env_vars=step.get("env_vars"))
        assert outcome.error is None or "error" in step["expect"], outcome.error
        for key, expected in step["expect"].items():
            assert CHECKS[key](outcome, expected), (key, expected, outcome)
    context.delete()
