"""Candidate sources of the items that a request names, by their words or by their ids."""

import numpy as np

from intently.engine.model import Model
from intently.engine.retrieval import best_eligible
from intently.engine.sources.base import Proposal, SourceRequest, per_list
from intently.search.index import relevance_level
from intently.util.slices import pause


@per_list
def matches(model: Model, need: SourceRequest) -> Proposal:
    """The items that match the query: by relevance, then by taste or else by popularity."""
    pause()
    found = model.vocabulary.text_index.search(need.pending.request.query)
    mask, excluded = need.eligible.mask, need.pending.builder.excluded
    is_eligible = mask.take(found.rows, mode="clip") & (found.rows < len(mask))
    rows, levels = found.rows[is_eligible], relevance_level(found.coverage[is_eligible])
    if len(rows) > (needed := need.count + len(excluded)):
        is_high = levels >= np.partition(levels, -needed)[-needed]
        rows, levels = rows[is_high], levels[is_high]
    if need.intents is None:
        taste = model.counts.trending(rows)
    else:
        (taste,) = model.vectors.embeddings.best_products(need.intents[None], rows)
    order = 1000.0 * levels.astype(float) + taste  # No logit comes near 1,000.
    return Proposal(best_eligible(rows, order, need.count, excluded), None)


@per_list
def given(model: Model, need: SourceRequest) -> Proposal:
    """The caller's items, as far as the model has them."""
    rows, count = model.vocabulary.rows, len(need.eligible.mask)
    known = [
        row for name in need.pending.request.item_ids if (row := rows.get(name, count)) < count
    ]
    return Proposal(known, len(known))
