"""Caps: at most so many items of a list for each value of a field."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from intently.catalogue.catalogue import Catalogue
from intently.domain.filters import Filter, Test
from intently.util.slices import pausing


class Caps:
    def __init__(self, catalogue: Catalogue, most: Mapping[str, int]) -> None:
        """`most` has the cap of each capped field."""
        self.most, self._catalogue = most, catalogue
        self._counts: Counter[tuple[str, str]] = Counter()

    def admit(self, item_id: str) -> bool:
        """Count an item towards the caps, unless one of them is full."""
        keys, counts = self._catalogue.keys, self._counts
        values = {(field, value) for field in self.most for value in keys(item_id, field)}
        if any(counts[field, value] >= self.most[field] for field, value in values):
            return False
        for value in values:
            counts[value] += 1
        return True

    def unfilled(self) -> Filter:
        """A filter that passes the items which no cap stops yet."""
        full: dict[str, set[str]] = defaultdict(set)
        for (field, value), count in pausing(self._counts.items()):
            if count >= self.most[field]:
                full[field].add(value)
        return tuple(Test(field, "not_in", frozenset(values)) for field, values in full.items())
