import torch

from intently_training.retriever.model import Steps


def steps_of(items):
    """Unpadded steps, of no particular kind or gap."""
    shape = items.shape[:2]
    return Steps(
        items, torch.zeros(*shape, 2, dtype=torch.long), torch.ones(shape, dtype=torch.bool)
    )


def floats(values):
    return torch.tensor(values, dtype=torch.float32)
