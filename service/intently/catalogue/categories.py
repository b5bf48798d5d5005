"""The fields that say what kind of thing an item is."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Final

import numpy as np

from intently.catalogue.index import CatalogueIndex
from intently.domain.items import values_of
from intently.util.arrays import Bools, Ints
from intently.util.slices import pausing

_KINDS: Final = re.compile("categor|genre|department|type|class|tag|topic|section")
"""Fields that say what an item is, as a brand or a colour does not."""


def categories_of(rows: Sequence[int], index: CatalogueIndex) -> list[list[tuple[str, str]]]:
    """For each item, the fields that say what it is, with each of their texts."""
    items = [index.catalogue.items.listed.get(index.vocabulary.item_ids[row], {}) for row in rows]
    fields = [field for field in dict.fromkeys(chain(*items)) if _KINDS.search(field.lower())]
    return [
        [(f, value) for f in fields for value in values_of(item.get(f)) if isinstance(value, str)]
        for item in pausing(items)
    ]


def is_same_kind(items: Ints, rows: Ints, index: CatalogueIndex) -> Bools:
    """Whether each of `rows` has the narrowest category of one of the `items`."""
    share, narrowest = index.vocabulary.text_index.share, dict[str, set[str]]()
    for categories in filter(None, categories_of(items.tolist(), index)):
        field, value = min(categories, key=lambda pair: share("=".join(pair)) or 1)
        narrowest.setdefault(field, set()).add(value)
    listed, item_ids = index.catalogue.items.listed, index.vocabulary.item_ids
    is_same = np.zeros(len(rows), np.bool_)
    for field, values in narrowest.items():
        cells = (listed.get(item_ids[row], {}).get(field) for row in rows.tolist())
        is_same |= np.fromiter((not values.isdisjoint(values_of(cell)) for cell in cells), np.bool_)
    return is_same
