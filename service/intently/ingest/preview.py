"""What a dry run shows of a file: the mapping in use, and a few rows as they will be stored."""

import textwrap
from typing import Final

import msgspec

from intently.ingest.items import feed_of
from intently.ingest.tables import Table

_ROWS: Final = 5
_MOST_CHARS: Final = 300


def preview(table: Table) -> str:
    first_rows = table.rows.head(_ROWS)
    if table.mapping.kind == "events":
        rows = first_rows.drop("line", "repeat", "arrival").iter_rows(named=True)
        stored = [{name: cell for name, cell in row.items() if cell is not None} for row in rows]
    else:
        stored = [{"item_id": item_id} | item for item_id, item in feed_of(first_rows).items()]
    lines = "\n".join(msgspec.json.encode(row).decode()[:_MOST_CHARS] for row in stored)
    return (
        f"\nThe mapping of {table.name}. To change it, save it as a file and give that to --layout:"
        f"\n\n{textwrap.indent(table.mapping.as_toml(), '  ')}\n"
        f"Its first rows, as they will be stored:\n\n{textwrap.indent(lines, '  ')}\n"
    )
