"""The kinds of list. Each is a choice of candidate sources, a scorer and rules."""

from collections.abc import Callable
from functools import partial
from typing import Final

from intently.bundle.steps import Steps
from intently.domain.events import NOW, SEARCH, Event
from intently.domain.history import History
from intently.engine.model import Model
from intently.engine.pending import MOST_SEARCHES, PendingList, ScorerName
from intently.engine.request import PERSONAL, RELEVANCE, SIMILAR, TRENDING, Kind, Request
from intently.engine.rules.adjustments import by_relevance
from intently.engine.rules.builder import ListBuilder
from intently.engine.rules.hiding import hidden_items
from intently.engine.rules.reranking import RerankBuilder

_MOST_STEPS: Final = 1_000
"""As many as Redis keeps by default. A request may bring more."""


def recommendations(model: Model, request: Request, history: History) -> PendingList:
    """What the user will want next. With no history that the model knows, trending items."""
    steps = _encoded(model, history)
    builder = ListBuilder(model.index, request.options, _unwanted(model, request, history))
    if not steps:
        return PendingList(request, TRENDING, steps, ("popular",), "popularity", builder)
    return PendingList(request, PERSONAL, steps, model.sources, "ranker", builder)


def similar(model: Model, request: Request, history: History) -> PendingList:
    """Items like the request's one item, whatever the history. If it is unknown, trending ones."""
    steps = model.vocabulary.encode([Event(NOW, request.item_ids[0])])
    unwanted = [*_unwanted(model, request, history), *request.item_ids]
    builder = ListBuilder(model.index, request.options, unwanted)
    if not steps:
        return PendingList(request, TRENDING, steps, ("popular",), "popularity", builder)
    return PendingList(request, SIMILAR, steps, model.sources, "similarity", builder)


def search(model: Model, request: Request, history: History) -> PendingList:
    """Items that match the query, by relevance and then by taste. Hidden items are found too,
    unless `exclude_seen` is True."""
    steps, options = _encoded(model, history), request.options
    strategy = PERSONAL if steps else RELEVANCE
    steps += _query_step(model, request)
    relevance = partial(by_relevance, model.vocabulary.text_index.search(request.query))
    if options.exclude_seen is True:
        unwanted = _unwanted(model, request, history)
    else:
        unwanted = history.excluded_by(options.exclude_seen)
    builder = ListBuilder(model.index, options, unwanted, [relevance])
    scorer: ScorerName = "ranker" if steps else "popularity"
    return PendingList(request, strategy, steps, ("matches",), scorer, builder)


def rerank(model: Model, request: Request, history: History) -> PendingList:
    """The caller's items by taste, and first by relevance if there is a query."""
    steps, adjustments = _encoded(model, history), []
    strategy = PERSONAL if steps else RELEVANCE if request.query else TRENDING
    if request.query:
        steps += _query_step(model, request)
        adjustments.append(partial(by_relevance, model.vocabulary.text_index.search(request.query)))
    builder = RerankBuilder(model.index, request, history, adjustments)
    scorer: ScorerName = "ranker" if steps else "popularity"
    return PendingList(request, strategy, steps, ("given",), scorer, builder)


KINDS: Final[dict[Kind, Callable[[Model, Request, History], PendingList]]] = {
    "recommendations": recommendations,
    "similar": similar,
    "search": search,
    "rerank": rerank,
}


def _encoded(model: Model, history: History) -> Steps:
    steps = model.vocabulary.encode(history.interests, MOST_SEARCHES)
    return steps if len(steps) <= _MOST_STEPS else steps[-_MOST_STEPS:]


def _query_step(model: Model, request: Request) -> Steps:
    """The query as one more step of the history, if the model reads searches."""
    return _encoded(model, History.of([Event(NOW, "", SEARCH, request.query)]))


def _unwanted(model: Model, request: Request, history: History) -> list[str]:
    """The items that the user has hidden, and those that `exclude_seen` leaves out."""
    hidden = hidden_items(history, model.index.catalogue)
    return [*history.excluded_by(request.options.exclude_seen), *hidden]
