"""The pipeline's seams: named sources and features, and a catalogue that models share."""

import copy

import pytest

from intently.catalogue.catalogue import Catalogue
from intently.domain.events import NOW, Event
from intently.domain.items import Change
from intently.engine.engine import Engine, ListPlan
from intently.engine.features import FEATURES
from intently.engine.features.base import feature
from intently.engine.sources import RANKER_SOURCES
from intently.engine.sources.base import Proposal, per_list
from intently.errors import IntentlyError
from intently_training.pipeline import train
from intently_training.trainer.choices import Choices
from tests.support import list_request


def listed(engine, *history, **options):
    (result,) = engine.recommend([list_request([Event(NOW, item) for item in history], **options)])
    return [(item.item_id, item.score) for item in result.items]


@pytest.mark.slow
def test_a_new_source_and_feature_reach_a_new_ranker_and_no_older_one(
    shop, shop_bundle, monkeypatch
):
    first = shop_bundle.vocabulary.item_ids[0]
    before, written = listed(Engine(shop_bundle), first), []

    @per_list
    def last_offered(model, need):
        return Proposal([model.vocabulary.offered - 1], 1)

    @feature("candidate")
    def is_even(out, inputs):
        out[:, 0] = inputs.batch.rows % 2 == 0
        written.append(out.shape)

    monkeypatch.setitem(RANKER_SOURCES, "last_offered", last_offered)
    monkeypatch.setitem(FEATURES, "is_even", is_even)
    assert (listed(Engine(shop_bundle), first), written) == (before, [])

    newer = train(*shop, Choices.of(overrides={"fit.epochs": 1, "ranker.must_help": False}))
    engine = Engine(newer)
    written.clear()
    assert len(listed(engine, first)) == 10
    assert written
    (batch,) = engine.ranker.batches([engine.start(list_request([Event(NOW, first)]))])
    assert "last_offered" in batch.candidates[0].sources_of(newer.vocabulary.offered - 1)

    monkeypatch.undo()
    with pytest.raises(IntentlyError, match=r"is_even, last_offered.*Upgrade"):
        Engine(newer)


def test_two_models_share_one_catalogue(shop, shop_bundle, bundle):
    catalogue = Catalogue(copy.deepcopy(shop[1]))
    engines = Engine(shop_bundle, catalogue), Engine(bundle, catalogue)
    catalogue.apply([Change("new", "put", {"title": "Zither"})])
    assert [listed(engine, query="zither")[0][0] for engine in engines] == ["new", "new"]
    catalogue.apply([Change("new", "delete")])
    assert [listed(engine, query="zither") for engine in engines] == [[], []]


def test_a_rerank_keeps_an_item_that_is_added_while_it_runs(shop, shop_bundle):
    engine = Engine(shop_bundle, copy.deepcopy(shop[1]))
    given = [*shop_bundle.vocabulary.item_ids[:3], "new"]
    plan = ListPlan(engine, list_request([], rerank=given))
    candidates = engine.score(plan.lists)
    engine.catalogue.apply([Change("new", "put", {"title": "Zither"})])
    assert sorted(item.item_id for item in plan.finish(candidates).items) == sorted(given)
