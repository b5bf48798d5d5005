"""Parsing numbers as spreadsheets and shops write them, with separators and currencies."""

import polars as pl

_CODES = "USD|EUR|GBP|CHF|CAD|AUD|NZD|JPY|CNY|INR|SEK|NOK|DKK|PLN|CZK|BRL|MXN"
_CURRENCY = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{_CODES}|kr\.?|zł)"
_PRICE = rf"^(-?)(?:{_CURRENCY}\s?(-?[\d.,\s']+)|([\d.,\s']+?)\s?{_CURRENCY})$"
_ANY_CODE = r"^([\d.,\s']+?)\s[A-Z]{3}$"
_NEGATIVE = r"^(?:\((.+)\)|(.*\d)-|[\x{2212}\x{2013}](.+))$"
"""As accountants and typesetters write it: (6), 6- or with a long minus sign."""
_EXPONENT = r"^-?[\d.]+[eE][+-]?\d\d?$"
_SPACED = r"^-?\d{1,3}([\s'\x{2019}]\d{3})+([.,]\d+)?$"
_DECIMAL_COMMA = r"^-?(\d{1,3}(\.\d{3})+,\d+|0?,\d+|\d+,(\d\d?|\d{4,}))$"
_DECIMAL_POINT = r"^-?(\d{1,3}(,\d{3})+\.\d+|0?\.\d+|\d+\.(\d\d?|\d{4,}))$"
_EITHER = r"^-?\d{1,3}([.,]\d{3})+$"


def plain_numbers(cells: pl.Series, are_amounts: bool = False) -> pl.Series:
    """1,234.5 and 1.234,5 and €1 234,5 become 1234.5. 1,299 and 1.299 stay as they are, unless the
    other cells have decimal commas only, or they `are_amounts` beside decimal points."""
    distinct = cells.drop_nulls().unique()
    text = distinct
    if are_amounts:
        text = text.str.normalize("NFKC").str.replace(_NEGATIVE, "-${1}${2}${3}")
        text = text.str.replace(_ANY_CODE, "${1}")
        exact = text.cast(pl.Float64, strict=False).cast(pl.String)
        text = exact.zip_with(text.str.contains(_EXPONENT), text)
    text = text.str.replace(_PRICE, "${1}${2}${3}")
    is_spaced = text.str.contains(_SPACED) & (are_amounts or text.str.contains("[.,]"))
    text = text.str.replace_all(r"[\s'\x{2019}]", "").zip_with(is_spaced, text)
    has_comma, has_point = map(text.str.contains, (_DECIMAL_COMMA, _DECIMAL_POINT))
    if has_comma.any() and not has_point.any():
        has_comma |= text.str.contains(_EITHER)
    elif are_amounts and has_point.any() and not has_comma.any():
        has_point |= text.str.contains(_EITHER)
    text = text.str.replace_many([".", ","], ["", "."]).zip_with(has_comma, text)
    text = text.str.replace_all(",", "").zip_with(has_point, text)
    text = text.str.replace(r"^(-?)\.(\d+)$", "${1}0.${2}")
    is_changed = (text != distinct) & text.cast(pl.Float64, strict=False).is_not_null()
    return cells.replace(distinct.filter(is_changed), text.filter(is_changed))
