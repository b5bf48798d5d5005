"""Python values as paths, query strings and bodies. The server alone validates them."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, groupby
from typing import Any, Literal, TypedDict
from urllib.parse import quote

from pydantic import BaseModel
from pydantic_core import to_json

Id = str | int
Row = Mapping[str, Any] | BaseModel
"""An event or an item."""
_MISSING = {"NAType", "NaTType"}
"""pandas has these for a missing value, besides NaN."""
History = Sequence[Id | Row]


class Options(TypedDict, total=False):
    """The list options, which `schemas.lists.ListOptions` describes."""

    k: int
    exclude: Sequence[Id]
    exclude_seen: bool | Sequence[str]
    filter: Mapping[str, Any]
    boost: Sequence[Mapping[str, Any]]
    max_per: Mapping[str, int]
    fields: Sequence[str]
    only_seen: bool | Sequence[str]
    context: Mapping[str, Any]
    diversity: float


class BatchOptions(Options, total=False):
    """The options of batch output, which `schemas.lists.BatchOptions` describes."""

    route: Literal["recommendations", "together", "popular"]
    type: str
    days: float
    reasons: bool
    active_days: float


def segment(name: Id) -> str:
    """Dots are encoded too, or `..` would be resolved before it was sent."""
    if name is None:
        raise TypeError("An id is text or an integer, not None.")
    return quote(str(name), safe="").replace(".", "%2E")


def as_json(value: Any) -> bytes:
    """NaN, which is how pandas spells a missing value, becomes null."""
    return to_json(value, inf_nan_mode="null", fallback=_plain)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def as_rows(rows: Iterable[Row] | Row) -> Iterable[Row]:
    return [rows] if isinstance(rows, Mapping | BaseModel) else rows


def as_query(options: Mapping[str, Any]) -> dict[str, Any]:
    query = given(options)
    for name in query.keys() & {"filter", "boost", "max_per", "context"}:
        query[name] = as_json(query[name]).decode()
    for name, value in query.items():
        if isinstance(value, Iterable) and not isinstance(value, str):  # httpx knows only lists.
            query[name] = list(value)
    if not query.get("exclude_seen", True):  # An empty list would vanish, and so mean true.
        query["exclude_seen"] = False
    return query


def as_fields(row: Row) -> dict[str, Any]:
    if isinstance(row, BaseModel):
        return row.model_dump(exclude_unset=True)
    return {name: None if type(v).__name__ in _MISSING else v for name, v in row.items()}


def identified(event: Row) -> dict[str, Any]:
    """The event, such that sending it twice counts once. One with a time is known by its content,
    and an id would hide that it is the same as its copy in a file."""
    fields = as_fields(event)
    if all(as_json(fields.get(name)) == b"null" for name in ("event_id", "timestamp")):
        fields["event_id"] = uuid.uuid4().hex
    return fields


def batches(rows: Iterable[Any], most_rows: int, most_bytes: int) -> Iterator[list[bytes]]:
    """Rows as JSON, in groups that fit in an array of `most_bytes`. A larger row goes alone. An
    order is split only if it must be, since the server tells its lines apart by their places."""
    batch: list[bytes] = []
    size = 1

    def has_room(more: Sequence[bytes]) -> bool:
        more_bytes = sum(map(len, more)) + len(more)
        return not batch or (
            len(batch) + len(more) <= most_rows and size + more_bytes <= most_bytes
        )

    for _, run in groupby(rows, _order_of):
        for part in batched(map(as_json, run), most_rows):
            for number, row in enumerate(part):
                if not has_room([row] if number else part):
                    yield batch
                    batch, size = [], 1
                batch.append(row)
                size += len(row) + 1
    if batch:
        yield batch


def _order_of(row: Any) -> object:
    """What the lines of one order share. Any other row is unlike all others."""
    order_id = row.get("order_id") if isinstance(row, Mapping) else None
    return object() if order_id is None else as_json([row.get("user_id"), order_id])


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
