"""The methods of both clients, each a route of the API."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final, Literal, Unpack

import httpx

from intently.client.base import Base
from intently.client.encoding import (
    BatchOptions,
    History,
    Id,
    Options,
    Row,
    as_fields,
    as_query,
    as_rows,
    given,
    identified,
    segment,
)
from intently.client.errors import ApiError, JobError, UnreachableError
from intently.client.operation import Operation
from intently.client.steps import Steps, exchange, parsed
from intently.schemas.events import Receipt, UserEvents
from intently.schemas.items import Accepted, PostedItem
from intently.schemas.jobs import Job, Jobs, Models
from intently.schemas.lists import ItemList, Shelves
from intently.schemas.overview import Catalogue, Users
from intently.schemas.status import Health

_POLL_SECONDS: Final = 0.5
"""How often `wait` asks for a job's status. A round value."""


class Routes[Http: (httpx.Client, httpx.AsyncClient)](Base[Http]):
    @Operation
    def recommend(
        self,
        user_id: Id | None = None,
        *,
        history: History | None = None,
        **options: Unpack[Options],
    ) -> Steps[ItemList]:
        """Recommend a user's next items. `history` extends the stored one, and is not stored."""
        body = {"user_id": user_id, "history": history, **given(options)}
        return parsed(ItemList, self._send("POST", "/v1/recommendations", body))

    @Operation
    def intents(
        self,
        user_id: Id | None = None,
        *,
        history: History | None = None,
        **options: Unpack[Options],
    ) -> Steps[Shelves]:
        """A labelled shelf for each of a user's interests."""
        body = {"user_id": user_id, "history": history, **given(options)}
        return parsed(Shelves, self._send("POST", "/v1/intents", body))

    @Operation
    def similar(
        self, item_id: Id, user_id: Id | None = None, **options: Unpack[Options]
    ) -> Steps[ItemList]:
        """Items like this one, without those that the user has seen."""
        path, query = f"/v1/items/{segment(item_id)}/similar", {"user_id": user_id, **options}
        return parsed(ItemList, self._send("GET", path, query=as_query(query)))

    @Operation
    def together(
        self, items: Sequence[Id], user_id: Id | None = None, **options: Unpack[Options]
    ) -> Steps[ItemList]:
        """What is bought with these items, without those that the user has seen."""
        body = {"items": items, "user_id": user_id, **given(options)}
        return parsed(ItemList, self._send("POST", "/v1/together", body))

    @Operation
    def popular(
        self,
        *,
        type: str | None = None,
        days: float | None = None,
        user_id: Id | None = None,
        **options: Unpack[Options],
    ) -> Steps[ItemList]:
        """The items that most users had events of a `type` on, in so many `days` or else lately."""
        query = as_query({"type": type, "days": days, "user_id": user_id, **options})
        return parsed(ItemList, self._send("GET", "/v1/popular", query=query))

    @Operation
    def search(
        self,
        query: str,
        user_id: Id | None = None,
        *,
        history: History | None = None,
        **options: Unpack[Options],
    ) -> Steps[ItemList]:
        """Search the items, ranked for the user. The search is not stored."""
        body = {"query": query, "user_id": user_id, "history": history, **given(options)}
        return parsed(ItemList, self._send("POST", "/v1/search", body))

    @Operation
    def rerank(
        self,
        items: Sequence[Id],
        user_id: Id | None = None,
        *,
        history: History | None = None,
        query: str | None = None,
        **options: Unpack[Options],
    ) -> Steps[ItemList]:
        """Rank your own candidates for the user."""
        body = {
            "items": items,
            "user_id": user_id,
            "history": history,
            "query": query,
            **given(options),
        }
        return parsed(ItemList, self._send("POST", "/v1/rerank", body))

    @Operation
    def send_event(
        self, /, user_id: Id | None = None, item_id: Id | None = None, **fields: Any
    ) -> Steps[Receipt]:
        """Store one event. `fields` are its other fields, such as `type` or `query`."""
        event = identified({"user_id": user_id, "item_id": item_id, **fields})
        return parsed(Receipt, self._send("POST", "/v1/events", event))

    @Operation
    def send_events(self, events: Iterable[Row] | Row) -> Steps[Receipt]:
        """Store any number of events, in batches."""
        rows = map(identified, as_rows(events))
        receipts = yield from self._upload("POST", "/v1/events", rows, Receipt)
        return Receipt(
            accepted=sum(receipt.accepted for receipt in receipts),
            duplicates=sum(receipt.duplicates for receipt in receipts),
        )

    @Operation
    def events(self, user_id: Id) -> Steps[UserEvents]:
        """The user's recent history, oldest first."""
        return parsed(UserEvents, self._send("GET", f"/v1/users/{segment(user_id)}/events"))

    @Operation
    def users(self) -> Steps[Users]:
        """A few users to try, from the newest events of the archive."""
        return parsed(Users, self._send("GET", "/v1/users"))

    @Operation
    def erase_user(self, user_id: Id) -> Steps[None]:
        """Erase the user from Redis, the archive and every later model."""
        yield from self._send("DELETE", f"/v1/users/{segment(user_id)}")

    @Operation
    def put_items(self, items: Iterable[Row] | Row) -> Steps[Accepted]:
        """Add or replace any number of items, in batches."""
        return self._change_items("PUT", items)

    @Operation
    def patch_items(self, items: Iterable[Row] | Row) -> Steps[Accepted]:
        """Change some fields of any number of items, in batches. Each row has its `item_id`."""
        return self._change_items("PATCH", items)

    def _change_items(self, method: str, items: Iterable[Row] | Row) -> Steps[Accepted]:
        rows = map(as_fields, as_rows(items))
        receipts = yield from self._upload(method, "/v1/items", rows, Accepted)
        return Accepted(accepted=sum(receipt.accepted for receipt in receipts))

    @Operation
    def item(self, item_id: Id) -> Steps[PostedItem]:
        """The item as it is now."""
        return _item(self._send("GET", f"/v1/items/{segment(item_id)}"))

    @Operation
    def patch_item(self, item_id: Id, fields: Row) -> Steps[PostedItem]:
        """Change some fields, and give the whole item. None removes a field."""
        return _item(self._send("PATCH", f"/v1/items/{segment(item_id)}", as_fields(fields)))

    @Operation
    def delete_item(self, item_id: Id) -> Steps[PostedItem]:
        """Remove the item, and give it as it was."""
        return _item(self._send("DELETE", f"/v1/items/{segment(item_id)}", repeatable=False))

    @Operation
    def catalogue(self) -> Steps[Catalogue]:
        """How many items can be recommended, and which fields items have."""
        return parsed(Catalogue, self._send("GET", "/v1/catalogue"))

    @Operation
    def start_training(
        self,
        preset: str | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        seed: int | None = None,
        fresh: bool = False,
    ) -> Steps[Job]:
        """Queue a training. Without a preset, `settings` change those of the live model. With
        `fresh`, it does not go on from that model."""
        choices = {"preset": preset, "settings": settings or {}, "seed": seed}
        body = {"kind": "train", "fresh": fresh, **choices}
        return parsed(Job, self._send("POST", "/v1/jobs", body, repeatable=False))

    @Operation
    def start_lists(
        self, users: Sequence[Id] | None = None, **options: Unpack[BatchOptions]
    ) -> Steps[Job]:
        """Queue lists for these users, or for all. `job_result` gives the file."""
        body = {"kind": "recommend", "users": users, **given(options)}
        return parsed(Job, self._send("POST", "/v1/jobs", body, repeatable=False))

    @Operation
    def jobs(self) -> Steps[Jobs]:
        """The newest hundred jobs, without their logs."""
        return parsed(Jobs, self._send("GET", "/v1/jobs"))

    @Operation
    def job(self, job_id: str) -> Steps[Job]:
        """A job's status, progress, log and result."""
        return parsed(Job, self._send("GET", f"/v1/jobs/{segment(job_id)}"))

    @Operation
    def wait(self, job_id: str, timeout_seconds: float = math.inf) -> Steps[Job]:
        """Wait for a job to succeed. Raises JobError if it ends otherwise, or TimeoutError."""
        path, deadline = f"/v1/jobs/{segment(job_id)}", time.monotonic() + timeout_seconds
        while (job := (yield from parsed(Job, self._send("GET", path)))).is_active:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"Job {job_id} is still {job.status}. Wait again, or cancel it.")
            yield min(left, _POLL_SECONDS)
        if job.status != "succeeded":
            raise JobError(job)
        return job

    @Operation
    def cancel_job(self, job_id: str) -> Steps[Job]:
        """Cancel a job. One that has ended stays as it is."""
        return parsed(Job, self._send("DELETE", f"/v1/jobs/{segment(job_id)}"))

    @Operation
    def job_result(self, job_id: str, format: Literal["csv", "parquet"] = "csv") -> Steps[bytes]:
        """The lists as a file, or a training's outcome as JSON."""
        path = f"/v1/jobs/{segment(job_id)}/result"
        return (yield from self._send("GET", path, query={"format": format})).content

    @Operation
    def models(self) -> Steps[Models]:
        """The models that are kept, with their scores and what the gate said of each."""
        return parsed(Models, self._send("GET", "/v1/models"))

    @Operation
    def promote(self, version: str) -> Steps[Models]:
        """Make a model live, whatever the gate said of it."""
        return parsed(Models, self._send("POST", f"/v1/models/{segment(version)}/promote"))

    @Operation
    def roll_back(self) -> Steps[Models]:
        """Go back to the model before the live one, and promote none until someone does."""
        return parsed(Models, self._send("POST", "/v1/models/rollback", repeatable=False))

    @Operation
    def health(self) -> Steps[Health]:
        """The live model, and the state of Redis and the worker."""
        return parsed(Health, self._send("GET", "/healthz"))

    @Operation
    def is_ready(self) -> Steps[bool]:
        """Whether the server is ready to serve lists. There is no retry, and no response is
        False."""
        try:
            yield from exchange(self._http.build_request("GET", "/readyz"), 0, repeatable=True)
        except ApiError, UnreachableError:
            return False
        return True

    @Operation
    def metrics(self) -> Steps[str]:
        """The server's metrics, in Prometheus's text format."""
        return (yield from self._send("GET", "/metrics")).text


def _item(steps: Steps[httpx.Response]) -> Steps[PostedItem]:
    """Parse an item without validation, which would apply this process's limits, not the
    server's."""
    return PostedItem.model_construct(**(yield from steps).json())
