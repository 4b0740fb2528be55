"""Tidies a cell's text before `shell.Shell` compiles it.

No line is added or removed, so that errors give the line numbers that the user sees.
"""

import re

_BLANK_LINES = re.compile(r"(?:[ \t]*\n)*")
_FIRST_INDENT = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)


def normalize(cell: str) -> str:
    """Removes a byte order mark, ends every line with LF, and dedents a wholly indented cell."""
    cell = cell.removeprefix("\ufeff").replace("\r\n", "\n")
    if not cell.endswith("\n"):
        cell += "\n"
    first = _FIRST_INDENT.search(cell)
    if first and first[1]:
        # Lines with less indentation, such as those inside a string literal, stay as they are.
        cell = "\n".join(line.removeprefix(first[1]) for line in cell.split("\n"))
    return cell


def split_blank_lines(cell: str) -> tuple[str, str]:
    """Returns the blank lines at the start of the cell, and the rest of the cell."""
    blank = _BLANK_LINES.match(cell)
    end = blank.end() if blank else 0
    return cell[:end], cell[end:]
