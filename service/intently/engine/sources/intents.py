"""The retriever as a candidate source."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Final

from intently.engine.model import Model
from intently.engine.retrieval import Search
from intently.engine.sources.base import Proposal, SourceRequest, per_list

_FOR_AN_INTEREST: Final = 16
"""Chosen by judgement."""


def nearest_to_intents(model: Model, needs: Sequence[SourceRequest]) -> Iterable[Proposal]:
    """Each list's items with the largest inner product with one of its intents."""
    searches = [
        Search(need.intents, need.count, need.eligible, need.pending.builder.excluded)
        for need in needs
        if need.intents is not None
    ]
    return [Proposal(rows, None) for rows in model.search(searches)]


@per_list
def nearest_to_interests(model: Model, need: SourceRequest) -> Proposal:
    """What the retriever finds for each of the user's interests, taken alone."""
    pending = need.pending
    count, excluded = max(pending.builder.missing, _FOR_AN_INTEREST), pending.builder.excluded
    by_interest, _ = model.encode(pending.interests)
    found = model.search([Search(one, count, need.eligible, excluded) for one in by_interest])
    return Proposal(list(chain(*found)), None)
