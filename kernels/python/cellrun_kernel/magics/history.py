"""The history of a kernel's cells, which is kept in memory and not in IPython's SQLite database."""

import fnmatch
from typing import Any

from IPython.core import history

# A session number, a cell number, and the cell's source or else its source and its result's text.
Entry = tuple[int, int, Any]


# The class has the name of IPython's, because %config finds it by its name.
class HistoryManager(history.HistoryManager):
    """Answers from memory the queries for which IPython would need its database."""

    # Plain attributes in place of IPython's traits, which are slower to set.
    _i = _ii = _iii = _i00 = ""

    def get_tail(
        self,
        n: int | None = 10,
        raw: bool = True,
        output: bool = False,
        include_latest: bool = False,
    ) -> list[Entry]:
        """Returns the last `n` cells. The latest cell is the one that is running."""
        entries = self.search(raw=raw, output=output)
        return _last(entries if include_latest else entries[:-1], 10 if n is None else n)

    def search(
        self,
        pattern: str = "*",
        raw: bool = True,
        search_raw: bool = True,
        output: bool = False,
        n: int | None = None,
        unique: bool = False,
    ) -> list[Entry]:
        """Returns the last `n` cells that match a glob pattern, or all of them, oldest first."""
        searched = self.input_hist_raw if search_raw else self.input_hist_parsed
        numbers = [
            number
            for number, source in enumerate(searched)
            if source and fnmatch.fnmatchcase(source, pattern)
        ]
        if unique:
            numbers = sorted({searched[number]: number for number in numbers}.values())
        entries = [
            entry
            for number in numbers
            for entry in self.get_range(0, number, number + 1, raw, output)
        ]
        return entries if n is None else _last(entries, n)


def _last(entries: list[Entry], count: int) -> list[Entry]:
    return entries[max(0, len(entries) - count) :]
