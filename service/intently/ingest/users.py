"""Reading a file of user ids, such as those to write lists for."""

from pathlib import Path

from intently.errors import InputError
from intently.ingest.formats import text_of
from intently.ingest.layout import USUAL_NAMES, Layout
from intently.ingest.tables import Table


def read_users(path: Path) -> list[str]:
    """The distinct ids of a table's `user_id` column, or of a file with one id a line."""
    table = Table.open(path, Layout())
    table.name_columns({"user_id": USUAL_NAMES["user_id"]}, {})
    table.name_columns({"user_id": ("id",)}, {})
    if "user_id" in table.rows:
        users = table.rows.select(table.text("user_id").drop_nulls()).to_series()
        return list(dict.fromkeys(users))
    if table.rows.width > 2 or path.suffix == ".parquet":
        raise InputError(f"{path} needs a user_id column, or else one user id a line.")
    return list(dict.fromkeys(filter(None, map(str.strip, text_of(path, None).split("\n")))))
