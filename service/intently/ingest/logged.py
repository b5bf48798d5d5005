"""What a log says of its items: their titles and prices, and which are only fees."""

import re
from typing import Final

import polars as pl

from intently.domain.log import is_item_interest
from intently.errors import counted
from intently.ingest.layout import ITEMS
from intently.ingest.tables import Table

_FEE: Final = re.compile(
    r"((dotcom|next day|standard|express|free|international|extra) )?"
    r"(postage|carriage|shipping|delivery|freight|packing|handling)"
    r"( (costs?|protection|insurance|(and|&) (packing|packaging|handling)))?"
    r"|(\S+ ){0,3}(fees?|charges?|surcharge|commission)"
    r"|manual|discount|samples|tip|rounding|adjust(ment| bad debt)",
    re.IGNORECASE,
)
"""A whole title. A carriage lantern is no fee."""
_FEES_SHOWN: Final = 12


def logged_items(table: Table) -> pl.DataFrame:
    """A row for each item of interest that has a title: its commonest title, its median price and
    its newest other values. Empty if the log has no titles."""
    names = [name for name in table.rows.columns if name.startswith(ITEMS)]
    if f"{ITEMS}title" not in names:
        return pl.DataFrame(schema={"item_id": pl.String, "title": pl.String})
    rows = table.rows.lazy().filter(is_item_interest())
    titles = rows.select("item_id", title=pl.col(f"{ITEMS}title").cast(pl.String)).drop_nulls()
    commonest = titles.group_by("item_id", "title").len().sort("len", "title").group_by("item_id")
    values = {"price": pl.col("price").filter(pl.col("price") > 0).median().round(4)}
    values |= {name.removeprefix(ITEMS): pl.col(name).drop_nulls().last() for name in names}
    del values["title"]
    others = rows.group_by("item_id").agg(**values)
    return commonest.agg(pl.last("title")).join(others, "item_id").sort("item_id").collect()


def without_fees(table: Table, items: pl.DataFrame, skips: bool) -> pl.DataFrame:
    """Point out the items that look like fees, and if it `skips` them, drop their rows. Returns the
    `items`, with those marked unavailable, in case the home has their events already."""
    sold = table.rows.lazy().filter(pl.col("line") == 1).select("item_id").unique().collect()
    titles = dict.fromkeys(sold["item_id"])
    titles |= dict(items.select("item_id", "title").iter_rows())
    fees = sorted(item_id for item_id, title in titles.items() if _FEE.fullmatch(title or item_id))
    if not fees:
        return items
    is_fee = pl.col("item_id").is_in(fees)
    shown = ", ".join(f"{fee} ({titles[fee] or 'no title'})" for fee in fees[:_FEES_SHOWN])
    if skips:
        table.skip(is_fee, f"of fees, {shown}")
        return items.with_columns(available=pl.when(is_fee).then(False))
    rows = counted(table.rows.filter(is_fee).height, "row")
    table.notes.append(
        f"These look like fees rather than products, in {rows}: {shown}. "
        "To leave them out, add --skip-fees."
    )
    return items
