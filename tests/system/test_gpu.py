"""The GPU against the CPU."""

import faiss
import onnxruntime
import pytest
import torch

from intently.domain.filters import parse_filter
from intently.domain.log import histories
from intently.engine.engine import Engine
from intently.errors import InputError
from intently_training.pipeline import train
from intently_training.trainer.choices import Choices
from tests.support import list_request

HAS_RUNTIME = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
CAN_SERVE = HAS_RUNTIME and faiss.get_num_gpus() > 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
@pytest.mark.parametrize("sparse", [False, True])
def test_training_in_mixed_precision_is_as_good_as_on_the_cpu(shop, sparse):
    choices = Choices.of(overrides={"fit.epochs": 5, "model.sparse": sparse})
    gpu, cpu = (train(*shop, choices, device).manifest for device in ("cuda", "cpu"))
    assert (gpu.report["device"], cpu.report["device"]) == ("cuda", "cpu")
    margin = cpu.scores()["margins"]["ndcg"]
    assert gpu.scores()["ndcg"] == pytest.approx(cpu.scores()["ndcg"], abs=margin)


@pytest.mark.skipif(not CAN_SERVE, reason="needs a GPU, with onnxruntime-gpu and faiss-gpu")
@pytest.mark.parametrize("conditions", [{}, {"price": {"lte": 50}}])
def test_lists_agree_with_the_cpus(shop, shop_bundle, conditions, monkeypatch):
    monkeypatch.setattr("intently.engine.retrieval._ITEMS_PER_RESULT", 0)  # So the index is used.
    requests = [list_request(own, filter=parse_filter(conditions)) for _, own in histories(shop[0])]
    gpu, cpu = (Engine(shop_bundle, shop[1], device) for device in ("cuda", "cpu"))
    assert set(gpu.devices.values()) == {"cuda"}
    ours, theirs = (
        [
            {item.item_id: item.score for item in answer.items}
            for answer in engine.recommend(requests)
        ]
        for engine in (gpu, cpu)
    )
    agree = [own == pytest.approx(other, rel=1e-3) for own, other in zip(ours, theirs, strict=True)]
    assert sum(agree) >= 0.98 * len(requests)


@pytest.mark.skipif(CAN_SERVE, reason="there is a GPU")
def test_asking_for_cuda_without_it_is_an_error(bundle):
    with pytest.raises(InputError, match="CUDA was asked for"):
        Engine(bundle, None, "cuda")
