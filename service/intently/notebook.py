"""Training from a data frame, and lists with no server."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from intently.batch import engine_of, lists_for, table_of
from intently.config.settings import Device
from intently.domain.events import use_event_types
from intently.domain.log import histories
from intently.engine.request import Request, popular_request
from intently.errors import InputError, validated
from intently.home.importing import import_tables
from intently.home.layout import Home
from intently.ingest.events import described, read_events
from intently.ingest.items import read_items
from intently.ingest.layout import Layout
from intently.schemas import lists

Id = str | int


class Recommender:
    """A home's live model, with the histories and items that the home had when this was made."""

    def __init__(self, home: str | Path, device: Device = "auto") -> None:
        place = Home(Path(home))
        with place.archive.reading() as view:
            self._log, items = view.events(), view.items()
        self._event_types = view.contents.event_types
        self._engine = engine_of(place, items, device)

    def recommend(self, user_id: Id | None = None, **options: Any) -> pl.DataFrame:
        """One list. It takes what `POST /v1/recommendations` takes, `history` included."""
        body = self._body(lists.ListRequest, user_id=user_id, **options)
        events = [step.event() for step in body.history or ()]
        return self._list(Request(body, events, user_id=body.user_id))

    def similar(self, item_id: Id, user_id: Id | None = None, **options: Any) -> pl.DataFrame:
        """An item's alternatives."""
        body = self._body(lists.TogetherRequest, items=[item_id], user_id=user_id, **options)
        return self._list(Request(body, kind="similar", item_ids=body.items, user_id=body.user_id))

    def together(
        self, items: Sequence[Id], user_id: Id | None = None, **options: Any
    ) -> pl.DataFrame:
        """What is bought with some items."""
        body = self._body(lists.TogetherRequest, items=items, user_id=user_id, **options)
        return self._list(Request(body, kind="together", item_ids=body.items, user_id=body.user_id))

    def popular(self, user_id: Id | None = None, **options: Any) -> pl.DataFrame:
        """The items that most users had, with the `type` and `days` of `GET /v1/popular`."""
        body = self._body(lists.PopularRequest, user_id=user_id, **options)
        return self._list(popular_request(body))

    def recommend_all(self, users: Sequence[Id] | None = None, **options: Any) -> pl.DataFrame:
        """A list for each of `users`, or else for everyone, as `intently recommend` writes them."""
        if isinstance(users, str) or hasattr(users, "columns"):
            raise InputError(
                "users must be a list or a column of ids. For one user, call recommend."
            )
        use_event_types(self._event_types)
        wanted = None if users is None else list(dict.fromkeys(map(str, users)))
        return lists_for(self._engine, self._log, wanted, validated(lists.BatchOptions, options))

    def _body[Body: BaseModel](self, schema: type[Body], **given: Any) -> Body:
        use_event_types(self._event_types)  # Another home's may be in force by now.
        return validated(schema, given)

    def _list(self, request: Request) -> pl.DataFrame:
        user = request.user_id or ""
        events = [*dict(histories(self._log.filter(user_id=user))).get(user, []), *request.events]
        return table_of(self._engine, request._replace(events=events, wants_reasons=False))


def train(
    events: Any,
    items: Any = None,
    *,
    columns: Mapping[str, str] | None = None,
    context: Sequence[str] = (),
    layout: str | Sequence[str] = (),
    skip_fees: bool = False,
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

    names = context.split(",") if isinstance(context, str) else context
    mappings = [layout] if isinstance(layout, str) else layout
    choices = Choices.of(preset, overrides=settings)
    reading = Layout({**(columns or {})}, context=names, mappings=mappings, skip_fees=skip_fees)
    log = read_events(_source(events), reading)
    feed = None if items is None else read_items(_source(items), reading)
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
