"""A read-only snapshot of the archive."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Final

import msgspec
import polars as pl

from intently.domain.erasure import event_key, user_key, visitor_key
from intently.domain.items import Change, Items
from intently.domain.log import (
    IS_ANONYMOUS,
    SCHEMA,
    TIME,
    by_person,
    compact,
    histories,
    in_order,
    stitched,
)
from intently.errors import InputError
from intently.home.manifest import ArchiveManifest, Segment
from intently.util.disk import checksum
from intently.util.tables import scan_parquet

CHANGES: Final = pl.Schema({"time": pl.Int64(), "change": pl.String()})
ERASURES: Final = pl.Schema({"hash": pl.Binary(), "erased": pl.Int64()})
_read_change = msgspec.json.Decoder(Change).decode


class View:
    """The archive as one manifest (`contents`) lists it. A segment is one of its Parquet files."""

    def __init__(self, folder: Path, contents: ArchiveManifest) -> None:
        self.folder, self.contents = folder, contents

    def scan(
        self, segments: Sequence[Segment] | None = None, schema: pl.Schema = SCHEMA
    ) -> pl.LazyFrame:
        """Scan segments lazily. The default is all events, in order of arrival."""
        segments = self.contents.segments if segments is None else segments
        return scan_parquet(self.verified(segments), schema)

    def verified(self, segments: Sequence[Segment]) -> list[Path]:
        """The segments' paths, after verifying checksums. Parquet would read most damage as
        data."""
        for segment in segments:
            path = self.folder / segment.file
            if not path.is_file() or _checksum(path, path.stat().st_ctime_ns) != segment.checksum:
                raise InputError(f"{path} is missing or damaged. Restore it from a backup.")
        return [self.folder / segment.file for segment in segments]

    def events(self) -> pl.DataFrame:
        """All events after identity stitching, which gives anonymous events to their users."""
        return compact(by_person(self.scan().collect()))

    def ids_since(self, arrival: int) -> pl.Series:
        """The user and anonymous ids of the rows added or undone from row number `arrival` on."""
        added = _ids(self.scan().filter(pl.col("arrival") >= arrival))
        return pl.concat([added, self.withdrawn_ids(arrival)])

    def withdrawn_ids(self, arrival: int) -> pl.Series:
        return _ids(self.scan([part for part in self.contents.withdrawn if part.end > arrival]))

    def items(self, posted: Sequence[tuple[int, Change]] = ()) -> Items:
        """The catalogue. `posted` are timed changes that may not be archived yet."""
        manifest = self.contents
        changes = [*self.changes([*manifest.item_files, *manifest.changes])]
        changes += [timed for timed in posted if timed[0] > manifest.changes_end]
        changes.sort(key=lambda timed: timed[0])
        items = Items((change for _, change in changes), has_feed=bool(manifest.feeds))
        items.field_names.update(dict.fromkeys(manifest.former_fields, 0))
        return items

    def changes(self, segments: Sequence[Segment]) -> Iterator[tuple[int, Change]]:
        """Yield (time, item change) pairs. Rows are converted a few at a time, since a server's
        requests wait while polars turns them into text."""
        rows = self.scan(segments, CHANGES).collect().iter_rows(buffer_size=64)
        return ((time, _read_change(text)) for time, text in rows)

    def surviving(self, events: pl.DataFrame) -> pl.DataFrame:
        """The events that no tombstone covers."""
        if not self.contents.erasures:
            return events
        anonymous, secret = events.filter(IS_ANONYMOUS), self.contents.secret
        as_user = self.erased(events["user_id"].unique())
        as_visitor = self.erased(anonymous["user_id"].unique(), visitor_key)
        if as_user.is_empty() and as_visitor.is_empty():
            return events
        stitched_rows = stitched(events).join(as_user, "user_id")
        sent = [events.join(as_user, "user_id"), anonymous.join(as_visitor, "user_id")]
        covered = [
            rows.filter(pl.col("erased") >= TIME)["arrival"] for rows in (stitched_rows, *sent)
        ]
        later = pl.concat(sent).filter(pl.col("erased") < TIME)
        keys = [
            # Format 1 named such an event by the hash of its user and time.
            (event_key(user, event, secret), user_key(f"{user}\0{event.time}", secret))
            for user, history in histories(later)
            for event in history
        ]
        found = set(self._tombstones_among(list(chain(*keys)))["hash"])
        has_tombstone = pl.Series([not found.isdisjoint(pair) for pair in keys], dtype=pl.Boolean)
        covered.append(in_order(later)["arrival"].filter(has_tombstone))
        return events.remove(pl.col("arrival").is_in(pl.concat(covered).implode()))

    def erased(
        self, user_ids: pl.Series, key: Callable[[str, str], bytes] = user_key
    ) -> pl.DataFrame:
        """The ids that have a tombstone under `key`, as columns `user_id` and `erased` (its
        time)."""
        keys = [key(user_id, self.contents.secret) for user_id in user_ids]
        users = pl.DataFrame({"user_id": user_ids, "hash": pl.Series(keys, dtype=pl.Binary)})
        return users.join(self._tombstones_among(keys), on="hash").drop("hash")

    def tombstones(self) -> pl.DataFrame:
        return self.scan(self.contents.erasures, ERASURES).collect()

    def _tombstones_among(self, keys: list[bytes]) -> pl.DataFrame:
        is_wanted = pl.col("hash").is_in(pl.Series(keys, dtype=pl.Binary).implode())
        tombstones = self.scan(self.contents.erasures, ERASURES)
        return tombstones.filter(is_wanted).group_by("hash").max().collect()


@lru_cache(4_096)
def _checksum(path: Path, _changed: int) -> str:
    """A file's checksum, cached until its change time moves."""
    return checksum(path)


def _ids(events: pl.LazyFrame) -> pl.Series:
    ids = events.select("user_id", "anonymous_id").unique().collect()
    return pl.concat(ids.get_columns()).drop_nulls()
