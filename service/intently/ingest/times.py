"""Parsing a column of times: the forms that the API takes, and local dates such as 01/02/2024."""

from typing import Literal

import polars as pl

from intently.domain.events import COMPACT_DATE, EPOCH_UNITS, LAST_TIME
from intently.ingest.layout import DateOrder

LOCAL_DATE = r"^(\d\d?)[/.-](\d\d?)[/.-](\d{4}),?"
_COMPACT = COMPACT_DATE.replace("$", r"([0-2]\d[0-5]\d)?$")
"""Matches 20261005, and 202610050331 too, which is not read but must not pass for milliseconds."""
_USUAL_FORMS = {
    r"T[\d:]{8}Z": "%Y-%m-%dT%H:%M:%SZ",
    r"T[\d:]{8}\.\d{3}Z": "%Y-%m-%dT%H:%M:%S%.3fZ",
    r" [\d:]{8}": "%Y-%m-%d %H:%M:%S",
    r" [\d:]{8}\.\d{3}": "%Y-%m-%d %H:%M:%S%.3f",
}
"""What follows the date, and a form of fixed width for it, which polars reads far more quickly."""
_ISO_FORMS = (
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M%#z",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%dT%I:%M:%S%p",
    "%Y-%m-%dT%I:%M%p",
)


def parse_times(values: pl.Series, order: DateOrder | None = None) -> pl.Series:
    """Microseconds since 1970, null where a value is neither one of TIME_FORMS nor, with an
    `order`, a LOCAL_DATE."""
    if isinstance(
        values.dtype, pl.Datetime
    ):  # By its number, as its zone may be one such as +05:30.
        times = values.to_physical().cast(pl.Datetime(values.dtype.time_unit)).dt.epoch("us")
    elif values.dtype == pl.Date:
        times = values.dt.epoch("us")
    else:
        numbers = values.cast(pl.Float64, strict=False)
        if _are_compact_dates(numbers.drop_nulls()):
            values = values.cast(pl.String).str.strip_suffix(".0")
            values = values.str.replace(COMPACT_DATE, "${1}-${2}-${3}")
            numbers = numbers.clear(len(numbers))
        times = _from_numbers(numbers)
        if values.dtype == pl.String and times.has_nulls():
            if order:
                iso = "${3}-${2}-${1}" if order == "day-first" else "${3}-${1}-${2}"
                values = values.str.replace(LOCAL_DATE, iso)
            times = _from_iso(values, times)
    return pl.select(pl.when(times.is_between(0, LAST_TIME, "left")).then(times)).to_series()


def date_order(values: pl.Series) -> DateOrder | Literal["ambiguous"] | None:
    """Day-first or month-first, as some dates show. None unless most look like 01/02/2024."""
    texts = values.drop_nulls()
    if texts.dtype != pl.String or 2 * texts[:100].str.contains(LOCAL_DATE).sum() <= len(
        texts[:100]
    ):
        return None
    parts = texts.unique().str.extract_groups(LOCAL_DATE).struct.unnest().cast(pl.Int32)
    day_first, month_first, _ = parts.select((pl.all() > 12).any()).row(0)
    if day_first == month_first:
        return "ambiguous"
    return "day-first" if day_first else "month-first"


def _are_compact_dates(numbers: pl.Series) -> bool:
    """Whether most numbers are dates such as 20261005. A sample is tested first, so that other
    files need not be cast to text."""
    return all(
        2 * sample.cast(pl.Int64, strict=False).cast(pl.String).str.contains(_COMPACT).sum()
        > len(sample)
        for sample in (numbers[:99], numbers)
    )


def _from_numbers(numbers: pl.Series) -> pl.Series:
    scaled = pl.coalesce(pl.when(numbers < bound).then(unit) for bound, unit in EPOCH_UNITS)
    return pl.select((scaled * numbers).round().cast(pl.Int64, strict=False)).to_series()


def _from_iso(values: pl.Series, times: pl.Series) -> pl.Series:
    """Fill in the `times` that are null. The usual forms come first, as tidying takes longer."""
    for pattern, form in _USUAL_FORMS.items():
        if values[:100].str.contains(rf"^\d{{4}}-\d\d-\d\d{pattern}$").all():
            has_century = values.str.contains(r"^\d{4}-").fill_null(False)  # %Y takes 24 too.
            times = _filled(times, values.set(~has_century, None), form)
    if not (unread := values.filter(times.is_null()).drop_nulls().unique()).len():
        return times
    # Warehouses put a space for the T, or before the zone, and some write UTC for Z.
    text = unread.str.replace(r"^(\d{4})[/-](\d\d?)[/-](\d\d?)[ T]?", "${1}-${2}-${3}T")
    text = (
        text.str.replace(" ?UTC$", "Z").str.replace_all(" ", "", literal=True).str.strip_suffix("T")
    )
    text, found = text.set(~text.str.contains(r"^\d{4}-"), None), times.clear(len(text))
    for form in _ISO_FORMS:
        found = _filled(found, text, form)
    return times.fill_null(values.replace_strict(unread, found, default=None))


def _filled(times: pl.Series, texts: pl.Series, form: str) -> pl.Series:
    if not times.has_nulls():
        return times
    unread = texts.set(times.is_not_null(), None)
    parsed = unread.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    return times.fill_null(parsed.dt.epoch("us"))
