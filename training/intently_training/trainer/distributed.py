"""Training with several processes, as `torchrun` starts them.

The first process is the leader, and alone reads the home, evaluates and publishes. It sends the
others each task that is to be fitted. Every process then takes a share of each batch, and all
average their gradients. With the default loss, the steps are then those of one process; a loss that
takes its negatives from the batch has only its share's.
"""

import io
import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from importlib import import_module
from typing import Any, Final, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from intently.errors import InputError
from intently.util.arrays import Ints

_LONGEST_WAIT: Final = timedelta(days=1)
"""For the leader's other work. Gloo ends the wait at once if a process dies."""

T = TypeVar("T")


@contextmanager
def assembled() -> Iterator[None]:
    """Does nothing in a lone process."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    # The optimiser would import this later, and its default arguments would keep the group alive.
    # The group's threads then outlive Python, and can abort the process as it exits.
    import_module("torch.distributed.nn")
    dist.init_process_group("gloo", timeout=_LONGEST_WAIT)
    try:
        yield
    finally:
        dist.destroy_process_group()


def own_gpu() -> torch.device:
    number = int(os.environ.get("LOCAL_RANK", 0)) if size() > 1 else 0
    if number >= torch.cuda.device_count():
        raise InputError("Each process needs a GPU of its own. Lower --nproc-per-node.")
    torch.cuda.set_device(number)
    return torch.device("cuda", number)


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def broadcast(value: T) -> T:
    """The value that the leader gave. Every process must call this at the same point."""
    box: list[Any] = [value]
    if size() > 1:
        with _together():
            dist.broadcast_object_list(box, src=0)
    return value if rank() == 0 else box[0]


def packed(value: object) -> bytes:
    """A value with tensors, to broadcast. Plain pickling would bring them back on the leader's
    GPU in every process."""
    buffer = io.BytesIO()
    torch.save(value, buffer, pickle_protocol=pickle.HIGHEST_PROTOCOL)
    return buffer.getvalue()


def unpacked(message: bytes, device: torch.device) -> Any:
    """What was on the leader's GPU, which is its machine's first, arrives on `device`."""
    return torch.load(io.BytesIO(message), {"cuda:0": str(device)}, weights_only=False)


def share(batch: Ints) -> Ints:
    """Never empty: with too few rows, some processes take the same."""
    return batch[rank() % len(batch) :: size()]


def average(weights: Iterable[Tensor]) -> None:
    """Replace each gradient with its mean over the processes."""
    if size() == 1:
        return
    dense = []
    for weight in weights:
        if weight.grad is not None and weight.grad.is_sparse:  # NCCL cannot add these.
            weight.grad = _summed(weight.grad.coalesce().cpu()).to(weight.device) / size()
        elif weight.requires_grad:
            dense.append(weight)
    grads = [torch.zeros_like(own) if own.grad is None else own.grad for own in dense]
    total = _summed(torch.cat([grad.flatten() for grad in grads]))
    parts = total.div_(size()).split([own.numel() for own in dense])
    for weight, part in zip(dense, parts, strict=True):
        weight.grad = part.view_as(weight)


def _summed(own: Tensor) -> Tensor:
    with _together():
        dist.all_reduce(own, group=_gpus() if own.is_cuda else None)
    return own


@cache
def _gpus() -> Any:
    """NCCL may not notice a dead process, so this keeps its own time-out of minutes."""
    return dist.new_group(backend="nccl")


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise InputError(f"Another process of this training stopped: {error}") from error
