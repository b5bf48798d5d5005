"""Training from a data frame, and lists with no server."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from intently.batch import engine_of, lists_for, table_of
from intently.config.settings import Device
from intently.domain.events import use_event_types
from intently.domain.log import histories
from intently.errors import InputError, validated
from intently.home.importing import import_tables
from intently.home.layout import Home
from intently.ingest.events import described, read_events
from intently.ingest.items import read_items
from intently.ingest.layout import Layout
from intently.schemas.lists import ListOptions, ListRequest


class Recommender:
    """A home's live model, with the histories and items that the home had when this was made."""

    def __init__(self, home: str | Path, device: Device = "auto") -> None:
        place = Home(Path(home))
        with place.archive.reading() as view:
            self._log, items = view.events(), view.items()
        self._event_types = view.contents.event_types
        self._engine = engine_of(place, items, device)

    def recommend(self, user_id: str | int | None = None, **options: Any) -> pl.DataFrame:
        """One list. It takes what `POST /v1/recommendations` takes, `history` included."""
        use_event_types(self._event_types)  # Another home's may be in force by now.
        request = validated(ListRequest, {"user_id": user_id, **options})
        user = request.user_id or ""
        stored = dict(histories(self._log.filter(user_id=user))).get(user, [])
        events = [*stored, *(step.event() for step in request.history or ())]
        return table_of(self._engine, request, {user: events}).drop("user_id")

    def recommend_all(
        self, users: Sequence[str | int] | None = None, **options: Any
    ) -> pl.DataFrame:
        """A list for each of `users`, or else for everyone, as `intently recommend` writes them."""
        if isinstance(users, str) or hasattr(users, "columns"):
            raise InputError(
                "users must be a list or a column of ids. For one user, call recommend."
            )
        use_event_types(self._event_types)
        wanted = None if users is None else list(dict.fromkeys(map(str, users)))
        return lists_for(self._engine, self._log, wanted, validated(ListOptions, options))


def train(
    events: Any,
    items: Any = None,
    *,
    columns: Mapping[str, str] | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    home: str | Path | None = None,
    device: Device = "auto",
    fresh: bool = False,
) -> Recommender:
    """As `intently train`, from pandas or polars frames, or paths. Give a `home` to keep the
    result for `intently serve`. `columns` and `settings` are its `--column` and `--set`."""
    from intently_training.publish import train_and_publish
    from intently_training.trainer.choices import Choices

    choices, layout = Choices.of(preset, overrides=settings), Layout(columns or {})
    log = read_events(_source(events), layout)
    feed = None if items is None else read_items(_source(items), layout)
    with tempfile.TemporaryDirectory() as scratch:  # Mapped files outlive their names.
        place = Home(Path(home or scratch))
        import_tables(place.archive, log, feed)
        log.notes += described(log.rows)
        for table in filter(None, (log, feed)):
            print(table.summary())
        train_and_publish(place, choices, device, fresh=fresh)
        return Recommender(place.path, device)


def _source(given: Any) -> Path | pl.DataFrame:
    try:
        return Path(given) if isinstance(given, str | Path) else pl.DataFrame(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"Give a frame whose columns have one type each: {error}") from error
