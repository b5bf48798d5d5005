"""Numbers as spreadsheets write them."""

import polars as pl


def plain_numbers(text: pl.Expr) -> pl.Expr:
    """1,234.5 and 1.234,5 and 1234,5 become 1234.5. 1,299 could be either, and stays as it is."""
    return (
        pl.when(text.str.contains(r"^-?\d{1,3}(,\d{3})+\.\d+$"))
        .then(text.str.replace_all(",", ""))
        .when(text.str.contains(r"^-?(\d{1,3}(\.\d{3})+,\d+|\d+,(\d\d?|\d{4,}))$"))
        .then(text.str.replace_many([".", ","], ["", "."]))
        .otherwise(text)
    )
