"""What a column's values look like, whatever its name."""

import time
from typing import Final

import polars as pl

from intently.config.type_names import names_an_event
from intently.domain.events import DAY, SECOND
from intently.ingest.records import as_text
from intently.ingest.times import parse_times

# Round values, chosen by judgement.
_SAMPLED: Final = 2_000
_NEARLY_ALL: Final = 0.9
_MOST_TYPES: Final = 40
_EARLIEST: Final = 25 * 365 * DAY
"""A smaller number is seldom a time: this is late in 1994."""

YES: Final = r"true|t|yes|y|-?[0.,]*[1-9].*"
"""Matches a flag that is set, a number other than zero, or a date."""
_STOCK_WORDS: Final = {
    **dict.fromkeys(("buildtoorder", "madetoorder"), True),
    **dict.fromkeys(("true", "yes", "y", "t", "instock", "available", "active", "enabled"), True),
    **dict.fromkeys(("publish", "published", "visible", "live", "online", "lowstock"), True),
    **dict.fromkeys(("preorder", "backorder", "onbackorder", "limitedavailability"), True),
    **dict.fromkeys(("false", "no", "n", "f", "outofstock", "soldout", "unavailable"), False),
    **dict.fromkeys(
        ("inactive", "disabled", "draft", "pending", "archived", "discontinued"), False
    ),
    **dict.fromkeys(("hidden", "private", "offline", "deleted", "notavailable"), False),
}


def thinned[Rows: (pl.Series, pl.DataFrame)](rows: Rows) -> Rows:
    return rows.gather_every(1 + len(rows) // _SAMPLED)


def sample(column: pl.Series) -> pl.Series:
    """Some values as text, from all parts of a column. None if it is nested."""
    values = thinned(column).drop_nulls()
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Duration):
        return pl.Series(column.name, [], pl.String)
    return values.to_frame("value").select(as_text(pl.col("value"), values.dtype)).to_series()


def times_in(column: pl.Series) -> pl.Series:
    """A sample's times, if nearly all its values are plausible ones; or else nothing."""
    values = sample(column)
    times = parse_times(values, "day-first").fill_null(parse_times(values, "month-first"))
    is_plausible = times.is_between(_EARLIEST, time.time() * SECOND + 366 * DAY)
    are_ids = column.name.lower().endswith("id") and values.str.contains(r"^\d+$").all()
    return times.clear() if are_ids or not _mostly(is_plausible) else times.drop_nulls()


def finest_times(table: pl.DataFrame) -> list[str]:
    """The columns of times, those with times of day and most distinct values first."""
    times = {column.name: found for column in table if len(found := times_in(column))}
    return sorted(times, key=lambda n: (has_only_dates(table[n]), -times[n].n_unique()))


def has_only_dates(column: pl.Series) -> bool:
    return bool(len(times := times_in(column)) and (times % DAY == 0).all())


def has_times_of_day(column: pl.Series) -> bool:
    return _mostly(sample(column).str.contains(r"(?i)^\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?$"))


def has_event_types(column: pl.Series) -> bool:
    names = sample(column).str.to_lowercase().unique()
    if not 0 < len(names) <= _MOST_TYPES:
        return False
    return 2 * sum(len(name) <= 40 and names_an_event(name) for name in names) >= len(names)


def has_flags(column: pl.Series) -> bool:
    """Whether each value is a yes or a no, and there is a yes."""
    values = sample(column)
    is_yes = values.str.contains(f"(?i)^({YES})$")
    return bool(is_yes.any() and (is_yes | values.str.contains("(?i)^(false|f|no?|[0.,]*)$")).all())


def has_ratings(column: pl.Series) -> bool:
    numbers = sample(column).cast(pl.Float64, strict=False)
    return bool(len(numbers) and numbers.is_between(0.5, 10).fill_null(False).all())


def list_separator(column: pl.Series) -> str:
    """The mark between the ids in a cell, if many cells have several and their number varies."""
    values = sample(column)
    for mark in " ,|;":
        entry = rf"[\w-]*\d[\w-]*(?:[{mark}] ?|$)"
        lengths = values.filter(values.str.contains(f"^(?:{entry})+$")).str.count_matches(entry)
        if 5 * (lengths > 1).sum() > len(values) and lengths.n_unique() > 1:
            return mark
    return ""


def availability(text: pl.Expr) -> pl.Expr:
    """Whether a word, or a number in stock, says that an item is on offer. Null if unclear."""
    word = text.str.to_lowercase().str.replace_all(r"^https?://schema.org/|[\s_-]", "")
    by_word = word.replace_strict(_STOCK_WORDS, default=None, return_dtype=pl.Boolean)
    return by_word.fill_null(text.cast(pl.Float64, strict=False) > 0)


def _mostly(truths: pl.Series) -> bool:
    return bool(len(truths)) and truths.sum() >= _NEARLY_ALL * len(truths)
