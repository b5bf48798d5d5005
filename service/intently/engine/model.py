"""A bundle made ready to serve: what candidate sources, features and scorers read."""

from intently.bundle.bundle import Bundle
from intently.catalogue.catalogue import Catalogue
from intently.catalogue.index import CatalogueIndex
from intently.config.settings import Device
from intently.engine.counts import CountsIndex
from intently.engine.encoder import Encoder
from intently.engine.retrieval import SEARCH_DEPTH, Searcher
from intently.stats.statistics import Statistics
from intently.util.arrays import best_first


class Model:
    def __init__(
        self, bundle: Bundle, catalogue: Catalogue | None, statistics: Statistics, device: Device
    ) -> None:
        self.manifest, self.ranking = bundle.manifest, bundle.ranking
        self.index = index = CatalogueIndex(bundle, catalogue)
        self.vocabulary, self.vectors = index.vocabulary, index.vectors
        self.encode = Encoder(bundle, index, device)
        self.search = Searcher(bundle.index, index.vectors.embeddings, device)
        plan = bundle.ranking.plan if bundle.ranking else None
        self.sources = plan.sources if plan else ("intents",)
        """The names of the candidate sources that the ranker was trained on."""
        self.fewest_candidates = plan.candidates if plan else SEARCH_DEPTH
        self.trained_trending = best_first(bundle.trending, plan.trending if plan else 0).tolist()
        """The rows that were trending when the model was trained, the highest first."""
        self.counts = CountsIndex(statistics, index, bundle.trending)
