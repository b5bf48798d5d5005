"""Reading a column of times, as `parse_time` reads one."""

import polars as pl

from intently.contract.events import COMPACT_DATE, EPOCH_UNITS, LAST_TIME

_ISO_FORMS = (
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M%#z",
    "%Y-%m-%dT%H:%M",
)


def parse_times(values: pl.Series) -> pl.Series:
    """Microseconds since 1970, null where a value is not one of TIME_FORMS."""
    if isinstance(values.dtype, pl.Datetime | pl.Date):
        times = values.dt.epoch("us")
    else:
        # The first few settle it for almost every file, without turning all numbers into text.
        if all(
            own.cast(pl.String).str.contains(COMPACT_DATE).all() for own in (values[:9], values)
        ):
            values = values.cast(pl.String).str.replace(COMPACT_DATE, "${1}-${2}-${3}")
        times = _from_numbers(values.cast(pl.Float64, strict=False))
        if values.dtype == pl.String and times.has_nulls():
            times = _from_iso(values, times)
    return pl.select(pl.when(times.is_between(0, LAST_TIME, "left")).then(times)).to_series()


def _from_numbers(numbers: pl.Series) -> pl.Series:
    scaled = pl.coalesce(pl.when(numbers < bound).then(unit) for bound, unit in EPOCH_UNITS)
    return pl.select((scaled * numbers).round().cast(pl.Int64, strict=False)).to_series()


def _from_iso(values: pl.Series, times: pl.Series) -> pl.Series:
    # Warehouses put a space for the T, or before the zone, and some write UTC for Z.
    text = values.str.replace(r"^(\d{4}-\d\d-\d\d) ", "${1}T").str.replace(" ?UTC$", "Z")
    text = text.str.replace(" ", "", literal=True).set(~values.str.contains(r"^\d{4}-"), None)
    for form in _ISO_FORMS:
        unread = text.set(times.is_not_null(), None)
        parsed = unread.str.to_datetime(form, time_unit="us", strict=False, cache=False)
        times = times.fill_null(parsed.dt.epoch("us"))
    return times
