"""Tidies a cell's text without moving any line, so that errors give the user's line numbers."""

import re

_BLANK_LINES = re.compile(r"(?:[ \t]*\n)*")
_FIRST_INDENT = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)


def normalize(cell: str) -> str:
    """Drop a byte order mark, end every line with LF, and outdent a cell indented as a whole."""
    cell = cell.removeprefix("\ufeff").replace("\r\n", "\n")
    if not cell.endswith("\n"):
        cell += "\n"
    first = _FIRST_INDENT.search(cell)
    if first and first[1]:
        # Lines with less indentation, as inside a string, stay as they are.
        cell = "\n".join(line.removeprefix(first[1]) for line in cell.split("\n"))
    return cell


def split_blank_lines(cell: str) -> tuple[str, str]:
    """Split off the blank lines at the start."""
    blank = _BLANK_LINES.match(cell)
    end = blank.end() if blank else 0
    return cell[:end], cell[end:]
