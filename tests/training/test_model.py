import numpy as np
import pytest
import torch

from intently.contract.events import NOW, Event
from intently.engine.engine import Ask, Engine
from intently_training.config import ModelConfig
from intently_training.model.layers import Dropout
from intently_training.model.retriever import HistoryEncoder
from intently_training.objectives.next_item import _Rivals


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    return HistoryEncoder(ModelConfig(width=16), kinds=1).eval()


def plain(items):
    return items, torch.zeros(*items.shape[:2], 2, dtype=torch.long), items[..., 0].isfinite()


def test_each_step_gives_what_serving_that_prefix_would(encoder):
    items = torch.randn(3, 9, 16)
    every = encoder.at_every_step(*plain(items))
    for length in 1, 4, 9:
        torch.testing.assert_close(every[:, length - 1], encoder(*plain(items[:, :length]))[0])


def test_padding_changes_nothing(encoder):
    items, context, real = plain(torch.randn(3, 9, 16))
    real[:, :5] = False
    torch.testing.assert_close(encoder(items, context, real)[0], encoder(*plain(items[:, 5:]))[0])


def test_two_interests_get_an_intent_each(bundle):
    events = [Event(NOW, item) for item in ("A1", "A2", "A3", "B1", "B2", "B3")]
    picks = Engine(bundle).recommend([Ask(events, 40)])[0].picks
    assert {pick.because[0][0] for pick in picks} == {"A", "B"}


def test_the_written_out_gradient_is_autograds_even_with_tied_intents():
    torch.manual_seed(0)
    shared, keys = torch.randn(5, 2, 8, requires_grad=True), torch.randn(7, 8, requires_grad=True)
    intents, offsets, weights = shared[:, [0, 1, 1]], torch.randn(5, 7), torch.randn(5)
    ours = _Rivals.apply(intents, keys, offsets)
    theirs = ((intents @ keys.T).amax(1) + offsets).logsumexp(-1)
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(y @ weights, (intents, keys)) for y in (ours, theirs))
    torch.testing.assert_close(*gradients)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(20_001, 8))
    np.testing.assert_allclose((dropped == 0).float().mean(0), 0.3, atol=0.02)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
