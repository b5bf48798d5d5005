"""Reading a file of user ids, such as those to write lists for."""

from pathlib import Path

from intently.errors import InputError
from intently.ingest.choosing import by_names
from intently.ingest.containers import contents_of
from intently.ingest.formats import text_of
from intently.ingest.layout import USUAL_NAMES, Layout
from intently.ingest.tables import Table


def read_users(path: Path) -> list[str]:
    """The distinct ids of a table's `user_id` column, or of a file with one id a line."""
    table = Table.joined(list(Table.all_in(path, Layout(), "events")))
    found = by_names(table, {"user_id": USUAL_NAMES["user_id"]}, {})
    if column := (found or by_names(table, {"user_id": ("id",)}, {})).get("user_id"):
        users = table.rows.select(table.text(column).drop_nulls()).to_series()
        return list(dict.fromkeys(filter(None, users)))
    if table.rows.width > 2 or path.suffix == ".parquet" or not path.is_file():
        raise InputError(f"{path} needs a user_id column, or else one user id a line.")
    lines = (line for content in contents_of(path) for line in text_of(content, None).split("\n"))
    return list(dict.fromkeys(filter(None, map(str.strip, lines))))
