"""Finds names for series, bars, boxes and wedges, as a person would read them from the legend.

A matplotlib legend keeps no link to the artists that it describes. Each entry has only a text and a
handle, which is the small sample drawn beside the text. So this module matches artists to entries
by their labels and their styles.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from cellrun_kernel.charts.common import strip_math_markup
from cellrun_kernel.charts.style import Style, style_of


class LegendItem(NamedTuple):
    """Something that a legend may name: the label that it was plotted with, and its style."""

    label: str
    style: Style

    @classmethod
    def of(cls, artist: Artist) -> "LegendItem":
        return cls(str(artist.get_label()), style_of(artist))


class _Entry(NamedTuple):
    """One row of a legend."""

    text: str
    # The handle is a copy of an artist, and often keeps that artist's label.
    handle: LegendItem


def visible_label(label: str) -> str | None:
    """Returns the label, or None if it is one that matplotlib keeps out of legends."""
    return label if label and not label.startswith("_") else None


def is_proxy(artist: Artist) -> bool:
    """Returns whether the artist is empty, like those that seaborn adds only as legend handles."""
    if isinstance(artist, Line2D):
        return len(artist.get_xydata()) == 0  # type: ignore[arg-type]
    return isinstance(artist, Rectangle) and artist.get_width() == artist.get_height() == 0


class Legends:
    """The legends that may describe one axes: its own first, then its twins', then the figure's."""

    def __init__(self, axes: Axes, twins: Sequence[Axes]) -> None:
        artists = [artist for each in (axes, *twins) for artist in each.get_children()]
        legends = [artist for artist in artists if isinstance(artist, Legend)]
        legends = [each for each in legends if each.axes is axes or _covers_twins(each)]
        self._legends = [_entries(legend) for legend in (*legends, *axes.figure.legends)]

        # Treat seaborn's proxy artists as one more legend. They still give each hue's name after
        # the real legend has been removed.
        proxies = [LegendItem.of(artist) for artist in axes.get_children() if is_proxy(artist)]
        self._legends.append(
            [_Entry(handle.label, handle) for handle in proxies if visible_label(handle.label)]
        )

        containers = [container for each in (axes, *twins) for container in each.containers]
        drawn = [artist for artist in artists if not is_proxy(artist)]
        labels = [each.get_label() for each in containers] + [each.get_label() for each in drawn]
        self._artist_labels = {label for label in labels if isinstance(label, str)} - {
            "",
            "_nolegend_",
        }

    @property
    def max_named_styles(self) -> int:
        """Returns an upper bound on the number of distinct styles that these legends can name."""
        return sum(len(entries) ** 2 for entries in self._legends)

    def names(self, items: Sequence[LegendItem]) -> list[str | None]:
        """Returns a name for each item: its text in a legend, else its own label, else None."""
        names: list[str | None] = [None] * len(items)
        for entries in filter(None, self._legends):
            found = _name_by_section(items, entries) or self._name_by_handle(items, entries)
            names = [name or other for name, other in zip(names, found, strict=True)]
        return [name or visible_label(item.label) for name, item in zip(names, items, strict=True)]

    def name_of_collection(self, item: LegendItem) -> str | None:
        """Returns the name of a collection of markers that has several colours.

        An entry that merely shares one of the colours does not name the whole collection.
        """
        (name,) = self.names([item])
        return name if self.is_entry_made_from(name, item.label) else visible_label(item.label)

    def is_entry_made_from(self, text: str | None, label: str) -> bool:
        """Returns whether an entry with this text was made from an artist with this label."""
        entries = (entry for entries in self._legends for entry in entries)
        return any(entry.text == text and entry.handle.label == label for entry in entries)

    def in_order(self, names: set[str]) -> list[str]:
        """Returns the names in the order of the legends, followed by any others in sorted order."""
        texts = [entry.text for entries in self._legends for entry in entries]
        listed = [text for text in dict.fromkeys(texts) if text in names]
        return listed + sorted(names.difference(listed))

    def _name_by_handle(
        self, items: Sequence[LegendItem], entries: list[_Entry]
    ) -> list[str | None]:
        """Returns, for each item, the text of the entry whose handle matches it, or None."""
        choices = {item: self._candidate_texts(item, entries) for item in set(items)}
        indices_by_choices = defaultdict(list)
        for index, item in enumerate(items):
            indices_by_choices[choices[item]].append(index)

        names: list[str | None] = [None] * len(items)
        for texts, indices in indices_by_choices.items():
            if len(set(texts)) == 1:
                texts = texts[:1] * len(indices)
            # A legend lists items of the same style in the order in which they were drawn.
            if len(texts) == len(indices):
                for index, text in zip(indices, texts, strict=True):
                    names[index] = text
        return names

    def _candidate_texts(self, item: LegendItem, entries: list[_Entry]) -> tuple[str, ...]:
        """Returns the texts of the entries that match the item best."""
        if visible_label(item.label):
            for entry in entries:
                if entry.text == entry.handle.label == item.label:
                    return (entry.text,)

        alike = [entry for entry in entries if _resembles(entry.handle.style, item.style)]
        own = [entry for entry in alike if item.label in self._source_labels(entry)]
        fitting = own or [entry for entry in alike if not self._source_labels(entry)]
        for attribute, value in enumerate(item.style):
            fitting = [
                entry for entry in fitting if entry.handle.style[attribute] == value
            ] or fitting
        return tuple(entry.text for entry in fitting)

    def _source_labels(self, entry: _Entry) -> set[str]:
        """Returns the labels of the artists that the entry is known to be made from."""
        return self._artist_labels & {entry.handle.label} or self._artist_labels & {entry.text}


def _covers_twins(legend: Legend) -> bool:
    """Returns whether the legend has more entries than its own axes has artists to describe."""
    axes = legend.axes
    drawn = [each for each in (*axes.lines, *axes.collections) if not is_proxy(each)]
    return len(legend.get_texts()) > len(drawn) + len(axes.containers)


def _entries(legend: Legend) -> list[_Entry]:
    pairs = zip(legend.get_texts(), filter(None, legend.legend_handles), strict=False)
    return [
        _Entry(strip_math_markup(text.get_text()), LegendItem.of(handle)) for text, handle in pairs
    ]


def _resembles(handle: Style, style: Style) -> bool:
    """Returns whether a legend handle's style can stand for an artist's style.

    The colours must be equal. A patch handle can stand for markers of its colour, but not for a
    line: beside a line, a patch stands for a band.
    """
    if handle.colour != style.colour:
        return False
    if handle.hatch is not None:
        return style.dashes is None
    return style.hatch is None and handle.dashes in (None, style.dashes)


def _name_by_section(items: Sequence[LegendItem], entries: list[_Entry]) -> list[str | None]:
    """Names the items from a seaborn legend with sections. Returns [] for any other legend.

    seaborn gives hue, size and style a section each, under a heading whose handle is blank. An
    item's name joins its texts from all of the sections.
    """
    if entries[0].handle.style != Style():
        return []
    runs = groupby(entries, lambda entry: entry.handle.style == Style())
    sections = [list(run) for is_heading, run in runs if not is_heading]
    if len(sections) < 2:
        return []
    return [
        None
        if visible_label(item.label)
        else _join(_text_in(each, item.style) for each in sections)
        for item in items
    ]


def _text_in(section: list[_Entry], style: Style) -> str | None:
    """Returns the text of the section's one entry that matches the style, or None.

    Only the attributes that differ between the section's entries are compared.
    """
    attributes = [
        i for i in range(len(style)) if len({entry.handle.style[i] for entry in section}) > 1
    ]
    texts = [
        entry.text
        for entry in section
        if all(entry.handle.style[i] == style[i] for i in attributes)
    ]
    return texts[0] if len(texts) == 1 else None


def _join(texts: Iterable[str | None]) -> str | None:
    return ", ".join(filter(None, texts)) or None
