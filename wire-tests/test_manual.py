"""Checks that the manual's links lead somewhere, and that it has every flag."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

pytestmark = pytest.mark.release_only


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors_of(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links_of(page):
    text = re.sub(r"`[^`\n]*`", "code", prose_of(page))
    for path, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_has_its_target():
    broken = [
        f"{page.name}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links_of(PAGES[0])} == set()


@pytest.mark.parametrize(
    ("command", "page"),
    [
        ("serve", "reference/configuration.md"),
        ("gateway", "reference/gateway.md"),
        ("mcp", "mcp.md"),
    ],
)
def test_every_flag_is_on_its_commands_page(build, command, page):
    usage = subprocess.check_output([build / "cellrun", command, "--help"], text=True)
    flags = set(re.findall(r"(?m)^  (--[\w-]+)", usage))
    assert len(flags) > 5
    assert flags - set(re.findall(r"--[\w-]+", (ROOT / "docs" / page).read_text())) == set()
