"""Test cases: a history, and the item or the order that came next."""

from collections.abc import Sequence
from typing import NamedTuple

from intently.domain.context import decode_context
from intently.domain.events import Event
from intently.engine.request import Request
from intently.schemas.lists import ListOptions


class Case(NamedTuple):
    """A test case: a user's history up to `position`, and the target event at it."""

    user_id: str
    history: Sequence[Event]
    """All of the user's events, shared among their cases."""
    position: int
    order: tuple[str, ...] = ()
    """If the target is the first line of an order, all its items. They are predicted together."""

    @property
    def events(self) -> Sequence[Event]:
        return self.history[: self.position]

    @property
    def target(self) -> Event:
        return self.history[self.position]

    @property
    def item_ids(self) -> Sequence[str]:
        """The items to predict."""
        return self.order or (self.target.item_id,)

    @property
    def new_item_ids(self) -> list[str]:
        """Those in which the user had not shown interest before."""
        wanted = set(self.item_ids)
        had = {e.item_id for e in self.events if e.item_id in wanted and e.is_interest}
        return [item_id for item_id in self.item_ids if item_id not in had]

    @property
    def is_repeat(self) -> bool:
        return not self.new_item_ids

    def upcoming(self, count: int) -> Sequence[str]:
        """The first `count` distinct items that the user showed interest in, from the target on;
        or the whole of an order."""
        if self.order:
            return self.order
        events = self.history[self.position : self.position + 3 * count]
        return list(dict.fromkeys(e.item_id for e in events if e.item_id and e.is_interest))[:count]

    def request(self, options: ListOptions) -> Request:
        """The request for this case's list, in the target's context."""
        if context := self.target.context:
            options = options.model_copy(update={"context": decode_context(context)})
        return Request(options, self.events)


def repeat_share(cases: Sequence[Case]) -> float:
    """The share of targets that the user already had."""
    shares = (1 - len(case.new_item_ids) / len(case.item_ids) for case in cases)
    return sum(shares) / max(len(cases), 1)
