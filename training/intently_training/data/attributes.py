"""Items' categorical fields as numbers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Final

import numpy as np

from intently.domain.items import PROSE_FIELDS, Item, content
from intently.search.text import words
from intently.util.arrays import Ints

_MOST_FIELDS: Final = 4
_MOST_VALUES: Final = 2_000
_MOST_PER_ITEM: Final = 8
_MOST_WAYS: Final = 5


def attribute_ids(items: Sequence[Item]) -> list[Ints]:
    """For each field that groups items best, [items, values]: numbers from 1, padded with 0."""
    fields = _values(items)
    tables = [_numbered(own, len(items)) for f, own in fields.items() if f not in PROSE_FIELDS]
    useful = [table for table in tables if table.any() and (table != table[0]).any()]
    return sorted(useful, key=lambda table: -table.any(axis=1).sum())[:_MOST_FIELDS]


def item_groups(items: Sequence[Item]) -> Ints:
    """[items, G] For each of a few ways to group items, the item's group, or 0 if it is alone.

    The ways are a title's first word and first two, which often name the maker and the range,
    each attribute's whole value, and the last entry of a list."""
    names: dict[tuple[str, int], dict[int, tuple[str, ...]]] = defaultdict(dict)
    for field, own in _values(items).items():
        for row, values in own.items():
            if field == "title":
                start = tuple(words(values[0])[:2])
                names[field, 0][row], names[field, 1][row] = start[:1], start
            elif field not in PROSE_FIELDS:
                names[field, 0][row] = tuple(values)
                if len(values) > 1:
                    names[field, 1][row] = (values[-1],)
    columns = []
    for named in names.values():
        shared = (name for name, size in Counter(named.values()).items() if 1 < size < len(items))
        numbers = {name: number for number, name in enumerate(shared, start=1)}
        column = np.zeros(len(items), np.int32)
        column[list(named)] = [numbers.get(name, 0) for name in named.values()]
        columns += [column] if numbers else []
    columns.sort(key=lambda column: -np.count_nonzero(column))
    return np.array(columns[:_MOST_WAYS], np.int32).reshape(-1, len(items)).T.copy()


def _values(items: Sequence[Item]) -> dict[str, dict[int, list[str]]]:
    """By field, then by row."""
    fields: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row, item in enumerate(items):
        for field, value in content(item):
            fields[field][row].append(value)
    return fields


def _numbered(values: dict[int, list[str]], items: int) -> Ints:
    """Only values that several items share get a number."""
    counts = Counter(value for own in values.values() for value in dict.fromkeys(own))
    shared = (value for value, count in counts.most_common(_MOST_VALUES) if count > 1)
    numbers = {value: number for number, value in enumerate(shared, start=1)}
    table = np.zeros((items, min(max(map(len, values.values())), _MOST_PER_ITEM)), np.int64)
    for row, own in values.items():
        known = list(dict.fromkeys(numbers[value] for value in own if value in numbers))
        table[row, : len(known)] = known[:_MOST_PER_ITEM]
    return table
