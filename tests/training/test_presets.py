"""Every preset, from a log through ONNX to served lists."""

import numpy as np
import polars as pl
import pytest
import torch

from intently.bundle.bundle import Bundle
from intently.config.presets import PRESETS
from intently.domain.events import NOW, Event
from intently.domain.items import Items
from intently.engine.engine import Engine
from intently.errors import InputError
from intently.home.layout import Home
from intently_training.data.items import TrainingItems
from intently_training.data.sequences import Sequences
from intently_training.papers.unisrec import text_encoder as encoding
from intently_training.pipeline import train
from intently_training.retriever.task import RetrievalTask
from intently_training.retriever.tower import ItemTower
from intently_training.trainer.choices import Choices
from intently_training.trainer.loop import fit
from tests.support import in_process, list_request

SEARCH = Event(NOW, "", "search", "leather backpack")


@pytest.mark.parametrize(
    ("preset", "settings"),
    [(name, {}) for name in PRESETS]
    + [
        pytest.param("difsr", {"model.fusion": f}, marks=pytest.mark.slow)
        for f in ("sum", "concat")
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_preset_learns_and_serves(shop, text_encoder, tmp_path, preset, settings):
    settings = settings | {"fit.epochs": 2, "model.text_encoder": text_encoder}
    settings["ranker.fit.epochs"] = 4
    train(*shop, Choices.of(preset, None, settings)).write(tmp_path / "bundle")
    bundle = Bundle.read(tmp_path / "bundle")
    scores = bundle.manifest.report["scores"]
    assert scores[bundle.manifest.report["served"]]["ndcg"] > 3 * scores["popularity"]["ndcg"]
    assert bool(bundle.ranker) == (preset in {"default", "sesrec"})

    views = [Event(NOW, item_id) for item_id in bundle.vocabulary.item_ids[:70]]
    requests = [
        list_request(views[:1]),
        list_request([*views[:3], SEARCH, views[4]], 300),
        list_request(views, 3),
    ]
    engine = Engine(bundle)
    for request, together in zip(requests, engine.recommend(requests), strict=True):
        (alone,) = engine.recommend([request])
        assert (together.strategy, len({item.item_id for item in together.items})) == (
            "personal",
            request.options.k,
        )
        assert [p.score for p in together.items] == pytest.approx(
            [p.score for p in alone.items], rel=1e-3
        )
    if bundle.ranker:
        items = engine.recommend([list_request([SEARCH], 5)])[0].items
        assert all("backpack" in item.item_id for item in items)


@pytest.mark.parametrize(
    ("preset", "columns", "needed"),
    [
        ("unisrec", [], "needs item text"),
        ("unisrec", ["title"], "model.text_encoder=FOLDER"),
        ("difsr", ["title"], "needs attributes"),
    ],
)
def test_a_preset_says_what_it_lacks(shop, tmp_path, preset, columns, needed):
    choices = Choices.of(preset, None, {"model.text_encoder": str(tmp_path)})
    feed = {item_id: {c: item[c] for c in columns} for item_id, item in shop[1].listed.items()}
    with pytest.raises(InputError, match=needed):
        train(shop[0], Items.of_feed(feed), choices)


def test_no_item_gets_the_attributes_of_another(shop):
    rows = [("Y", "acme", True), ("b", "zeta", True), ("a", "acme", False), ("c", "zeta", True)]
    feed = Items.of_feed({name: {"brand": brand, "available": yes} for name, brand, yes in rows})
    training_items = TrainingItems(
        shop[0].head(5).with_columns(item_id=pl.Series([*"aXbcX"]), type=pl.lit("view")), feed
    )
    ids = training_items.vocabulary.item_ids
    for table in training_items.attributes[0], training_items.content.vectors.round(4):
        own = {item_id: tuple(row) for item_id, row in zip(ids, table, strict=True)}
        assert own["Y"] == own["a"] != own["b"] == own["c"]
        assert not any(own["X"])
    assert sorted(ids[: training_items.vocabulary.offered]) == ["Y", "b", "c"]


def test_text_is_encoded_once(text_encoder, monkeypatch):
    first = encoding.encode_texts(["green tea", "tent"], text_encoder)
    monkeypatch.delattr(encoding, "_embed")
    again = encoding.encode_texts(["tent", "tent", "green tea"], text_encoder)
    np.testing.assert_array_equal(again, first[[1, 1, 0]])
    assert abs(first[0] @ first[1]) < 0.5


@pytest.fixture(scope="module")
def pretrained(shop_folder, text_encoder, tmp_path_factory):
    out = tmp_path_factory.mktemp("pretrained") / "out"
    settings = "--set", f"model.text_encoder={text_encoder}", "--set", "fit.epochs=2"
    result = in_process("pretrain", shop_folder, shop_folder, "-o", out, *settings)
    assert result.returncode == 0, result.stderr
    return out


def test_an_inductive_fine_tuning_is_published(pretrained, shop_folder, tmp_path):
    files = shop_folder / "events.csv", "--items", shop_folder / "items.csv"
    settings = "--set", "model.ids=false", "--set", "fit.epochs=1"
    assert (
        in_process("train", *files, "--from", pretrained, *settings, "--home", tmp_path).returncode
        == 0
    )
    manifest = Home(tmp_path).models.bundle().manifest
    scores = manifest.report["scores"]
    assert manifest.preset == "unisrec"
    assert scores["retriever"]["ndcg"] > 3 * scores["popularity"]["ndcg"]


def test_fine_tuning_changes_the_items_side_and_leaves_the_blocks(pretrained, shop):
    choices = Choices.of(overrides={"fit.epochs": 1}, pretrained=pretrained)
    training_items = TrainingItems(*shop)
    sequences = Sequences.from_log(shop[0].head(500), training_items.vocabulary)
    task = RetrievalTask(choices.plain, training_items, sequences, np.random.default_rng(0))
    task.model.start_from(choices.start)
    fit(task, choices.plain.fit, lambda *_: None)
    after = task.model.pretrained().weights
    changed = {
        name for name, w in choices.start.weights.items() if not np.array_equal(w, after[name])
    }
    assert "tower.adaptor.projections" in changed
    assert not [name for name in changed if ".blocks." in name]
    with pytest.raises(InputError, match="width=64"):
        Choices.of(overrides={"model.width": 32}, pretrained=pretrained)


def test_with_zero_ids_transductive_is_inductive(shop, text_encoder):
    def tower(ids):
        settings = {"model.ids": ids, "model.text_encoder": text_encoder}
        return ItemTower(
            Choices.of("unisrec", None, settings).plain.model, TrainingItems(*shop)
        ).eval()

    transductive, inductive, rows = tower(True), tower(False), torch.arange(9)
    inductive.adaptor = transductive.adaptor
    torch.nn.init.zeros_(transductive.ids.weight)
    torch.testing.assert_close(transductive(rows), inductive(rows))
