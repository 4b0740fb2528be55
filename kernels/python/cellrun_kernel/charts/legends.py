"""Names for series, bars, boxes and wedges, as a reader would take them from the legend."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from cellrun_kernel.charts.common import plain
from cellrun_kernel.charts.style import Look, look_of


class Mark(NamedTuple):
    """Something to be named: the label it was plotted with, and how it looks."""

    label: str
    look: Look

    @classmethod
    def of(cls, artist: Artist) -> "Mark":
        return cls(str(artist.get_label()), look_of(artist))


class _Entry(NamedTuple):
    text: str
    key: Mark  # the copy in the legend, which often keeps its original's label


def public(label: str) -> str | None:
    """The label, unless matplotlib would keep it out of a legend."""
    return label if label and not label.startswith("_") else None


def is_proxy(artist: Artist) -> bool:
    """Whether it is empty, like the artists that seaborn adds only to have keys for a legend."""
    if isinstance(artist, Line2D):
        return len(artist.get_xydata()) == 0  # type: ignore[arg-type]
    return isinstance(artist, Rectangle) and artist.get_width() == artist.get_height() == 0


class Legends:
    """Those that may speak of one axes: its own first, then its twins', then the figure's."""

    def __init__(self, axes: Axes, twins: Sequence[Axes]) -> None:
        artists = [artist for each in (axes, *twins) for artist in each.get_children()]
        legends = [artist for artist in artists if isinstance(artist, Legend)]
        legends = [each for each in legends if each.axes is axes or _reaches_twins(each)]
        self._legends = [_entries(legend) for legend in (*legends, *axes.figure.legends)]

        # They still tell which hue is which after the legend has been removed.
        proxies = [Mark.of(artist) for artist in axes.get_children() if is_proxy(artist)]
        self._legends.append([_Entry(key.label, key) for key in proxies if public(key.label)])

        containers = [container for each in (axes, *twins) for container in each.containers]
        drawn = [artist for artist in artists if not is_proxy(artist)]
        labels = [each.get_label() for each in containers] + [each.get_label() for each in drawn]
        self._owned = {label for label in labels if isinstance(label, str)} - {"", "_nolegend_"}

    @property
    def capacity(self) -> int:
        """No more looks than this can all have names."""
        return sum(len(entries) ** 2 for entries in self._legends)

    def names(self, marks: Sequence[Mark]) -> list[str | None]:
        """For each mark its text in a legend, else its own label, else None."""
        names: list[str | None] = [None] * len(marks)
        for entries in filter(None, self._legends):
            found = _name_by_section(marks, entries) or self._name_by_key(marks, entries)
            names = [name or other for name, other in zip(names, found, strict=True)]
        return [name or public(mark.label) for name, mark in zip(names, marks, strict=True)]

    def name_of_whole(self, mark: Mark) -> str | None:
        """For a mark of many colours. A key that only shares one of them does not speak for it."""
        (name,) = self.names([mark])
        return name if self.is_copied(name, mark.label) else public(mark.label)

    def is_copied(self, text: str | None, label: str) -> bool:
        """Whether the key beside the text was made from an artist with that label."""
        entries = (entry for entries in self._legends for entry in entries)
        return any(entry.text == text and entry.key.label == label for entry in entries)

    def in_order(self, names: set[str]) -> list[str]:
        """As the legends list them."""
        texts = [entry.text for entries in self._legends for entry in entries]
        listed = [text for text in dict.fromkeys(texts) if text in names]
        return listed + sorted(names.difference(listed))

    def _name_by_key(self, marks: Sequence[Mark], entries: list[_Entry]) -> list[str | None]:
        choices = {mark: self._choices(mark, entries) for mark in set(marks)}
        rivals = defaultdict(list)
        for index, mark in enumerate(marks):
            rivals[choices[mark]].append(index)

        names: list[str | None] = [None] * len(marks)
        for texts, indices in rivals.items():
            if len(set(texts)) == 1:
                texts = texts[:1] * len(indices)
            if len(texts) == len(indices):  # marks that look alike are listed in the order drawn
                for index, text in zip(indices, texts, strict=True):
                    names[index] = text
        return names

    def _choices(self, mark: Mark, entries: list[_Entry]) -> tuple[str, ...]:
        """The texts of the entries that may stand for the mark."""
        if public(mark.label):
            for entry in entries:
                if entry.text == entry.key.label == mark.label:
                    return (entry.text,)

        alike = [entry for entry in entries if _resembles(entry.key.look, mark.look)]
        own = [entry for entry in alike if mark.label in self._owners(entry)]
        fitting = own or [entry for entry in alike if not self._owners(entry)]
        for trait, value in enumerate(mark.look):
            fitting = [entry for entry in fitting if entry.key.look[trait] == value] or fitting
        return tuple(entry.text for entry in fitting)

    def _owners(self, entry: _Entry) -> set[str]:
        """The labels of the artists that the entry is known to be made from."""
        return self._owned & {entry.key.label} or self._owned & {entry.text}


def _reaches_twins(legend: Legend) -> bool:
    """Whether it has more entries than its own axes can account for."""
    axes = legend.axes
    drawn = [each for each in (*axes.lines, *axes.collections) if not is_proxy(each)]
    return len(legend.get_texts()) > len(drawn) + len(axes.containers)


def _entries(legend: Legend) -> list[_Entry]:
    pairs = zip(legend.get_texts(), filter(None, legend.legend_handles), strict=False)
    return [_Entry(plain(text.get_text()), Mark.of(handle)) for text, handle in pairs]


def _resembles(key: Look, look: Look) -> bool:
    """A patch can stand for markers of its colour, but beside a line it stands for a band."""
    if key.colour != look.colour:
        return False
    if key.hatch is not None:
        return look.dashes is None
    return look.hatch is None and key.dashes in (None, look.dashes)


def _name_by_section(marks: Sequence[Mark], entries: list[_Entry]) -> list[str | None]:
    """seaborn gives hue, size and style a section each, under a heading that has a blank key.

    A mark's name joins its text in each section. Empty for any other legend.
    """
    if entries[0].key.look != Look():
        return []
    runs = groupby(entries, lambda entry: entry.key.look == Look())
    sections = [list(run) for is_heading, run in runs if not is_heading]
    if len(sections) < 2:
        return []
    return [
        None if public(mark.label) else _join(_text_in(each, mark.look) for each in sections)
        for mark in marks
    ]


def _text_in(section: list[_Entry], look: Look) -> str | None:
    """Judged only by the traits that differ within the section."""
    traits = [i for i in range(len(look)) if len({entry.key.look[i] for entry in section}) > 1]
    texts = [entry.text for entry in section if all(entry.key.look[i] == look[i] for i in traits)]
    return texts[0] if len(texts) == 1 else None


def _join(texts: Iterable[str | None]) -> str | None:
    return ", ".join(filter(None, texts)) or None
