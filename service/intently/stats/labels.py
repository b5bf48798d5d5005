"""Numbers for the event types and context values that are counted."""

from collections import Counter
from collections.abc import Iterable
from typing import Final

Label = tuple[str, str]
"""A context's name and value; or TYPE and an event type."""
TYPE: Final = ""
_MOST_TYPES, _MOST_OF_A_NAME, _MOST_VALUES = 64, 1_024, 4_096
"""Bounds on the memory. One name, such as a session id sent by mistake, cannot take it all."""


class Labels:
    def __init__(self) -> None:
        self.rows: dict[Label, int] = {}
        """From 1. Row 0 stands for any label that has none."""
        self._by_name: Counter[str] = Counter()

    def add(self, labels: Iterable[Label]) -> list[Label]:
        """Give a row to each new label for which there is room, and return those."""
        added, by_name = [], self._by_name
        for label in labels:
            if (name := label[0]) == TYPE:
                has_room = by_name[TYPE] < _MOST_TYPES
            else:
                values = len(self.rows) - by_name[TYPE]
                has_room = by_name[name] < _MOST_OF_A_NAME and values < _MOST_VALUES
            if has_room and label not in self.rows:
                self.rows[label] = len(self.rows) + 1
                by_name[name] += 1
                added.append(label)
        return added

    def rows_of(self, labels: Iterable[Label]) -> tuple[int, ...]:
        """The rows of the labels that have one."""
        return tuple(filter(None, map(self.rows.get, labels)))

    @property
    def types(self) -> dict[str, int]:
        return {value: row for (name, value), row in self.rows.items() if name == TYPE}
