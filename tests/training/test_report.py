"""What a training counts, and which lists its report scores."""

import polars as pl

from intently.home.layout import Home
from intently.ingest.events import read_events
from intently.ingest.layout import Layout
from intently_training.evaluation.benchmark import Benchmark
from intently_training.evaluation.report import Report
from intently_training.pipeline import train
from intently_training.trainer.choices import Choices
from tests.support import add, walks, written

QUICK = Choices.of(overrides={"fit.epochs": 1, "ranker.enabled": False})


def with_noise(events, types):
    """Each event is followed by one of each type, on an item that nobody shows interest in."""
    noise = (
        events.with_columns(type=pl.lit(name), item_id=pl.lit(f"other{n}"))
        for n, name in enumerate(types)
    )
    return pl.concat([events.with_columns(type=pl.lit("view")), *noise])


def test_events_that_show_no_interest_change_no_split(home, tmp_path):
    def outcome(types):
        events = walks(300).with_columns(pl.col("user_id") + "+", pl.col("timestamp") + 9_999)
        place = Home(tmp_path / f"home{len(types)}")
        add(place, walks())
        add(place, with_noise(events, types), append=True)
        with place.archive.reading() as view:
            bundle = train(view.events(), None, QUICK, live=home.models.bundle())
        gate_cases = bundle.manifest.verdict.reason.split(", on ")[1]
        return bundle.manifest.report["cases"], gate_cases, list(bundle.vocabulary.types)

    assert outcome(["impression"] * 10 + ["dislike"]) == outcome([])


def test_impressions_do_not_raise_the_bound_on_one_users_events(tmp_path):
    bot = pl.select(user_id=pl.lit("bot"), item_id=pl.lit("A1"), timestamp=60 * pl.int_range(2_000))
    events, layout = pl.concat([walks(), bot]), Layout(null_users=[""])
    plain, noisy = (
        Benchmark(read_events(written(tmp_path, with_noise(events, types)), layout).rows)
        .training_set.filter(type="view")
        .height
        for types in ([], ["impression"] * 10)
    )
    assert noisy == plain < walks().height + 300


def test_on_a_log_with_repeats_the_report_scores_the_default_list_and_then_the_other(
    shop_bundle, home
):
    home.models.publish(shop_bundle)
    text = str(Report.model_validate(shop_bundle.manifest.report))
    assert "seen items removed" in text
    assert "exclude_seen=false" in text
    (model,) = (m for m in home.models.described().models if m.live)
    repeats, scores = model.report.repeats, model.report.scores[model.report.served]
    assert model.ndcg == scores.ndcg
    assert round(repeats.default.hit_rate * repeats.cases) == round(
        scores.hit_rate * model.report.cases
    )
    assert repeats.seen_left_in.hit_rate > repeats.default.hit_rate
