"""Bought together: the evidence that a candidate completes a basket, and its score.

The score is a mixture. Baskets that had both items count in full. Where those are few, indirect
evidence fills in, but hardly for a mere alternative. Training fits the weights to a log's held-out
orders, so alternatives count as far as people do buy them together.
"""

import math
from collections.abc import Mapping
from typing import Any, Final, NamedTuple

import numpy as np

from intently.catalogue.categories import is_same_kind
from intently.engine.linking import linked
from intently.engine.model import Model
from intently.stats.links import Links
from intently.stats.statistics import EVER, NEAR, RATES, TRENDING
from intently.util.arrays import BYTE_SCALE, Floats, Ints

_PRIOR_BASKETS: Final = 20
"""Indirect evidence counts as much as this many baskets of an item."""
_LOOK_ALIKES, _PARTNERS = 8, 4
"""So many of an item's look-alikes, and of those that it is bought with, lend it their baskets."""
_TRENDS: Final = slice(TRENDING - 1, TRENDING + 2)

# The default weights, for a log without orders. They were chosen by judgement.
_DIRECT: Final = {"ordered": 1, "ordered_lately": 0.5}
_INDIRECT: Final = {"look_alikes": 1, "partners": 0.1, "viewed": 0.3, "popular": 1, "similar": 0.1}
_GROUP: Final = 0.03
_ALTERNATIVE: Final = {"same_kind": -3, "same_text": -3}
_TREND: Final = {"trend_fast": 0, "trend": 0.2, "trend_slow": 0.3, "popularity": 0}
_LINKED: Final = len(_DIRECT) + 3
"""The first so many kinds of evidence come from links, and so can give a reason."""


class Evidence(NamedTuple):
    by_item: Floats
    """[G, _LINKED, C] What each of a basket's G items says for each candidate."""
    table: Floats
    """[C, names] A column for each of `default_weights`."""


def default_weights(model: Model) -> dict[str, float]:
    """The weights in the order of the evidence. Those of the mixture's terms are logs."""
    groups = range(model.ranking.groups.shape[1] if model.ranking else 0)
    terms = _DIRECT | _INDIRECT | {f"group_{number}": _GROUP for number in groups}
    return {name: math.log(weight) for name, weight in terms.items()} | _ALTERNATIVE | _TREND


def weights_of(model: Model, fitted: Mapping[str, float]) -> Floats:
    return np.array([fitted.get(name, usual) for name, usual in default_weights(model).items()])


def mixture(evidence: Any, weights: Any) -> Any:
    """[..., C] The scores. Serving gives it arrays, and training tensors."""
    direct, trend = len(_DIRECT), len(weights) - len(_TREND)
    alternative = trend - len(_ALTERNATIVE)

    def term(first: int, last: int | None, of_weights: Any = weights) -> Any:
        return evidence[..., first:last] @ of_weights[first:last]

    factors = math.e**weights
    indirect = term(direct, alternative, factors) * math.e ** term(alternative, trend)
    return (term(0, direct, factors) + indirect) * math.e ** term(trend, None)


def look_alikes(model: Model, items: Ints, count: int = _LOOK_ALIKES) -> Ints:
    """[G, count] The items' nearest by text or, without texts, by histories; and then -1."""
    if model.ranking and model.ranking.neighbours.size:
        nearest = model.ranking.neighbours[proxies := model.vectors.proxies(items), :count]
        nearest[:, -1] = np.where(proxies == items, nearest[:, -1], proxies)
        return np.asarray(nearest)
    return model.counts.neighbours(items, count)


def evidence_for(model: Model, items: Ints, rows: Ints) -> Evidence:
    """The evidence for candidate `rows`, given a basket's `items`."""
    counts, vectors, statistics = model.counts, model.vectors, model.counts.statistics
    baskets, clock = statistics.baskets, statistics.clock
    given, candidates = counts.counted_rows(items), counts.counted_rows(rows)
    alike = counts.counted_rows(look_alikes(model, items))
    partners = baskets.strongest(baskets.known(given), _PARTNERS)
    lenders = baskets.known(np.column_stack([given, alike, partners]))
    totals = clock.decayed(baskets.totals[lenders], baskets.rates) + _PRIOR_BASKETS
    shares = _links(model, baskets, lenders, candidates) / totals[..., None]  # [G, lenders, 2, C]
    doubt = _PRIOR_BASKETS / totals[:, 0, -1]
    viewed = _links(model, statistics.links, given[:, None], candidates)[:, 0, NEAR]
    viewed /= statistics.counts(given, EVER)[:, None] + _PRIOR_BASKETS
    lately, for_long = shares.transpose(2, 0, 1, 3)
    itself, of_alike, of_partners = np.split(for_long, [1, 1 + alike.shape[1]], axis=1)
    lent = of_alike.mean(axis=1) * doubt[:, None], of_partners.mean(axis=1)
    by_item = np.stack([itself[:, 0], lately[:, 0], *lent, viewed * doubt[:, None]], axis=1)

    stored = statistics.items[candidates]
    ever = np.exp2(stored[:, EVER]) + 1
    all_events = clock.decayed(statistics.totals, RATES) + 1
    popularity = model.counts.trending(rows) / 4 + ever / all_events[EVER]
    expected = ever[:, None] * all_events[_TRENDS] / all_events[EVER]
    trends = (clock.decayed(stored[:, _TRENDS], RATES[_TRENDS]) + 2) / (expected + 2)
    likeness = (vectors.embeddings(items) @ vectors.embeddings(rows).T).clip(0) ** 4
    texts = vectors.text(items).astype(np.float32) @ vectors.text(rows).T / BYTE_SCALE**2
    priors = np.vstack(
        [doubt @ likeness, *(doubt @ same for same in _same_groups(model, items, rows))]
    )
    columns = (
        by_item.sum(axis=0),
        doubt.sum() * popularity,
        priors * np.sqrt(popularity),
        is_same_kind(items, rows, model.index),
        texts.max(axis=0).clip(0) ** 2,
        np.log(trends.T),
        np.log(ever),
    )
    return Evidence(by_item, np.vstack(columns).T)


def _links(model: Model, table: Links, lenders: Ints, candidates: Ints) -> Floats:
    """[G, L, counts, C] A table's counts from `lenders` [G, L] to the candidates."""
    statistics, rows = model.counts.statistics, lenders.ravel()
    _, places, cells, found = linked(
        table.neighbours[rows][None], candidates[None], len(statistics.items)
    )
    counts = np.zeros((len(rows), len(table.rates), len(candidates)), np.float32)
    counts[places, :, found] = statistics.clock.decayed(
        table.counts[rows[places], cells], table.rates
    )
    return counts.reshape(*lenders.shape, *counts.shape[1:])


def _same_groups(model: Model, items: Ints, rows: Ints) -> Floats:
    """[groupings, G, C] Whether an item and a candidate share a group, such as a brand."""
    if not model.ranking:
        return np.empty((0, len(items), len(rows)))
    given, candidates = (model.ranking.groups[model.vectors.proxies(r)].T for r in (items, rows))
    return np.asarray((given[..., None] == candidates[:, None]) & (given[..., None] > 0))
