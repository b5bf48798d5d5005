"""Each paper's formulas, on examples small enough to work out by hand."""

import math

import pytest
import torch
from torch.testing import assert_close

from intently.config.training import ModelConfig, RankerConfig
from intently_training.papers import augmentations as views
from intently_training.papers.difsr.attention import Fusion
from intently_training.papers.difsr.loss import attribute_loss
from intently_training.papers.dssrec.head import PrototypeIntents
from intently_training.papers.dssrec.loss import backwards_to, confident, seq2seq_terms
from intently_training.papers.iclrec.loss import (
    cluster_contrast,
    k_means,
    sequence_contrast,
)
from intently_training.papers.sesrec.interests import CoAttention, EncodedHistory, Interests
from intently_training.papers.sesrec.loss import bilinear_info_nce, split_loss, triplet
from intently_training.papers.unisrec.adaptor import WhiteningExperts
from intently_training.papers.unisrec.loss import contrast
from intently_training.retriever.backbone import Block
from intently_training.retriever.layers import causal_layout
from intently_training.retriever.next_item import softmax_losses
from tests.training.helpers import floats, steps_of

EYE = torch.eye(2)


def near(value):
    return pytest.approx(value, abs=1e-4)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randomised(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return module.eval()


class TestDSSRec:
    def test_weights_sum_to_one_and_padding_has_none(self):
        mask = torch.tensor([[False, False, True, True, True]])
        weights = PrototypeIntents(ModelConfig()).weights(
            torch.randn(1, 5, 64), causal_layout(mask)[1]
        )
        assert weights[0, -1].sum().item() == near(1)
        assert not weights[0, -1, :, :2].any()

    @pytest.mark.parametrize(("over", "odds"), [("sum", 9 / 3), ("max", 6 / 3)])
    def test_seq2item(self, over, odds):
        intents = floats([[[3, 1], [2, 3]]]).log()
        positives = intents[:, None, :, 0].expand(-1, 2, -1)
        loss = softmax_losses(positives, intents, EYE[1:], torch.zeros(1, 1), over, lookahead=0)
        assert loss.item() == near(math.log(odds))

    def test_equal_scores_lose_ln_4_or_ln_2_within_one_user(self):
        same = torch.ones(2, 2, 3)
        assert seq2seq_terms(same, same, torch.tensor([1, 2])).tolist() == near([math.log(4)] * 4)
        assert seq2seq_terms(same, same, torch.tensor([1, 1])).tolist() == near([math.log(2)] * 4)

    @pytest.mark.parametrize(("share", "total"), [(0.3, 0.3), (0.5, 0.3), (0, 0), (1, 1.6)])
    def test_only_confident_terms_count(self, share, total):
        assert confident(floats([0.1, 0.4, 0.2, 0.9]), share).sum().item() == near(total)

    def test_the_future_is_reversed(self):
        targets = torch.tensor([2, 3, 4, 5])  # Of the steps 1, 2, 3, 4; the history is [1, 2].
        positions, mask = backwards_to(torch.tensor([1]), 4)
        assert targets[positions][mask].tolist() == [5, 4, 3]
        assert mask.tolist() == [[False, True, True, True]]


class TestICLRec:
    @pytest.mark.parametrize(
        ("clusters", "mitigated", "loss"),
        [([0, 0, 1], True, 0.3133), ([0, 0, 1], False, 0.8620), ([0, 0, 0], True, 0)],
    )
    def test_intent_contrast(self, clusters, mitigated, loss):
        losses = cluster_contrast(floats([[1, 0]] * 3), 10 * EYE, torch.tensor(clusters), mitigated)
        assert losses[0].item() == near(loss)

    def test_sequence_contrast(self):
        assert sequence_contrast(EYE, EYE).item() == near(0.5514)

    def test_views_of_ten_events(self):
        steps = steps_of(torch.arange(-2.0, 11).repeat(200, 1)[..., None])
        steps.mask[:, :3] = False

        def shown(view):
            return view.items[view.mask].view(200, -1)

        cropped, reordered = shown(views.crop(steps)), shown(views.reorder(steps))
        assert {tuple(row) for row in cropped.tolist()} == {(n, n + 1) for n in range(1, 10)}
        assert (shown(views.blank(steps)) == 0).sum(1).tolist() == [7] * 200
        assert_close(reordered.sort(1).values, shown(steps))
        assert set((reordered != shown(steps)).sum(1).tolist()) == {0, 2}
        assert views.any_view(steps).mask[:, -1].all()

    def test_centres(self):
        centres = k_means(floats([[9, 0], [11, 0], [0, 9], [0, 11]]), 2)
        assert sorted((centres / centres.norm(dim=1, keepdim=True)).tolist()) == [[0, 1], [1, 0]]


class TestUniSRec:
    def test_whitening(self):
        adaptor = WhiteningExperts(2, 2, 1).eval()
        adaptor.projections.data, adaptor.shifts.data = EYE[None], torch.ones(1, 1, 2)
        assert adaptor(floats([[3, 2]])).tolist() == [[2, 1]]

    def test_the_gate_mixes_experts_without_noise_when_not_training(self):
        adaptor = WhiteningExperts(1, 2, 2).eval()
        adaptor.projections.data, adaptor.gate.data = 4 * EYE[:, None], floats([[math.log(3), 0]])
        for _ in range(2):
            assert adaptor(torch.ones(1, 1))[0].tolist() == near([3, 1])

    @pytest.mark.parametrize(("targets", "loss"), [([1, 2], 0.3133), ([1, 1], 0)])
    def test_in_batch_contrast(self, targets, loss):
        assert contrast(EYE, EYE, torch.tensor(targets)).item() == near(loss)

    def test_dropping_items_keeps_the_order_and_at_least_one(self):
        steps = steps_of(torch.arange(5.0).repeat(300, 1)[..., None])
        for share, kept in (0.2, 0.8), (0.999, 0.2):
            view = views.drop(steps, share)
            assert view.mask[:, -1].all()
            assert view.mask.float().mean().item() == pytest.approx(kept, abs=0.03)
            assert (view.items[..., 0].diff() > 0)[view.mask[:, :-1]].all()


class TestSESRec:
    def test_co_attention(self):
        attention, mask = CoAttention(2), torch.ones(1, 2, dtype=torch.bool)
        attention.link.data, attention.rate.data = EYE, floats([[[1], [0]]] * 2)
        assert attention(EYE[None], mask, EYE[None], mask)[1][0].tolist() == near([0.6817, 0.3183])

    @pytest.mark.parametrize(
        ("likeness", "similar", "other"),
        [([0.5, 0.3, 0.2, 0], [1, 0, 0, 0], [0, 1, 1, 0]), ([1, 0], [1, 0], [1, 0])],
    )
    def test_split(self, likeness, similar, other):
        parts = EncodedHistory(None, floats([likeness]) > 0, floats([likeness])).split()
        assert [part[0].int().tolist() for part in parts] == [similar, other]

    def test_triplet(self):
        anchor, far, close = floats([[[0, 0]], [[3, 4]], [[0, 1]]])
        assert triplet(anchor, far, close).item() == near(4.1)
        assert triplet(anchor, close, far).item() == 0

    def test_alignment(self):
        assert bilinear_info_nce(EYE, EYE, EYE, torch.tensor(1.0)).item() == near(0.3832)

    @pytest.mark.parametrize("has_search", [True, False])
    def test_a_candidate_is_scored_apart_from_padding_and_the_others(self, has_search):
        interests = randomised(Interests(RankerConfig(steps=6), 8))
        items, candidates = torch.randn(1, 6, 8), torch.randn(1, 5, 8)
        words, mask = torch.zeros(1, 6, 3, dtype=torch.long), torch.arange(6)[None] >= 2
        words[0, 3, 0] = 7 * has_search
        encoded = interests.read(items, words, mask)
        other_padding = interests.read(torch.where(mask[..., None], items, 9), words, mask)
        found = interests(encoded, candidates)
        assert found.isfinite().all()
        assert_close(interests(other_padding, candidates[:, :1]), found[:, :1])
        assert encoded.clicked[0].tolist() == [False] * 3 + [has_search] + [False] * 2
        assert has_search or split_loss(encoded) == 0


class TestDIFSR:
    def test_sum_fusion_with_silent_sides_is_ordinary_attention(self):
        config = ModelConfig(fusion="sum")
        decoupled, ordinary = randomised(Block(config, attributes=1)), Block(config).eval()
        ordinary.load_state_dict(decoupled.state_dict(), strict=False)
        x, sides = torch.randn(2, 5, 64), torch.randn(2, 2, 5, 16)
        age, mask = causal_layout(torch.ones(2, 5, dtype=torch.bool))
        assert not torch.allclose(decoupled(x, age, mask, sides), ordinary(x, age, mask))
        for parameter in decoupled.side_scores.parameters():
            torch.nn.init.zeros_(parameter)
        assert_close(decoupled(x, age, mask, sides), ordinary(x, age, mask))

    def test_sum(self):
        fused = Fusion("sum", 2, 2)(floats([[1, 0], [1, 0]]))
        assert fused.softmax(-1).tolist() == near([0.8808, 0.1192])

    def test_an_indifferent_gate_averages(self):
        gate = Fusion("gate", 2, 2)
        torch.nn.init.zeros_(gate.rate.weight)
        assert gate(floats([[2, 0], [0, 4]])).tolist() == [1, 2]

    @pytest.mark.parametrize("count", [3, 50])
    def test_zero_logits_lose_ln_2_and_items_without_the_attribute_are_skipped(self, count):
        logits = torch.stack([torch.zeros(count), torch.randn(count)])
        assert attribute_loss(logits, torch.tensor([[1, 3], [0, 0]])).item() == near(math.log(2))
