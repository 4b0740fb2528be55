"""Runs the examples of docs/python-api.md, of docs/tools.md and of the README."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.release_only


def examples_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def test_the_readmes_example_prints_42(scripts):
    assert scripts.run(examples_of("README.md")) == "42\n"


def test_the_examples_print_what_their_comments_say(scripts):
    source = examples_of("docs/python-api.md")
    source += """
with cellrun.gateway() as gateway:
    test_an_agent(gateway)
    test_a_cell(session)
"""
    assert scripts.run(source).splitlines() == re.findall(r"  # (.*)", source)
    scripts.wait_until_nothing_is_left()


def test_the_example_of_tools_prints_what_its_comments_say(scripts):
    source = examples_of("docs/tools.md")
    assert scripts.run(source).splitlines() == re.findall(r"  # (.*)", source)
