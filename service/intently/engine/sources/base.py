"""What a candidate source is given, and what it returns."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import NamedTuple

from intently.catalogue.eligible import EligibleSet
from intently.engine.model import Model
from intently.engine.pending import PendingList
from intently.util.arrays import Floats


class Candidates:
    """One list's candidates, and where each came from."""

    __slots__ = "added", "proposed", "rows"

    def __init__(self) -> None:
        self.rows: dict[int, None] = {}
        """An ordered set."""
        self.proposed: dict[str, Sequence[int]] = {}
        """The rows that each source proposed, whether or not they were new."""
        self.added: dict[str, int] = {}
        """How many candidates each source was the first to find."""

    def sources_of(self, row: int) -> list[str]:
        return [name for name, rows in self.proposed.items() if row in rows]


class SourceRequest(NamedTuple):
    """What one list asks of a source."""

    pending: PendingList
    intents: Floats | None
    """[K, D] The vectors to search near. None if the list has no history to go on."""
    eligible: EligibleSet
    count: int  # type: ignore[assignment]
    """How many candidates the list's first source should find."""
    found: Candidates
    """What the sources before have found."""


class Proposal(NamedTuple):
    rows: Sequence[int]
    """The best first."""
    most: int | None
    """How many of them to add, counting only those that are new, eligible and not excluded. None
    adds them all unchecked, for a source that has checked them itself."""


Source = Callable[[Model, Sequence[SourceRequest]], Iterable[Proposal]]
"""Makes a proposal for each of a batch's needs."""


def per_list(propose: Callable[[Model, SourceRequest], Proposal]) -> Source:
    """A source from a function that serves one list at a time."""

    @wraps(propose)
    def source(model: Model, needs: Sequence[SourceRequest]) -> list[Proposal]:
        return [propose(model, need) for need in needs]

    return source
