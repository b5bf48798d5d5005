"""Training with several processes, as `torchrun` starts them.

The first process is the leader, and alone reads the home, evaluates and publishes. It sends the
others each task that is to be fitted. Every process then takes a share of each batch, and all
average their gradients, so the steps are those that one process would take.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Final, TypeVar

import torch
from torch import Tensor, distributed

from intently.contract.arrays import Ints
from intently.contract.errors import InputError

_LONGEST_WAIT: Final = timedelta(days=1)
"""For the leader's other work. A process that dies ends the wait at once."""

T = TypeVar("T")


@contextmanager
def joined() -> Iterator[None]:
    """Does nothing in a lone process. Gloo carries what is on the CPU, and NCCL what is on GPUs."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    backend = "gloo"
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        backend = "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=_LONGEST_WAIT)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def leaders(value: T) -> T:
    """The value that the leader gave. Every process must call this at the same point."""
    box: list[Any] = [value]
    if size() > 1:
        try:
            distributed.broadcast_object_list(box, src=0, device=torch.device("cpu"))
        except RuntimeError as error:
            raise InputError("Another process of this training stopped. See its output.") from error
    return value if rank() == 0 else box[0]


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
            distributed.all_reduce(total := weight.grad.coalesce().cpu())
            weight.grad = total.to(weight.device) / size()
        elif weight.requires_grad:
            dense.append(weight)
    grads = [torch.zeros_like(own) if own.grad is None else own.grad for own in dense]
    distributed.all_reduce(total := torch.cat([grad.flatten() for grad in grads]))
    parts = total.div_(size()).split([own.numel() for own in dense])
    for weight, part in zip(dense, parts, strict=True):
        weight.grad = part.view_as(weight)
