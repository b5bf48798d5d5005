"""The items that a model is trained on: their rows, and their content features."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from intently.bundle.steps import MOST_EVENT_TYPES
from intently.bundle.vocabulary import Vocabulary
from intently.domain.events import VIEW
from intently.domain.items import Items, content
from intently.domain.log import is_item_interest
from intently.errors import InputError
from intently.util.arrays import Floats, Ints
from intently_training.data.attributes import attribute_ids, item_groups
from intently_training.data.neighbours import text_neighbours
from intently_training.data.text import Content, content_of, index_terms
from intently_training.data.usable import is_interest


class TrainingItems:
    """The items of the log and the item file. Arrays are in the order of the vocabulary's rows, in
    which available items come first."""

    def __init__(
        self,
        log: pl.DataFrame,
        items: Items | None,
        searches: bool = True,
        types: Sequence[str] = (),
    ) -> None:
        """`types` are event types that keep their numbers from an earlier model."""
        items = items or Items()
        all_ids = {*log.filter(is_item_interest())["item_id"].unique(), *items.listed}
        item_ids = sorted(all_ids, key=lambda item_id: (not items.is_available(item_id), item_id))
        if not (offered := sum(map(items.is_available, item_ids))) and item_ids:
            raise InputError("No item in the catalogue is available, so none can be recommended.")
        self._items = [items.listed.get(item_id, {}) for item_id in item_ids]
        inverted_index, self._terms = index_terms(self._items)
        type_counts = log.filter(is_interest()).group_by("type").len()
        commonest = type_counts.sort(["len", "type"], descending=True)["type"]
        types = list(dict.fromkeys([*types, *commonest]))[:MOST_EVENT_TYPES] or [VIEW]
        self._text_neighbours: tuple[Ints, Floats] | None = None
        self.vocabulary = Vocabulary(item_ids, offered, types, inverted_index, searches)

    def __len__(self) -> int:
        return len(self._items)

    @cached_property
    def content(self) -> Content | None:
        """The items' TF-IDF and LSA vectors, or None if no two items share a term."""
        return content_of(self._terms)

    @cached_property
    def attributes(self) -> list[Ints]:
        """One table [items, values] of value ids for each categorical field; 0 is padding."""
        if tables := attribute_ids(self._items):
            return tables
        raise InputError(
            "This model needs attributes that items share. Give --items a file with a column such "
            "as categories or brand, or choose another preset."
        )

    @cached_property
    def groups(self) -> Ints:
        """[items, G] Group ids by title prefix and by attribute; 0 if an item is alone."""
        return item_groups(self._items)

    def texts(self) -> list[str]:
        """Each item's text and attribute values as one string, which is empty if it has none."""
        return [", ".join(value for _, value in content(item)) for item in self._items]

    def text_neighbours(self, count: int) -> tuple[Ints, Floats]:
        """Each item's nearest rows by text, and their cosines. They are found only once."""
        assert self.content
        if self._text_neighbours is None:
            self._text_neighbours = text_neighbours(self.content, count)
        return self._text_neighbours
