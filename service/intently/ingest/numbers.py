"""Parsing numbers with locale-specific separators, as spreadsheets write them."""

import polars as pl

_DECIMAL_COMMA = r"^-?(\d{1,3}(\.\d{3})+,\d+|0,\d+|\d+,(\d\d?|\d{4,}))$"
_DECIMAL_POINT = r"^-?(\d{1,3}(,\d{3})+\.\d+|0\.\d+|\d+\.(\d\d?|\d{4,}))$"
_EITHER = r"^-?\d{1,3}([.,]\d{3})+$"


def plain_numbers(cells: pl.Series) -> pl.Series:
    """1,234.5 and 1.234,5 and 1234,5 become 1234.5. 1,299 and 1.299 stay as they are, unless the
    other cells have decimal commas only."""
    has_comma, has_point = map(cells.str.contains, (_DECIMAL_COMMA, _DECIMAL_POINT))
    if has_comma.any() and not has_point.any():
        has_comma |= cells.str.contains(_EITHER)
    plain = pl.when(has_comma).then(cells.str.replace_many([".", ","], ["", "."]))
    return pl.select(
        plain.when(has_point).then(cells.str.replace_all(",", "")).otherwise(cells)
    ).to_series()
