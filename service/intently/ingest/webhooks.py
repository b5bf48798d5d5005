"""Turning a webhook's body into events, by the mapping that reads the same sender's files."""

from typing import Any, NamedTuple

import polars as pl
from pydantic import ValidationError

from intently.config.settings import within_limit
from intently.errors import InputError, field_problems
from intently.ingest import documents
from intently.ingest.layout import LINE
from intently.ingest.mapping import known_layout, known_layouts
from intently.ingest.records import Records
from intently.schemas.events import PostedEvent


class Calls(NamedTuple):
    events: list[PostedEvent]
    ignored: int
    """How many of the body's messages gave no event, as a page view or a sign-up does not."""


def read_webhook(body: bytes, layout: str) -> Calls:
    """A message that cannot be an event is counted and not refused, or it would be sent again."""
    if not (mapping := known_layout(layout)) or not mapping.events:
        names = (name for name, known in known_layouts().items() if known.events)
        raise InputError(f"query.layout: must be one of {', '.join(names)}.")
    try:
        lines = documents.as_lines(body)
        within_limit(lines.count(b"\n") + 1, "max_batch")
        messages = documents.by_mapping(lines, mapping).with_row_index(LINE)
        rows = Records(messages, mapping.null).mapped(mapping, mapping.events)
        within_limit(rows.height, "max_batch")
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"body: {str(error).splitlines()[0]}") from error
    events, used = [], set()
    for row in rows.iter_rows(named=True):
        line = row.pop(LINE)
        if event := _event(row):
            events.append(event)
            used.add(line)
    return Calls(events, messages.height - len(used))


def _event(row: dict[str, Any]) -> PostedEvent | None:
    """As in a file, an event is kept without a price or a quantity that is no number."""
    try:
        return PostedEvent.model_validate(row)
    except ValidationError as error:
        faulty = {field for field, _ in field_problems(error.errors())}
        return _event(row | dict.fromkeys(faulty)) if faulty <= {"price", "quantity"} else None
