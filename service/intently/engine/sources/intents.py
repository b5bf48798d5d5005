"""The retriever as a candidate source."""

from collections.abc import Iterable, Sequence

from intently.engine.model import Model
from intently.engine.retrieval import Search
from intently.engine.sources.base import Proposal, SourceRequest


def nearest_to_intents(model: Model, needs: Sequence[SourceRequest]) -> Iterable[Proposal]:
    """Each list's items with the largest inner product with one of its intents."""
    searches = [
        Search(need.intents, need.count, need.eligible, need.pending.builder.excluded)
        for need in needs
        if need.intents is not None
    ]
    return [Proposal(rows, None) for rows in model.search(searches)]
