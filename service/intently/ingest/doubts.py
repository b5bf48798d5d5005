"""Stopping an import that would misread a file, and naming the option that settles it.

Each check is of a column that the mapping leaves unused, or of ids that cannot be right. The shares
and counts are round values, chosen by judgement.
"""

import re
import shlex
from collections.abc import Collection
from typing import Final

import polars as pl

from intently.errors import InputError
from intently.ingest import cells
from intently.ingest.choosing import option
from intently.ingest.layout import Layout
from intently.ingest.mapping import plain
from intently.ingest.tables import Table

_LIKE_A_TIME: Final = re.compile(r"time|date|tstamp|(^|_)(ts|at|when|day)$", re.IGNORECASE)
_LIKE_STOCK: Final = re.compile(
    r"stock|inventor|availab|onhand|^(qty|quantity)$"
    r"|^(is|product|item)?(status|active|enabled|published|visible|online)$"
)
_LIKE_A_GROUP: Final = re.compile(
    r"(parent|master|itemgroup|variantgroup)(id|sku|asin|code|item|product|productid)?$"
    r"|^(handle|variantof|groupcode|stylecode|styleid)$"
)
_LIKE_A_VISITOR: Final = re.compile("session|cookie|visitor|anonym|pseudo|domainuserid|deviceid")
_NOBODY: Final = re.compile(r"-1|[0.-]+|guest|anon(ymous)?|unknown|nobody", re.IGNORECASE)


def check_log_columns(table: Table, unused: pl.DataFrame, layout: Layout) -> None:
    """`unused` has the file's columns that no field of the `table` comes from."""
    named_times = [name for name in unused.columns if _LIKE_A_TIME.search(name)]
    finest = cells.finest_times(unused)
    if "timestamp" not in table.rows and "timestamp" not in layout.columns:
        if likely := finest or named_times:
            raise InputError(
                f"{table.name} has no timestamp column, but {likely[0]} looks like one. Add "
                f"{option('timestamp', likely[0])} to use it, or --column timestamp= to keep the "
                "rows' order."
            )
    elif "timestamp" in table.rows and "order" not in table.rows:
        is_finer = bool(finest) and not cells.has_only_dates(unused[finest[0]])
        if (
            is_finer
            and "timestamp" not in layout.columns
            and cells.has_only_dates(table.rows["timestamp"])
        ):
            raise InputError(
                f"In {table.name}, the timestamps are only dates, but {finest[0]} has times. Add "
                f"{option('timestamp', finest[0])} to use it, or "
                f"{option('timestamp', table.mapping.events['timestamp'][0].path)} to keep them."
            )
        if named_times:
            table.notes.append(
                f"{named_times[0]} looks like a time too. To order rows of equal time by it, add "
                f"{option('order', named_times[0])}."
            )
    has_types = "type" in table.rows and cells.has_event_types(table.rows["type"])
    if not has_types and "type" not in layout.columns:
        for column in filter(cells.has_event_types, unused):
            kept = table.mapping.events["type"][0].path if "type" in table.rows else ""
            raise InputError(
                f"In {table.name}, {column.name} looks like the event type: {_shown(column)}. Add "
                f"{option('type', column.name)} to use it, or {option('type', kept)} not to."
            )


def check_item_ids(table: Table, layout: Layout) -> None:
    if layout.split_items is None and (mark := cells.list_separator(table.rows["item_id"])):
        raise InputError(
            f"In {table.name}, a cell of item_id seems to hold several: "
            f"{_shown(table.rows['item_id'])}. Add --split-items {shlex.quote(mark)} for an event "
            "each, or --split-items= if each cell is one id."
        )


def check_users(table: Table, unused: Collection[str], layout: Layout) -> None:
    """Refuse a log in which one id may stand for many strangers, or most rows for nobody."""
    users = table.rows["user_id"]
    visitors = [name for name in unused if _LIKE_A_VISITOR.search(plain(name))]
    remedy = (
        f"To use {visitors[0]} for those, add {option('anonymous_id', visitors[0])}."
        if visitors
        else ""
    )
    if visitors and 2 * users.null_count() > len(users) and "anonymous_id" not in layout.columns:
        raise InputError(
            f"Most rows of {table.name} have no user. {remedy} To skip them, add --column "
            "anonymous_id="
        )
    some = cells.sample(users)
    if "user_id" in layout.columns or some.is_empty():
        return
    (user, most), *others = some.value_counts(sort=True).rows()
    if _NOBODY.fullmatch(user):
        is_suspect = most > max(len(some) / 20, 3 * (others[0][1] if others else 0), 2)
    else:
        is_suspect = len(others) >= 20 and most > max(len(some) / 5, 10 * others[0][1])
    if is_suspect:
        column = table.mapping.events.get("user_id") or table.mapping.events["anonymous_id"]
        raise InputError(
            f"In {table.name}, {most / len(some):.0%} of the rows have the user {user}. If that "
            f"stands for nobody, add --null-user={shlex.quote(user)}. {remedy + ' ' * bool(remedy)}"
            f"If it is one person, add {option('user_id', column[0].path)}."
        )


def check_item_columns(table: Table, unused: pl.DataFrame, layout: Layout) -> None:
    """`unused` has the item file's columns that would be mere attributes."""
    chosen = layout.chosen("items")
    is_settled = "available" in table.rows or "available" in chosen
    if not is_settled and (names := [column.name for column in unused if _has_sold_out(column)]):
        raise InputError(
            f"In {table.name}, going by {' and '.join(names)}, some items are not on offer. Add "
            f"{option('items.available', ','.join(names))} to keep those out of lists, or "
            "--column items.available= to offer them all."
        )
    if not table.rows["group_id"].count() and "group_id" not in chosen:
        for column in unused:
            if _has_groups(column, table.rows["item_id"]):
                raise InputError(
                    f"In {table.name}, {column.name} seems to group variants. Add "
                    f"{option('items.group_id', column.name)} for one of a group in each list, or "
                    "--column items.group_id= to treat each as a product."
                )


def _has_sold_out(column: pl.Series) -> bool:
    if not len(values := cells.sample(column)):
        return False
    is_named = _LIKE_STOCK.search(plain(column.name))
    if not is_named and not values.str.contains(r"(?i)(in|out.?of).?stock$|^sold.?out$").any():
        return False
    words = column.cast(pl.String).drop_nulls().unique().to_frame("word")
    is_offered = words.select(cells.availability(pl.col("word"))).to_series()
    return 2 * is_offered.count() >= len(is_offered) and not is_offered.all()


def _has_groups(column: pl.Series, item_ids: pl.Series) -> bool:
    """Whether a column is named like a group and has shared values, or holds other items' ids."""
    if not len(values := cells.sample(column)):
        return False
    texts = column.cast(pl.String)
    names_others = texts.is_in(item_ids.implode()) & (texts != item_ids)
    if _LIKE_A_GROUP.search(plain(column.name)):
        return bool(texts.drop_nulls().is_duplicated().any() or names_others.any())
    is_shared = texts.drop_nulls().is_duplicated().any()
    are_ids = texts.drop_nulls().is_in(item_ids.implode()).all() and names_others.any()
    return bool(is_shared and are_ids and not values.str.contains(r"^\d+$").all())


def _shown(column: pl.Series) -> str:
    return ", ".join(value[:40] for value in cells.sample(column).unique(maintain_order=True)[:4])
