"""Items' categorical fields as integer ids, for attribute embeddings and the ranker's features."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Final

import numpy as np

from intently.domain.items import PROSE_FIELDS, Item, content
from intently.search.text import words
from intently.util.arrays import Ints

# Bounds on memory and time: round values chosen by judgement.
_MOST_FIELDS: Final = 4
_MOST_VALUES: Final = 2_000
_MOST_PER_ITEM: Final = 8
_MOST_GROUPINGS: Final = 5


def attribute_ids(items: Sequence[Item]) -> list[Ints]:
    """One table [items, values] of value ids for each of the fields that cover the most items. Ids
    start at 1, and 0 is padding."""
    fields = _field_values(items)
    tables = [
        _value_ids(values_by_row, len(items))
        for f, values_by_row in fields.items()
        if f not in PROSE_FIELDS
    ]
    useful = [table for table in tables if table.any() and (table != table[0]).any()]
    return sorted(useful, key=lambda table: -table.any(axis=1).sum())[:_MOST_FIELDS]


def item_groups(items: Sequence[Item]) -> Ints:
    """[items, G] Each item's group id under a few groupings, or 0 if the item is alone in it.

    Items are grouped by the title's first word and first two, which often name the brand and the
    range, by each attribute's whole value, and by the last entry of a list.
    """
    names: dict[tuple[str, int], dict[int, tuple[str, ...]]] = defaultdict(dict)
    for field, values_by_row in _field_values(items).items():
        for row, values in values_by_row.items():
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
    return np.array(columns[:_MOST_GROUPINGS], np.int32).reshape(-1, len(items)).T.copy()


def _field_values(items: Sequence[Item]) -> dict[str, dict[int, list[str]]]:
    """The items' text values, by field and then by item row."""
    fields: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row, item in enumerate(items):
        for field, value in content(item):
            fields[field][row].append(value)
    return fields


def _value_ids(values: dict[int, list[str]], items: int) -> Ints:
    """[items, values] One field's value ids. Only values that several items share get an id."""
    counts = Counter(
        value for item_values in values.values() for value in dict.fromkeys(item_values)
    )
    shared = (value for value, count in counts.most_common(_MOST_VALUES) if count > 1)
    numbers = {value: number for number, value in enumerate(shared, start=1)}
    table = np.zeros((items, min(max(map(len, values.values())), _MOST_PER_ITEM)), np.int64)
    for row, item_values in values.items():
        known = list(dict.fromkeys(numbers[value] for value in item_values if value in numbers))
        table[row, : len(known)] = known[:_MOST_PER_ITEM]
    return table
