"""A list on its way through the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

from intently.bundle.steps import Steps
from intently.engine.request import Request
from intently.engine.rules.builder import ListBuilder

MOST_SEARCHES: Final = 30
"""Only a history's newest searches are read, since each costs a match against the catalogue."""

ScorerName = Literal["ranker", "similarity", "together", "popularity"]


@dataclass(eq=False, slots=True)
class PendingList:
    """A request, the choices that its kind has made, and the list so far."""

    request: Request
    strategy: str
    steps: Steps
    """What the list follows from: the history, with a search's query last, or a similar item."""
    sources: tuple[str, ...]
    """The names of its candidate sources. The first can fill the list alone."""
    scorer: ScorerName
    builder: ListBuilder
    context: tuple[int, ...] = ()
    """The rows of the visit's context values, among the statistics' labels."""
    interests: Sequence[Steps] = ()
    """The steps of each of the user's interests, if the list must be diverse."""

    @property
    def most_candidates(self) -> int:
        return len(self.request.item_ids) if "given" in self.sources else self.request.options.k

    @property
    def may_repeat(self) -> bool:
        """Whether the list may hold an item of the history."""
        return self.request.options.exclude_seen is not True

    @property
    def cost(self) -> int:
        """Roughly how many usual lists could be scored in the time that this one takes. A usual
        one has about 100 candidates, no boost, and a short history."""
        searches = min(len(self.steps.queries), MOST_SEARCHES)
        history = (len(self.steps) + len(self.builder.excluded)) // 500 + searches // 5
        searched = 1 + len(self.request.options.boost) + len(self.interests)
        basket = len(self.steps) // 5 if self.scorer == "together" else 0
        return searched * (1 + self.most_candidates // 150) + history + basket
