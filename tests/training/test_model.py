import numpy as np
import pytest
import torch

from intently.config.training import ModelConfig
from intently.domain.events import NOW, Event
from intently.engine.engine import Engine
from intently_training.retriever.layers import Dropout
from intently_training.retriever.model import HistoryEncoder
from intently_training.retriever.next_item import _MaxLogSumExp
from tests.training.helpers import steps_of

VARIANTS = [
    {"head": "anchored"},
    {"head": "last"},
    {"head": "prototypes"},
    *({"fusion": fusion} for fusion in ("sum", "concat", "gate")),
]


def encoder_and_items(**settings):
    """Random weights throughout, as some start at zero and would hide a fault."""
    torch.manual_seed(0)
    attributes = 2 * ("fusion" in settings)
    encoder = HistoryEncoder(ModelConfig(width=16, attribute_width=4, **settings), attributes)
    for parameter in encoder.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return encoder.eval(), torch.randn(3, 9, 16 + 4 * attributes)


def at_every_step(encoder, items):
    return encoder.encode(steps_of(items), slice(None))[1]


def test_each_step_gives_what_serving_that_prefix_would():
    encoder, items = encoder_and_items()
    for length in 1, 4, 9:
        served = encoder(*steps_of(items[:, :length]))
        torch.testing.assert_close(at_every_step(encoder, items)[:, length - 1], served)


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_later_steps_and_their_attributes_change_nothing_earlier(settings):
    encoder, items = encoder_and_items(**settings)
    changed = torch.cat([items[:, :5], torch.randn_like(items[:, 5:])], dim=1)
    one, other = at_every_step(encoder, items), at_every_step(encoder, changed)
    torch.testing.assert_close(one[:, :5], other[:, :5])
    assert not torch.allclose(one[:, 5], other[:, 5])


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_padding_changes_nothing(settings):
    encoder, items = encoder_and_items(**settings)
    padded = steps_of(items)
    padded.mask[:, :5] = False
    torch.testing.assert_close(encoder(*padded), encoder(*steps_of(items[:, 5:])))


def test_two_interests_get_an_intent_each(bundle):
    events = [Event(NOW, item) for item in ("A1", "A2", "A3", "B1", "B2", "B3")]
    engine = Engine(bundle)
    (intents,), _ = engine.model.encode([engine.vocabulary.steps(events)])
    best_rows = (intents @ bundle.vectors.T).argmax(axis=1)
    assert {bundle.vocabulary.item_ids[row][0] for row in best_rows} == {"A", "B"}


def test_the_written_out_gradient_is_autograds_even_with_tied_intents():
    torch.manual_seed(0)
    shared, negatives = (
        torch.randn(5, 2, 8, requires_grad=True),
        torch.randn(7, 8, requires_grad=True),
    )
    intents, offsets, weights = shared[:, [0, 1, 1]], torch.randn(5, 7), torch.randn(5)
    ours = _MaxLogSumExp.apply(intents, negatives, offsets)
    theirs = ((intents @ negatives.T).amax(1) + offsets).logsumexp(-1)
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(y @ weights, (intents, negatives)) for y in (ours, theirs))
    torch.testing.assert_close(*gradients)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(20_001, 8))
    np.testing.assert_allclose((dropped == 0).float().mean(0), 0.3, atol=0.02)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
