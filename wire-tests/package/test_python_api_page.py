"""Runs the examples of docs/python-api.md."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/python-api.md"
pytestmark = pytest.mark.release_only


def test_the_examples_print_what_their_comments_say(scripts):
    source = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    source += """
with cellrun.gateway() as gateway:
    test_an_agent(gateway)
    test_a_cell(session)
"""
    assert scripts.run(source).splitlines() == re.findall(r"  # (.*)", source)
    scripts.wait_until_nothing_is_left()
