from dataclasses import replace

from intently.domain.events import NOW, Event
from intently.engine.engine import Engine
from tests.support import list_request


def test_trending_candidates_stay_when_related_ones_are_off(shop_bundle):
    plan = shop_bundle.ranking.plan.model_copy(update={"related": 0, "trending": 24})
    engine = Engine(replace(shop_bundle, ranking=replace(shop_bundle.ranking, plan=plan)))
    by_trend = engine.model.counts.trending.best_rows.tolist()
    events = [Event(NOW, engine.vocabulary.item_ids[by_trend[100]])]
    (batch,) = engine.ranker.batches([engine.start(list_request(events))])
    (candidates,) = batch.candidates
    assert set(by_trend[:20]) <= set(candidates.rows)
    assert len(candidates.rows) <= plan.candidates + plan.trending
    assert "trending_now" in candidates.sources_of(by_trend[0])
