"""Features that relate each candidate to each of the newest steps.

Each is written in place, as copying it would take longer than working it out.
"""

import numpy as np

from intently.engine.features.base import Inputs, feature
from intently.engine.linking import linked
from intently.util.arrays import BYTE_SCALE, Floats


@feature("pair", 4)
def similarity(out: Floats, inputs: Inputs) -> None:
    """The cosines of the embeddings and of the texts, and their fourth powers, which tell "nearly
    the same" from "related"."""
    batch, text = inputs.batch, inputs.model.vectors.text
    np.matmul(inputs.step_embeddings, batch.embeddings.swapaxes(1, 2), out=out[:, :, 0])
    step_texts = inputs.steps.vectors(text) / BYTE_SCALE**2
    np.matmul(step_texts, text(batch.rows).astype(np.float32).swapaxes(1, 2), out=out[:, :, 1])
    np.square(np.square(out[:, :, :2]), out=out[:, :, 2:])


@feature("pair")
def same_item(out: Floats, inputs: Inputs) -> None:
    for user, pending in enumerate(inputs.batch.lists):
        if pending.may_repeat:
            out[user, :, 0] = inputs.steps.rows[user, :, None] == inputs.batch.rows[user]


@feature("pair", lambda ranking: ranking.groups.shape[1])
def shared_groups(out: Floats, inputs: Inputs) -> None:
    """For each way of grouping items, such as by brand: the group's IDF, if the two share it."""
    ranking, proxies = inputs.ranking, inputs.model.vectors.proxies
    steps, candidates = proxies(inputs.steps.rows), proxies(inputs.batch.rows)
    groups = ranking.groups.take(candidates, axis=0).swapaxes(1, 2).copy()
    is_shared = ranking.groups.take(steps, axis=0)[..., None] == groups[:, None]
    idf = ranking.rarities.take(steps, axis=0) * (inputs.steps.rows >= 0)[..., None]
    np.multiply(is_shared, idf[..., None], out=out)


@feature("pair", lambda ranking: ranking.links.shape[-1])
def neighbour_links(out: Floats, inputs: Inputs) -> None:
    """How a step's item is linked to the candidate in the bundle's own table of neighbours."""
    links, proxies = inputs.ranking.links, inputs.model.vectors.proxies
    if not links.size:
        return
    rows, candidates = proxies(inputs.steps.rows), proxies(inputs.batch.rows)
    candidates[inputs.batch.rows < 0] = -1
    neighbours = inputs.ranking.neighbours.take(rows, axis=0)
    neighbours[inputs.steps.rows < 0] = -1
    users, steps, cells, places = linked(neighbours, candidates, len(links), blank=-1)
    entries = rows[users, steps] * np.intp(links.shape[1]) + cells
    out[users, steps, :, places] = links.reshape(-1, links.shape[-1]).take(entries, axis=0)
    # A new item has its proxy's links, and the two may both be candidates.
    for user in np.flatnonzero((inputs.batch.rows >= len(links)).any(axis=1)):
        order = candidates[user].argsort(kind="stable")
        last = order[candidates[user, order].searchsorted(candidates[user], "right") - 1]
        out[user] = out[user].take(last, axis=-1)
