"""Features that relate each candidate to each of the newest steps.

Each is written in place, as copying it would take longer than working it out.
"""

import threading

import numpy as np

from intently.engine.features.base import Inputs, feature
from intently.util.arrays import BYTE_SCALE, Floats, Ints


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
    """Where a candidate is among a step's neighbours: how often it came after, before and near the
    step's item, and how alike their texts are."""
    links, proxies = inputs.ranking.links, inputs.model.vectors.proxies
    rows, candidates = proxies(inputs.steps.rows), proxies(inputs.batch.rows)
    candidates[inputs.batch.rows < 0] = len(links)
    neighbours = inputs.ranking.neighbours.take(rows, axis=0)
    places = np.arange(1, candidates.shape[1] + 1, dtype=np.int32)
    place_of = _scratch.places(len(links))
    linked, proxy_places = np.empty(neighbours.shape, np.int32), {}
    for user, candidate_rows in enumerate(candidates.astype(np.intp)):
        place_of[candidate_rows] = places
        linked[user] = place_of.take(neighbours[user])
        if len(inputs.model.vocabulary.item_ids) > len(links):  # A new item has its proxy's links.
            proxy_places[user] = place_of[candidate_rows] - 1
        place_of[candidate_rows] = 0
    found = ((linked > 0) & (inputs.steps.rows >= 0)[..., None]).ravel().nonzero()[0]
    users, steps, nth = np.unravel_index(found, linked.shape)
    entries = rows[users, steps] * np.intp(links.shape[1]) + nth
    strengths = links.reshape(-1, links.shape[-1]).take(entries, axis=0)
    out[users, steps, :, linked.take(found) - 1] = strengths
    for user, sources in proxy_places.items():
        out[user] = out[user].take(sources, axis=-1)


class _Scratch(threading.local):
    """Each row's place among one list's candidates, from 1, and 0 between uses. It is kept, since
    clearing a new one for each call would take time in proportion to the catalogue."""

    _places: Ints = np.zeros(0, np.int32)

    def places(self, items: int) -> Ints:
        if len(self._places) < items + 2:  # The padding of candidates, and of neighbours.
            self._places = np.zeros(items + 2, np.int32)
        return self._places


_scratch = _Scratch()
