"""The kinds of list. Each is a choice of candidate sources, a scorer and rules."""

from collections.abc import Callable
from functools import partial
from typing import Final

from intently.bundle.steps import Steps
from intently.domain.context import decode_context
from intently.domain.events import NOW, SEARCH, Event
from intently.domain.history import History
from intently.engine.context import by_context
from intently.engine.dislikes import for_dislikes
from intently.engine.model import Model
from intently.engine.pending import MOST_SEARCHES, PendingList, ScorerName
from intently.engine.request import (
    PERSONAL,
    POPULAR,
    RELEVANCE,
    SIMILAR,
    TOGETHER,
    TRENDING,
    Kind,
    Request,
)
from intently.engine.rules.adjustments import by_relevance
from intently.engine.rules.builder import ListBuilder
from intently.engine.rules.hiding import hidden_items
from intently.engine.rules.reranking import RerankBuilder

_MOST_STEPS: Final = 6_000
"""As many as Redis keeps by default. A request may bring more."""
_LARGEST_BASKET: Final = 50
"""So many of a basket's items are read."""
_UNLEARNT_CONTEXT: Final = 0.25
"""The power of a context's lift in the list of a model that was trained without one. Chosen by
judgement."""


def recommendations(model: Model, request: Request, history: History) -> PendingList:
    """What the user will want next. With no history that the model knows, trending items."""
    if not (steps := _encoded(model, history)):
        return popular(model, request, history)
    context, adjustments = _context(model, request, history), for_dislikes(model, history)
    if context and "context" not in model.sources:
        adjustments.append(partial(by_context, model, context, _UNLEARNT_CONTEXT))
    unwanted = _unwanted(model, request, history)
    builder = ListBuilder(model.index, request.options, unwanted, adjustments)
    return PendingList(request, PERSONAL, steps, model.sources, "ranker", builder, context)


def popular(model: Model, request: Request, history: History) -> PendingList:
    """What most users have had, lately or in a span, and above all in the same context."""
    context, sources = _context(model, request, history), ["popular"]
    adjustments = for_dislikes(model, history) if request.kind == "recommendations" else []
    if context:
        adjustments.append(partial(by_context, model, context, 1))
        sources.append("context")
    unwanted = [*_unwanted(model, request, history), *request.item_ids]
    builder = ListBuilder(model.index, request.options, unwanted, adjustments)
    strategy, steps = POPULAR if request.days else TRENDING, model.vocabulary.encode(())
    return PendingList(request, strategy, steps, tuple(sources), "popularity", builder, context)


def similar(model: Model, request: Request, history: History) -> PendingList:
    """Items like the request's one item, whatever the history. If it is unknown, trending ones."""
    return _of_items(model, request, history, SIMILAR, model.sources, "similarity")


def together(model: Model, request: Request, history: History) -> PendingList:
    """What is bought with the request's items. If all are unknown, trending ones."""
    return _of_items(model, request, history, TOGETHER, ("popular", "bought_with"), "together")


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
        unwanted = history.items_of(options.exclude_seen)
    builder = ListBuilder(
        model.index, options, unwanted, [*for_dislikes(model, history), relevance]
    )
    scorer: ScorerName = "ranker" if steps else "popularity"
    return PendingList(
        request, strategy, steps, ("matches",), scorer, builder, _context(model, request, history)
    )


def rerank(model: Model, request: Request, history: History) -> PendingList:
    """The caller's items by taste, and first by relevance if there is a query."""
    steps, adjustments = _encoded(model, history), for_dislikes(model, history)
    strategy = PERSONAL if steps else RELEVANCE if request.query else TRENDING
    if request.query:
        steps += _query_step(model, request)
        adjustments.append(partial(by_relevance, model.vocabulary.text_index.search(request.query)))
    builder = RerankBuilder(model.index, request, history, adjustments)
    scorer: ScorerName = "ranker" if steps else "popularity"
    return PendingList(
        request, strategy, steps, ("given",), scorer, builder, _context(model, request, history)
    )


KINDS: Final[dict[Kind, Callable[[Model, Request, History], PendingList]]] = {
    "recommendations": recommendations,
    "similar": similar,
    "together": together,
    "popular": popular,
    "search": search,
    "rerank": rerank,
}


def _of_items(
    model: Model,
    request: Request,
    history: History,
    strategy: str,
    sources: tuple[str, ...],
    scorer: ScorerName,
) -> PendingList:
    """A list that follows from the request's items, in whatever order they are given."""
    known = sorted(filter(model.vocabulary.rows.__contains__, set(request.item_ids)))
    if not (
        steps := model.vocabulary.encode(
            [Event(NOW, item_id) for item_id in known[:_LARGEST_BASKET]]
        )
    ):
        return popular(model, request, history)
    unwanted = [*_unwanted(model, request, history), *request.item_ids]
    builder = ListBuilder(model.index, request.options, unwanted)
    return PendingList(request, strategy, steps, sources, scorer, builder)


def _context(model: Model, request: Request, history: History) -> tuple[int, ...]:
    """The request's context over the user's newest, as far as its values have been counted."""
    if not history.context and not request.options.context:
        return ()
    context = {**decode_context(history.context), **request.options.context}
    return model.counts.statistics.labels.rows_of(sorted(context.items()))


def _encoded(model: Model, history: History) -> Steps:
    steps = model.vocabulary.encode(history.interests, MOST_SEARCHES)
    return steps if len(steps) <= _MOST_STEPS else steps[-_MOST_STEPS:]


def _query_step(model: Model, request: Request) -> Steps:
    """The query as one more step of the history, if the model reads searches."""
    return _encoded(model, History.of([Event(NOW, "", SEARCH, request.query)]))


def _unwanted(model: Model, request: Request, history: History) -> list[str]:
    """The items that the user has hidden, and those that `exclude_seen` leaves out."""
    hidden = hidden_items(history, model.index.catalogue)
    return [*history.items_of(request.options.exclude_seen), *hidden]
