from dataclasses import replace

from intently.domain.events import NOW, Event
from intently.engine.asks import Ask
from intently.engine.engine import Engine


def test_trending_candidates_stay_when_related_ones_are_off(shop_bundle):
    plan = shop_bundle.ranking.plan.model_copy(update={"related": 0, "trending": 24})
    engine = Engine(replace(shop_bundle, ranking=replace(shop_bundle.ranking, plan=plan)))
    by_trend = (-shop_bundle.trending).argsort().tolist()
    draft = engine.draft(Ask([Event(NOW, engine.vocabulary.item_ids[by_trend[100]])]))
    ((_, candidates),) = engine.shortlists([draft])
    assert set(by_trend[:20]) <= set(candidates.rows[0].tolist())
    assert candidates.counts[0] <= plan.candidates + plan.trending
