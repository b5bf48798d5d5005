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
from intently.ingest.layout import NOT, RETURNED, Layout
from intently.ingest.mapping import plain
from intently.ingest.tables import Table

_LIKE_A_TIME: Final = re.compile(r"\b(time|date|datetime|timestamp|tstamp)\b|\b(ts|at|when|day)$")
_OF_ANOTHER_TIME: Final = re.compile("ship|deliver|cancel|refund|birth|release|expir|due")
_LIKE_A_TYPE: Final = re.compile("behaviou?r(type)?|(event|action|activity|interaction)(type|code)")
_LIKE_A_RETURN: Final = re.compile(
    "(is|was|qty|quantity)?(refund|return|cancell?)(ed)?(at|on|date|flag|qty|quantity|amount)?"
)
_LIKE_A_COUNT_IN_STOCK: Final = re.compile(
    "(current|total|variant|units)?(stock|inventory|onhand|available|qty|quantity)"
    "(level|count|qty|quantity|onhand|available|instock)?"
)
_LIKE_AN_OFFER: Final = re.compile(
    "(is|product|item|stock)?(status|active|enabled|published|visible|online|availab.*|instock)(01)?"
)
_LIKE_NO_OFFER: Final = re.compile(
    "(is)?(outofstock|soldout|discontinued|unavailable|disabled|inactive|hidden|deleted|archived)"
)
_LIKE_A_GROUP: Final = re.compile(
    r"(parent|master|itemgroup|variantgroup)(id|sku|asin|code|item|product|productid)?$"
    r"|^(handle|variantof|groupcode|stylecode|styleid)$"
)
_LIKE_A_VISITOR: Final = re.compile("session|cookie|visitor|anonym|pseudo|domainuserid|deviceid")
_NOBODY: Final = re.compile(r"(?i)-1|[0.-]+|(guest|anon(ymous)?|unknown|nobody|walk.?in)\D*")


def check_log_columns(table: Table, unused: pl.DataFrame) -> None:
    """`unused` is a sample of the file's values that no field of the `table` comes from."""
    others = [name for name in unused.columns if _OF_ANOTHER_TIME.search(plain(name))]
    _check_times(table, unused.drop(others) if "timestamp" in table.rows else unused)
    _check_types(table, unused)
    _check_returns(table, unused)


def _check_times(table: Table, unused: pl.DataFrame) -> None:
    named = [column.name for column in unused if _is_named_as_a_time(column)]
    finest, is_settled = cells.finest_times(unused), "timestamp" in table.settled
    if "timestamp" not in table.rows:
        if not is_settled and (likely := finest or named):
            raise InputError(
                f"{table.name} has no timestamp column, but {likely[0]} looks like one. Add "
                f"{option('timestamp', likely[0])} to use it, or --column timestamp= to keep the "
                "rows' order."
            )
    elif "order" not in table.rows:
        is_finer = bool(finest) and not cells.has_only_dates(unused[finest[0]])
        if is_finer and not is_settled and cells.has_only_dates(table.rows["timestamp"]):
            raise InputError(
                f"In {table.name}, the timestamps are only dates, but {finest[0]} has times. Add "
                f"{option('timestamp', finest[0])} to use it, or "
                f"{option('timestamp', table.mapping.events['timestamp'][0].path)} to keep them."
            )
        if named:
            table.notes.append(
                f"{named[0]} looks like a time too. To order rows of equal time by it, add "
                f"{option('order', named[0])}."
            )


def _is_named_as_a_time(column: pl.Series) -> bool:
    """A small number is a duration or an hour, and a word is a zone, whatever the name."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", column.name).lower()
    has_times = cells.sample(column).str.contains(r"\d{8}|\d\D+\d+\D+\d|\d:\d\d").any()
    return bool(_LIKE_A_TIME.search(words) and has_times)


def _check_types(table: Table, unused: pl.DataFrame) -> None:
    if "type" in table.settled or (
        "type" in table.rows and cells.has_event_types(table.rows["type"])
    ):
        return
    for column in unused:
        if cells.has_event_types(column) or _LIKE_A_TYPE.fullmatch(plain(column.name)):
            kept = table.mapping.events["type"][-1].path if "type" in table.rows else ""
            raise InputError(
                f"In {table.name}, {column.name} looks like the event type: {_shown(column)}. Add "
                f"{option('type', column.name)} to use it, or {option('type', kept)} not to."
            )


def _check_returns(table: Table, unused: pl.DataFrame) -> None:
    for column in unused if RETURNED not in table.settled else ():
        if _LIKE_A_RETURN.fullmatch(plain(column.name)) and cells.has_flags(column):
            raise InputError(
                f"In {table.name}, {column.name} seems to mark returns. Add "
                f"{option(RETURNED, column.name)} to read those rows as returns, or "
                f"{option(RETURNED, '')} not to."
            )


def check_item_ids(table: Table, layout: Layout) -> None:
    if layout.split_items is None and (mark := cells.list_separator(table.rows["item_id"])):
        raise InputError(
            f"In {table.name}, a cell of item_id seems to hold several: "
            f"{_shown(table.rows['item_id'])}. Add --split-items {shlex.quote(mark)} for an event "
            "each, or --split-items= if each cell is one id."
        )


def check_users(table: Table, unused: Collection[str], layout: Layout) -> None:
    """Refuse a log in which one id may stand for many strangers, or many rows for nobody."""
    users = table.rows["user_id"]
    visitors = [name for name in unused if _LIKE_A_VISITOR.search(plain(name))]
    remedy = "".join(
        f"To use {name} for those, add {option('anonymous_id', name)}. " for name in visitors[:1]
    )
    if visitors and 10 * users.null_count() > len(users) and "anonymous_id" not in table.settled:
        raise InputError(
            f"Many rows of {table.name} have no user. {remedy}To skip them, add --column "
            "anonymous_id="
        )
    counts = dict(cells.sample(users).value_counts(sort=True).rows())
    if "" not in layout.null_users and (user := _suspect(counts)):
        share = counts[user] / sum(counts.values())
        raise InputError(
            f"In {table.name}, {share:.0%} of the rows have the user {user}. If that stands for "
            f"nobody, add --null-user={shlex.quote(user)}. {remedy}If it is one person, add "
            "--null-user="
        )


def _suspect(counts: dict[str, int]) -> str | None:
    """A user with too many rows to be one person. `counts` are in falling order."""
    total, nobodies = sum(counts.values()), [*filter(_NOBODY.fullmatch, counts)]
    people = [user for user in counts if user not in nobodies]
    first, second, *_ = (*(counts[user] for user in people[:2]), 0, 0)
    if nobodies and counts[nobodies[0]] > max(total / 20, 3 * first, 2):
        return nobodies[0]
    return people[0] if len(people) > 20 and first > max(total / 5, 10 * second) else None


def check_item_columns(table: Table, unused: pl.DataFrame) -> None:
    """`unused` has the item file's values that would be mere attributes."""
    is_settled = "available" in table.rows or "available" in table.settled
    if not is_settled and (names := _signs_of_stock(unused)):
        raise InputError(
            f"In {table.name}, some items seem not to be on offer. Add "
            f"{option('items.available', ','.join(names))} to keep those out of lists, or "
            "--column items.available= to offer them all."
        )
    if not table.rows["group_id"].count() and "group_id" not in table.settled:
        for column in unused:
            if _has_groups(column, table.rows["item_id"]):
                raise InputError(
                    f"In {table.name}, {column.name} seems to group variants. Add "
                    f"{option('items.group_id', column.name)} for one of a group in each list, or "
                    "--column items.group_id= to treat each as a product."
                )


def _signs_of_stock(unused: pl.DataFrame) -> list[str]:
    """The columns by which some items are not on offer. Beside a flag for stock, a count is none,
    as it is 0 wherever stock is not tracked."""
    names = {path: plain(path.rpartition(".")[2]) for path in unused.columns}
    has_flag = {"instock", "isinstock", "stockstatus"} & {*names.values()}
    signs = []
    for column in unused:
        name, values = names[column.name], cells.sample(column)
        is_count = _LIKE_A_COUNT_IN_STOCK.fullmatch(name) and not has_flag
        has_words = values.str.contains(r"(?i)(in|out.?of).?stock$|^sold.?out$").any()
        if _LIKE_NO_OFFER.fullmatch(name):
            signs += [NOT + column.name] * cells.has_flags(column)
        elif len(values) and (is_count or has_words or _LIKE_AN_OFFER.fullmatch(name)):
            signs += [column.name] * _has_sold_out(column)
    return signs


def _has_sold_out(column: pl.Series) -> bool:
    words = column.cast(pl.String).drop_nulls().unique().to_frame("word")
    is_offered = words.select(cells.availability(pl.col("word"))).to_series()
    return 2 * is_offered.count() >= len(is_offered) and not is_offered.all()


def _has_groups(column: pl.Series, item_ids: pl.Series) -> bool:
    """Whether a column is named like a group and has shared values, or holds other items' ids."""
    if not len(values := cells.sample(column)):
        return False
    texts = column.cast(pl.String)
    names_others = texts.is_in(item_ids.implode()) & (texts != item_ids)
    is_shared = texts.drop_nulls().is_duplicated().any()
    if _LIKE_A_GROUP.search(plain(column.name)):
        return bool(is_shared or names_others.any())
    are_ids = texts.drop_nulls().is_in(item_ids.implode()).all() and names_others.any()
    return bool(is_shared and are_ids and not values.str.contains(r"^\d+$").all())


def _shown(column: pl.Series) -> str:
    return ", ".join(value[:40] for value in cells.sample(column).unique(maintain_order=True)[:4])
