"""The one engine behind HTTP, batch output, evaluation and the gate.

    request > kind > sources > features > ranker > rules > result

`start` does the first step, `score` the next three for many lists at once, and `finish` the last.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from typing import Final

from intently.bundle.bundle import Bundle
from intently.bundle.manifest import UnknownFormatError
from intently.catalogue.catalogue import Catalogue
from intently.config.settings import Device
from intently.domain.history import History
from intently.domain.items import Items
from intently.engine.features import FEATURES
from intently.engine.interests import diversify
from intently.engine.kinds import KINDS
from intently.engine.model import Model
from intently.engine.pending import PendingList, ScorerName
from intently.engine.request import Request, Result
from intently.engine.rules.builder import Scored
from intently.engine.scorers import (
    RankerScorer,
    ScoredLists,
    by_baskets,
    by_popularity,
    by_similarity,
)
from intently.engine.sources import SOURCES
from intently.stats.statistics import Statistics
from intently.util.allocator import keep_freed_memory
from intently.util.slices import pause

REQUESTS_AT_ONCE: Final = 512
"""Enough to find groups of like length among, and few enough to hold their candidates."""


class Engine:
    def __init__(
        self,
        bundle: Bundle,
        catalogue: Catalogue | Items | None = None,
        device: Device = "cpu",
        statistics: Statistics | None = None,
    ) -> None:
        """Engines of several models may share a catalogue and statistics. Without them, the engine
        takes the items and the counts as they were when the bundle was trained."""
        keep_freed_memory()
        _check_plan(bundle)
        if isinstance(catalogue, Items):
            catalogue = Catalogue(catalogue)
        statistics = statistics or Statistics.decode(bundle.statistics)
        self.model = model = Model(bundle, catalogue, statistics, device)
        self.catalogue, self.vocabulary = model.index.catalogue, model.vocabulary
        self.version, self.ranker = bundle.manifest.version, RankerScorer(model, bundle, device)
        self._scorers: dict[ScorerName, Callable[[Sequence[PendingList]], ScoredLists]] = {
            "ranker": self.ranker,
            "similarity": partial(by_similarity, model),
            "together": partial(by_baskets, model),
            "popularity": partial(by_popularity, model),
        }
        self.device = model.encode.graph.device
        self.devices = {"encoder": self.device, "index": model.search.device}
        self.devices |= {"ranker": self.ranker.graph.device} if self.ranker.graph else {}

    def recommend(self, requests: Sequence[Request]) -> list[Result]:
        """Take each request through the whole pipeline."""
        chunks = batched(map(self.start, requests), REQUESTS_AT_ONCE)
        return [result for lists in chunks for result in self.finish(lists)]

    def start(self, request: Request) -> PendingList:
        """Read the history, and let the request's kind choose sources, a scorer and rules."""
        history = History.of(request.events)
        pause()
        pending = KINDS[request.kind](self.model, request, history)
        if request.options.only_seen:
            pending.builder.restrict(history.items_of(request.options.only_seen))
        if request.options.diversity:
            diversify(self.model, pending, request.options.diversity)
        return pending

    def score(self, lists: Sequence[PendingList]) -> list[Scored]:
        """Gather and score each list's next candidates."""
        by_scorer: dict[ScorerName, list[PendingList]] = defaultdict(list)
        for pending in lists:
            by_scorer[pending.scorer].append(pending)
        scored: dict[PendingList, Scored] = {}
        for name, group in by_scorer.items():
            scored.update(self._scorers[name](group))
        return [scored[pending] for pending in lists]

    def finish(self, lists: Sequence[PendingList]) -> list[Result]:
        """Give each list candidates until it is full or there are no more."""
        while unfinished := [pending for pending in lists if not pending.builder.is_done]:
            for pending, scored in zip(unfinished, self.score(unfinished), strict=True):
                pending.builder.take(scored)
        return [Result(pending.builder.items(), pending.strategy) for pending in lists]


class ListPlan:
    """One list between `start` and `finish`, so that a server can score it along with others."""

    def __init__(self, engine: Engine, request: Request) -> None:
        self._engine, self.lists = engine, [engine.start(request)]

    def finish(self, candidates: Sequence[Scored]) -> Result:
        self.lists[0].builder.take(candidates[0])
        return self._engine.finish(self.lists)[0]


def _check_plan(bundle: Bundle) -> None:
    if plan := bundle.ranking and bundle.ranking.plan:
        unknown = {*plan.sources}.difference(SOURCES) | {*plan.features}.difference(FEATURES)
        if unknown:
            raise UnknownFormatError(
                f"Model {bundle.manifest.version} needs {', '.join(sorted(unknown))}, which this "
                "release lacks. Upgrade intently to the release that trained it."
            )
