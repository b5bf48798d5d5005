"""PyTorch's weights as a bundle stores them, from which training goes on."""

import io
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn


def encode(module: nn.Module) -> bytes:
    """A module's weights as an .npz file."""
    arrays = {name: weight.cpu().numpy() for name, weight in module.state_dict().items()}
    np.savez(encoded := io.BytesIO(), allow_pickle=False, **arrays)
    return encoded.getvalue()


def decode(encoded: bytes | memoryview) -> dict[str, Tensor]:
    with np.load(io.BytesIO(encoded), allow_pickle=False) as arrays:
        return {name: torch.from_numpy(array) for name, array in arrays.items()}


def load_fitting(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Load those of the weights whose shape is still the module's."""
    shapes = {name: weight.shape for name, weight in module.state_dict().items()}
    module.load_state_dict({n: w for n, w in weights.items() if shapes.get(n) == w.shape}, False)
