"""Options for reading a file, and the names that its columns are usually recognised by."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Final, Literal

import polars as pl
import polars.selectors as cs

from intently.errors import InputError
from intently.ingest.mapping import PLAIN, Mapping, known_layouts, mapping_named
from intently.ingest.mapping import Kind as Kind

USUAL_NAMES: Final = {
    "user_id": ("user", "customer_id", "customer", "visitor_id", "client_id", "reviewer_id"),
    "item_id": ("item", "product_id", "sku", "movie_id", "stock_code", "article_id", "asin"),
    "timestamp": (
        *("time", "ts", "date", "datetime", "created_at", "occurred_at", "invoice_date"),
        *("event_time", "event_date", "event_timestamp", "order_date"),
    ),
    "type": ("event_type", "event", "event_name", "action"),
    "query": ("search_query",),
    "event_id": (),
    "anonymous_id": (),
    "value": ("rating", "stars", "star_rating", "overall", "event_value"),
    "order": (),
    "order_id": ("order_number", "order_no", "invoice_no", "invoice_id", "invoice", "basket_id"),
    "quantity": ("qty", "qty_ordered"),
    "price": ("unit_price",),
    "context": (),
    "list_id": (),
}
"""The fields of an event file, and the other names that their columns are recognised by."""
ITEM_NAMES: Final = {
    "item_id": USUAL_NAMES["item_id"],
    "title": ("name", "product_name", "movie_title", "item_name", "product_title"),
    "description": (),
    "available": (),
    "group_id": (),
}
"""The fields of an item file, and the other names that their columns are recognised by."""
LOGGED_NAMES: Final = {
    "title": ("product_name", "item_name", "product_title", "item_title", "title", "description"),
    "categories": ("categories", "category", "product_category", "item_category"),
    "brand": ("brand", "product_brand", "item_brand"),
}
"""The columns of a log that describe its items, the likeliest first."""
ITEMS, CONTEXT = "items.", "context."
"""The prefixes of an item's field, and of a context's name, in `--column`."""
RETURNED: Final = "returned"
"""The field for a column that flags a row as a return, or counts what came back."""
NOT: Final = "not:"
"""The prefix of a column that says the opposite of `available`."""
LINE: Final = "\0line"
"""The name of an added column: the row's line in a text file, or else its number."""
REST: Final = "..."
"""The suffix in `--header` of a last column that takes all of a line's remaining cells."""

DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class Layout:
    columns: dict[str, str] = field(default_factory=dict)
    """The column or path for each field. An empty one means that the field is absent."""
    header: str | None = None
    items_header: str | None = None
    """Comma-separated column names for an event file (`header`) or item file that has none."""
    encoding: str | None = None
    dates: DateOrder | None = None
    null: str | None = None
    """A cell that stands for no value."""
    context: Sequence[str] = ()
    """The columns that make up an event's context."""
    mappings: Sequence[str] = ()
    """The names of known layouts or of mappings' files: for the log, the item file or both."""
    split_items: str | None = None
    """The mark between several item ids in one cell. Empty if a cell is surely one id."""
    null_users: Sequence[str] = ()
    """The user ids that stand for nobody. An empty one says that there are no others."""
    skip_fees: bool = False

    def chosen(self, kind: Kind) -> dict[str, str]:
        """The columns that were chosen for the fields of a log, or of an item file."""
        of_items = {name: path for name, path in self.columns.items() if name.startswith(ITEMS)}
        if kind == "items":
            return {name.removeprefix(ITEMS): path for name, path in of_items.items()}
        chosen = {CONTEXT + path.rpartition(".")[2]: path for path in self.context}
        chosen |= {name: path for name, path in self.columns.items() if name not in of_items}
        _check_fields(chosen, "--column", f"{ITEMS}FIELD")
        return chosen

    def mapping_for(self, columns: Collection[str], kind: Kind) -> Mapping | None:
        """The mapping that was named, or else the known layout that has these columns."""
        named = [mapping_named(name) for name in self.mappings if name != PLAIN]
        for mapping in named:
            _check_fields(mapping.events, f"In {mapping.name}, [events]")
        known = () if PLAIN in self.mappings else known_layouts().values()
        likely = [*named, *(mapping for mapping in known if mapping.fits(columns))]
        return next((mapping for mapping in likely if mapping.kind == kind), None)


def _check_fields(names: Iterable[str], where: str, *others: str) -> None:
    known = *USUAL_NAMES, RETURNED
    if unknown := [name for name in names if name not in known and not name.startswith(CONTEXT)]:
        listed = ", ".join((*known, f"{CONTEXT}NAME", *others))
        raise InputError(f"{where} knows {listed}; not {', '.join(unknown)}.")


def numbered(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate tables, and add the LINE column."""
    texts = [part.cast({cs.categorical() | cs.enum(): pl.String}) for part in parts]
    return pl.concat(texts, how="diagonal_relaxed").with_row_index(LINE, offset=1)
