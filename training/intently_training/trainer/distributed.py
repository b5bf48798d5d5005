"""Data-parallel training with several processes, as `torchrun` starts them.

Rank 0 is the leader, and alone reads the home, evaluates and publishes. It broadcasts each task
that is to be fitted. Every process then takes a shard of each batch, and all average their
gradients. With the default loss, the steps are those of one process; a loss with in-batch negatives
has only its shard's.
"""

import io
import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from importlib import import_module
from typing import Any, Final

import torch
import torch.distributed as dist
from torch import Tensor

from intently.errors import InputError
from intently.util.arrays import Ints

_LONGEST_WAIT: Final = timedelta(days=1)
"""How long a process waits while the leader works alone. It can be generous, as Gloo ends the wait
at once if a process dies."""


@contextmanager
def process_group() -> Iterator[None]:
    """Join the process group for the length of the block. A lone process does nothing."""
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


def local_gpu() -> torch.device:
    """Select and return this process's GPU."""
    number = int(os.environ.get("LOCAL_RANK", 0)) if world_size() > 1 else 0
    if number >= torch.cuda.device_count():
        raise InputError("Each process needs a GPU of its own. Lower --nproc-per-node.")
    torch.cuda.set_device(number)
    return torch.device("cuda", number)


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def broadcast[T](value: T) -> T:
    """The value that the leader gave. Every process must call this at the same point."""
    box: list[Any] = [value]
    if world_size() > 1:
        with _peer_errors():
            dist.broadcast_object_list(box, src=0)
    return value if rank() == 0 else box[0]


def serialise(value: object) -> bytes:
    """Serialise a value with tensors, to broadcast. Plain pickling would bring them back on the
    leader's GPU in every process."""
    buffer = io.BytesIO()
    torch.save(value, buffer, pickle_protocol=pickle.HIGHEST_PROTOCOL)
    return buffer.getvalue()


def deserialise(message: bytes, device: torch.device) -> Any:
    """Deserialise a broadcast value, moving tensors from the leader's GPU to `device`."""
    return torch.load(io.BytesIO(message), {"cuda:0": str(device)}, weights_only=False)


def shard(batch: Ints) -> Ints:
    """This process's shard of a batch. It is never empty: with too few rows, some processes take
    the same."""
    return batch[rank() % len(batch) :: world_size()]


def average_gradients(weights: Iterable[Tensor]) -> None:
    """Replace each gradient with its mean over the processes."""
    if world_size() == 1:
        return
    dense = []
    for weight in weights:
        if weight.grad is not None and weight.grad.is_sparse:  # NCCL cannot add these.
            weight.grad = _all_reduce(weight.grad.coalesce().cpu()).to(weight.device) / world_size()
        elif weight.requires_grad:
            dense.append(weight)
    grads = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in dense]
    total = _all_reduce(torch.cat([grad.flatten() for grad in grads]))
    parts = total.div_(world_size()).split([weight.numel() for weight in dense])
    for weight, part in zip(dense, parts, strict=True):
        weight.grad = part.view_as(weight)


def _all_reduce(tensor: Tensor) -> Tensor:
    with _peer_errors():
        dist.all_reduce(tensor, group=_nccl_group() if tensor.is_cuda else None)
    return tensor


@cache
def _nccl_group() -> Any:
    """The NCCL group. NCCL may not notice a dead process, so it keeps its default time-out of
    minutes."""
    return dist.new_group(backend="nccl")


@contextmanager
def _peer_errors() -> Iterator[None]:
    """Report a failed collective operation as another process having stopped."""
    try:
        yield
    except RuntimeError as error:
        raise InputError(f"Another process of this training stopped: {error}") from error
