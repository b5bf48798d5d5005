"""Candidate sources of what is popular."""

from collections.abc import Sequence
from typing import Final

from intently.engine.model import Model
from intently.engine.retrieval import SEARCH_DEPTH, best_eligible, first_eligible
from intently.engine.sources.base import Proposal, SourceRequest, per_list

_IN_CONTEXT: Final = 12
"""Chosen by judgement."""


def trending_now(model: Model, needs: Sequence[SourceRequest]) -> list[Proposal]:
    """The items that the live statistics rank highest."""
    assert model.ranking
    rows = model.counts.trending.best_rows[: model.ranking.plan.trending].tolist()
    return [Proposal(rows, len(rows))] * len(needs)


@per_list
def trending_at_training(model: Model, _: SourceRequest) -> Proposal:
    """The items that were trending when the ranker was trained."""
    return Proposal(model.trained_trending, len(model.trained_trending))


@per_list
def in_context(model: Model, need: SourceRequest) -> Proposal:
    """The items that are trending in the visit's context."""
    rows = model.counts.favourites(values) if (values := need.pending.context) else ()
    return Proposal(rows, max(need.pending.builder.missing, _IN_CONTEXT))


@per_list
def popular(model: Model, need: SourceRequest) -> Proposal:
    """The eligible items that the statistics rank highest."""
    eligible, excluded = need.eligible, need.pending.builder.excluded
    count = max(need.pending.builder.missing, SEARCH_DEPTH)
    shares = model.counts.popular(need.pending.request.event_type, need.pending.request.days)
    head = shares.best_rows
    head = head[eligible.mask.take(head, mode="clip") & (head < len(eligible.mask))]
    if len(rows := first_eligible(head[: count + len(excluded)].tolist(), count, excluded)) < count:
        rows = best_eligible(eligible.rows, shares(eligible.rows), count, excluded)
    return Proposal(rows, None)
