"""PyTorch's weights as a bundle stores them, from which training goes on."""

import io
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

Weights = Mapping[str, Tensor]


def encode(**parts: Weights) -> bytes:
    """Several modules' weights as one .npz file."""
    arrays = {f"{part}/{n}": w.cpu().numpy() for part in parts for n, w in parts[part].items()}
    np.savez(encoded := io.BytesIO(), allow_pickle=False, **arrays)
    return encoded.getvalue()


def decode(encoded: bytes | memoryview, part: str) -> dict[str, Tensor]:
    """One module's weights. Empty if the file has none of it."""
    with np.load(io.BytesIO(encoded), allow_pickle=False) as arrays:
        names = (name for name in arrays if name.startswith(f"{part}/"))
        return {name.removeprefix(f"{part}/"): torch.from_numpy(arrays[name]) for name in names}


def load_fitting(module: nn.Module, weights: Weights) -> None:
    """Load those of the weights whose shape is still the module's."""
    shapes = {name: weight.shape for name, weight in module.state_dict().items()}
    module.load_state_dict({n: w for n, w in weights.items() if shapes.get(n) == w.shape}, False)
