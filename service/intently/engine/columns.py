"""One field of every item as arrays, which a filter's test scans."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any, Final

import numpy as np

from intently.contract.arrays import Bools
from intently.contract.filters import Test, key, magnitude
from intently.contract.items import Scalar, values_of

_COMPARE: Final = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


class Column:
    """An entry for each value of each item: the item's row, and the value's code."""

    def __init__(self, field: str) -> None:
        self._field = field
        self._rows = self._codes = np.empty(0, np.intp)
        self._code_of: dict[str, int] = {}
        self._magnitudes = np.empty(0)

    def update(self, cells: Mapping[int, Any]) -> None:
        """Give some rows new cells; None for none."""
        entries = [(row, value) for row, cell in cells.items() for value in values_of(cell)]
        kept = ~np.isin(self._rows, list(cells))
        rows = np.fromiter((row for row, _ in entries), np.intp)
        self._rows = np.append(self._rows[kept], rows)
        self._codes = np.append(self._codes[kept], self._coded(value for _, value in entries))

    @property
    def has_magnitudes(self) -> bool:
        return not np.isnan(self._magnitudes).all()

    def passing(self, test: Test, count: int) -> Bools:
        """[count] An item without the field passes `not_in` alone."""
        if isinstance(test.operand, frozenset):
            wanted = np.zeros(len(self._code_of), np.bool_)
            wanted[[self._code_of[text] for text in test.operand if text in self._code_of]] = True
        else:
            wanted = _COMPARE[test.operator](self._magnitudes, test.operand)
        passing = np.zeros(count, np.bool_)
        passing[np.compress(wanted[self._codes], self._rows)] = True
        return ~passing if test.operator == "not_in" else passing

    def _coded(self, values: Iterable[Scalar]) -> Any:
        codes, new = [], []
        for text in (key(self._field, value) for value in values):
            if text not in self._code_of:
                self._code_of[text] = len(self._code_of)
                new.append(magnitude(text))
            codes.append(self._code_of[text])
        self._magnitudes = np.append(self._magnitudes, new)
        return np.array(codes, np.intp)
