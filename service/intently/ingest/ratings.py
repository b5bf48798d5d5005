"""Reading a log's values, and telling the user how its ratings are judged."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Final

import polars as pl

from intently.config.type_names import asks_for_item, names_a_rating
from intently.domain.events import event_types, meaning
from intently.errors import counted
from intently.ingest.tables import Table

TYPES_SHOWN: Final = 20
"""Keeps an import's summary short. A round value."""
_LIKE_A_RATING: Final = re.compile(r"rating|stars", re.IGNORECASE)


def read_values(table: Table) -> pl.Series | None:
    if "value" not in table.rows:
        return None
    numbers = table.numbers("value")
    is_unrated = _is_unrated(table, numbers)
    if codes := " or ".join(f"{code:g}" for code in numbers.filter(is_unrated).unique().sort()):
        table.notes.append(
            f"A rating of {codes} is read as no rating, in {counted(int(is_unrated.sum()), 'row')}."
        )
    return numbers.set(is_unrated, None)


def _is_unrated(table: Table, numbers: pl.Series) -> pl.Series:
    """Whether a row's number is a code for "not rated", such as 0 or -1, judged type by type."""
    value, types = pl.col("value"), table.rows["type"]
    names = types.filter(numbers <= 0).unique().to_list()
    names = names if _has_ratings(table) else list(filter(names_a_rating, names))
    if not names:
        return pl.repeat(False, len(numbers), eager=True)
    is_optional = pl.col("type").is_in(list(filter(asks_for_item, names)))
    is_constant = (value.min() == value.max()).over("type")
    is_graded = (value.max() > 1).over("type")  # Else 0 and -1 are thumbs down.
    is_commonest = value == value.drop_nulls().mode().max().over("type")
    is_only_negative = (value.filter(value < 0).n_unique() == 1).over("type")
    is_code = pl.when(value == 0).then(is_commonest | is_optional).otherwise(is_only_negative)
    is_never_rated = is_constant & (is_optional | (value.max() > 1))
    is_unrated = pl.col("type").is_in(names) & (value <= 0) & (is_graded & is_code | is_never_rated)
    rows = pl.DataFrame({"type": types, "value": numbers})
    return rows.select(is_unrated.fill_null(False)).to_series()


def rated_types(table: Table) -> list[str]:
    """The event types that have values, if the file's value column is named like a rating."""
    rated = table.rows.select("type", "value").drop_nulls() if _has_ratings(table) else None
    return [] if rated is None else rated["type"].unique().to_list()


def described_ratings(log: pl.DataFrame) -> Iterator[str]:
    """Summary lines for the user: each type's rating threshold, and how to change it."""
    valued = log.select("type", "value").drop_nulls()
    for name in sorted(filter(event_types().is_rating, valued["type"].unique()))[:TYPES_SHOWN]:
        ratings, threshold = valued.filter(type=name)["value"], meaning(name).min_value
        is_usable = threshold is not None and (ratings >= threshold).any()
        example = threshold if is_usable else ratings.unique().sort().head(2)[-1]
        setting = shlex.quote(json.dumps({name: {"min_value": example}}, ensure_ascii=False))
        if threshold is None:
            found = f"Most ratings of type {name} are low, as counts are, so all show interest"
        else:
            low = f"{(ratings < threshold).sum():,} of {len(ratings):,}"
            found = f"Ratings of type {name} below {threshold:g} show no interest: {low}"
        yield f"{found}. To draw that line yourself, set INTENTLY_EVENT_TYPES={setting}."


def _has_ratings(table: Table) -> bool:
    return any(_LIKE_A_RATING.search(one.path) for one in table.mapping.events.get("value", ()))
