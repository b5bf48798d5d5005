"""What the studies do to data. Each changes a benchmark in place."""

import random
from dataclasses import replace

import numpy as np
import polars as pl
from msgspec.structs import replace as changed

from intently.domain.events import NOW, Event
from intently.search.text import words


def replace_training_items(benchmark, feed, share):
    """Replace a share of the training events' items with uniformly random ones."""
    rng, count = np.random.default_rng(0), benchmark.training_set.height
    noise = feed["item_id"].gather(rng.integers(feed.height, size=count))
    item_id = pl.when(pl.Series(rng.random(count) < share)).then(noise).otherwise("item_id")
    benchmark.training_set = benchmark.training_set.with_columns(item_id=item_id)


def insert_into_histories(benchmark, feed, share):
    """Insert random items that the user never had, a share of each test history's length."""
    rng, items = random.Random(0), feed["item_id"].to_list()

    def noisy(events, target):
        own = {event.item_id for event in (*events, target)}
        for item in rng.sample(items, int(share * len(events) + rng.random())):
            if item not in own:
                events.insert(rng.randrange(len(events) + 1), Event(NOW, item))
        return events

    _rewrite_histories(benchmark, noisy)


def synthesise_searches(benchmark, feed):
    """As SESRec did for Kindle, make a query from each item's categories. The events on three
    tenths of the items become a search for it with a click. A target's query is never an input."""
    chosen = feed.drop_nulls("categories").sample(fraction=0.3, seed=0)
    queries = {
        item_id: " ".join(dict.fromkeys(words(categories.split("|")[-1])))
        for item_id, categories in chosen.select("item_id", "categories").iter_rows()
    }
    query = pl.col("item_id").replace_strict(queries, default=None)
    kind = pl.when(query.is_not_null()).then(pl.lit("search")).otherwise("type")
    benchmark.training_set = benchmark.training_set.with_columns(query=query, type=kind)

    def searched(event):
        query = queries.get(event.item_id)
        return changed(event, type="search", query=query) if query else event

    _rewrite_histories(benchmark, lambda events, _: list(map(searched, events)))


def remove_searches(benchmark, feed, first=None):
    """After the change named `first`, drop every query. Clicks stay, as views."""
    if first:
        globals()[first](benchmark, feed)
    kind = pl.col("type").replace("search", "view")
    benchmark.training_set = benchmark.training_set.drop_nulls("item_id").with_columns(
        kind, query=pl.lit(None, pl.String)
    )

    def plain(event):
        return changed(event, type="view", query="") if event.type == "search" else event

    _rewrite_histories(benchmark, lambda events, _: [plain(e) for e in events if e.item_id])


def _rewrite_histories(benchmark, rewrite):
    cases = []
    for case in benchmark.evaluator.cases:
        events = rewrite(list(case.events), case.target)
        cases.append(case._replace(history=[*events, case.target], position=len(events)))
    benchmark.evaluator = replace(benchmark.evaluator, cases=cases)
