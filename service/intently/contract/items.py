"""The one definition of an item: `item_id`, `available`, and any other fields."""

from collections.abc import Iterator, Mapping
from typing import Final

PROSE_FIELDS: Final = ("title", "description")
"""Read as running text. Every other field is an attribute, with one value or a list."""
_NOT_CONTENT: Final = ("item_id", "available")


def content(item: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Each (field, value) that describes an item, with lists taken apart."""
    for field, cell in item.items():
        if field in _NOT_CONTENT:
            continue
        if isinstance(cell, str) and field not in PROSE_FIELDS:
            cell = cell.split("|")
        for value in cell if isinstance(cell, list) else [cell]:
            if value is not None and (text := str(value).strip()):
                yield field, text
