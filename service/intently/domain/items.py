"""The one definition of an item, and of the catalogue as a log of changes."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Final, Literal, Self

import msgspec

Item = dict[str, Any]
"""An item's fields as JSON values, without its id. It is available unless `available` is false."""
Scalar = str | float | bool

PROSE_FIELDS: Final = ("title", "description")
"""The free-text fields. Every other field is an attribute, with one value or a list."""
GROUP: Final = "group_id"
"""The field whose value the variants of one product share."""
_DEEPEST: Final = 4
"""The most names in a dotted path."""
_NUMBER: Final = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,20})?")


class Change(msgspec.Struct, array_like=True, frozen=True):
    """One change of one item."""

    item_id: str
    verb: Literal["put", "patch", "delete", "retire"]
    """`retire` means that the item left the item file: it stays in the catalogue, unavailable."""
    fields: Item = {}
    """In a patch, None removes a field."""


class Items:
    """The catalogue that results from a log of changes. A feed is an item file: a full snapshot."""

    def __init__(self, changes: Iterable[Change] = (), *, has_feed: bool = False) -> None:
        self.listed: dict[str, Item] = {}
        self.deleted: dict[str, Item] = {}
        """A deleted item keeps its group, as a view or a dislike still counts for its variants."""
        self.has_feed = has_feed
        """Without an item file, items that only events name are in the catalogue too."""
        self.field_names: Counter[str] = Counter()
        """How many items have each field or dotted path. One that is gone stays, at 0."""
        self.once_ranged: set[str] = set()
        """Fields that have lost a number or a date, so that a range on them is no mistake."""
        for change in changes:
            self.apply(change)

    @classmethod
    def of_feed(cls, feed: Mapping[str, Item]) -> Self:
        return cls(feed_changes(Items(), feed), has_feed=True)

    def apply(self, change: Change) -> None:
        item_id, former = change.item_id, self.listed.get(change.item_id, {})
        if change.verb == "put":
            self.deleted.pop(item_id, None)
            item = change.fields
        elif change.verb == "delete" or item_id in self.deleted:
            self.deleted.setdefault(item_id, {GROUP: former.get(GROUP)})
            self.listed.pop(item_id, None)
            item = {}
        else:
            item = former | (change.fields if change.verb == "patch" else {"available": False})
        item = {field: value for field, value in item.items() if value is not None}
        if item_id not in self.deleted:
            self.listed[item_id] = item
        former, item = flattened(former), flattened(item)
        for field, cell in former.items():
            is_lost = field not in self.once_ranged and cell != item.get(field)
            if is_lost and not all(math.isnan(magnitude(value)) for value in values_of(cell)):
                self.once_ranged.add(field)
        if item.keys() != former.keys():
            self.field_names.subtract(iter(former))
            self.field_names.update(iter(item))

    def get(self, item_id: str) -> Item | None:
        """An item's fields, or None if it is not in the catalogue. Without a feed, any item that
        was not deleted is in it."""
        is_implied = not self.has_feed and item_id not in self.deleted
        return self.listed.get(item_id, {} if is_implied else None)

    def is_available(self, item_id: str) -> bool:
        item = self.get(item_id)
        return item is not None and item.get("available", True)


def last_feed(changes: Iterable[Change]) -> Items:
    """Reconstruct the last item file from the changes that each file made."""
    return Items(Change(c.item_id, "delete") if c.verb == "retire" else c for c in changes)


def feed_changes(former_feed: Items, feed: Mapping[str, Item]) -> Iterator[Change]:
    """Diff an item file against the previous one."""
    last = former_feed.listed
    for item_id, item in feed.items():
        if (former := last.get(item_id)) is None:
            yield Change(item_id, "put", item)
        elif former != item:
            changed = {f: item.get(f) for f in former | item if item.get(f) != former.get(f)}
            yield Change(item_id, "patch", changed)
    yield from (Change(item_id, "retire") for item_id in last if item_id not in feed)


def flattened(item: Item, depth: int = 1) -> Item:
    """An item's fields, and what its nested objects hold under dotted paths, such as `price.de`. A
    path through a list of objects has all their values."""
    nested: Item = {}
    for field, cell in item.items() if depth < _DEEPEST else ():
        if isinstance(cell, list) and cell and isinstance(cell[0], dict):
            cell = _merged(flattened(part, depth + 1) for part in cell if isinstance(part, dict))
        elif isinstance(cell, dict):
            cell = flattened(cell, depth + 1)
        else:
            continue
        nested |= {f"{field}.{path}": value for path, value in cell.items() if value is not None}
    return nested | item if nested else item


def _merged(objects: Iterable[Item]) -> Item:
    merged: dict[str, list[Scalar]] = {}
    for fields in objects:
        for field, cell in fields.items():
            merged.setdefault(field, []).extend(values_of(cell))
    return merged


def values_of(cell: Any) -> list[Scalar]:
    """A field's scalar values as a list. Nested objects are skipped."""
    return [v for v in (cell if isinstance(cell, list) else [cell]) if isinstance(v, _SCALARS)]


_SCALARS: Final = (str, int, float)


def content(item: Item) -> Iterator[tuple[str, str]]:
    """Yield the (field, value) pairs that describe an item, for content features."""
    for field, cell in item.items():
        if field != "available":
            yield from ((field, text) for value in values_of(cell) if (text := as_text(value)))


def as_number(text: str) -> str | float:
    """Parse text that is plainly a number, and return other text as it is: 007 is a code."""
    if match := _NUMBER.fullmatch(text):
        return float(text) if match[2] else int(text)
    return text


def magnitude(value: Scalar) -> float:
    """A value for range filters: a number, an ISO 8601 date as seconds since 1970, or else NaN."""
    with suppress(ValueError, OverflowError):
        return math.nan if isinstance(value, bool) else float(value)
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(value))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return math.nan


def as_text(value: Scalar) -> str:
    """One spelling for values that are equal, such as 5, 5.0 and "5"."""
    if isinstance(value, str):
        return value.strip()
    return str(value).lower().removesuffix(".0")
