"""Reading the archive as it is at one moment."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Final

import msgspec
import polars as pl

from intently.contract.disk import checksum
from intently.contract.errors import InputError
from intently.contract.events import erasure_hash
from intently.contract.items import Change, Items
from intently.contract.log import IS_JOIN, SCHEMA, TIME, compact, joined
from intently.home.contents import Contents, Segment

CHANGES: Final = pl.Schema({"time": pl.Int64(), "change": pl.String()})
ERASURES: Final = pl.Schema({"hash": pl.Binary(), "erased": pl.Int64()})
_read_change = msgspec.json.Decoder(Change).decode


class View:
    def __init__(self, folder: Path, contents: Contents) -> None:
        self.folder, self.contents = folder, contents

    def scan(
        self, segments: Sequence[Segment] | None = None, schema: pl.Schema = SCHEMA
    ) -> pl.LazyFrame:
        """By default the events, as they arrived."""
        segments = self.contents.segments if segments is None else segments
        files = self.verified(segments)
        return pl.scan_parquet(files, glob=False) if files else pl.LazyFrame(schema=schema)

    def verified(self, segments: Sequence[Segment]) -> list[Path]:
        """Their files. Parquet would read most damage as other data."""
        for segment in segments:
            path = self.folder / segment.file
            if not path.is_file() or _checksum(path, path.stat().st_ctime_ns) != segment.checksum:
                raise InputError(f"{path} is missing or damaged. Restore it from a backup.")
        return [self.folder / segment.file for segment in segments]

    def events(self) -> pl.DataFrame:
        """With visitors joined to their users."""
        return compact(joined(self.scan().collect()))

    def joins(self) -> pl.DataFrame:
        """Each `user_id` and `anonymous_id` that an event joins."""
        return self.scan().filter(IS_JOIN).select("user_id", "anonymous_id").unique().collect()

    def items(self, posted: Sequence[tuple[int, Change]] = ()) -> Items:
        """The catalogue. `posted` are timed changes that may not be archived yet."""
        contents = self.contents
        changes = [*self.changes([*contents.feeds, *contents.changes])]
        changes += [timed for timed in posted if timed[0] > contents.changes_end]
        changes.sort(key=lambda timed: timed[0])
        return Items((change for _, change in changes), has_feed=bool(contents.feeds))

    def changes(self, segments: Sequence[Segment]) -> Iterator[tuple[int, Change]]:
        rows = self.scan(segments, CHANGES).collect()
        return zip(rows["time"], map(_read_change, rows["change"]), strict=True)

    def surviving(self, events: pl.DataFrame) -> pl.DataFrame:
        """Without what erased users, and the visitors that joined them, did before erasure."""
        if not self.contents.erasures:
            return events
        erased = self.erased(events["user_id"].unique())
        visitors = (
            events.filter(IS_JOIN).join(erased, on="user_id").filter(pl.col("erased") >= TIME)
        )
        erased = pl.concat([erased, visitors.select(user_id="anonymous_id", erased="erased")])
        latest = erased.group_by("user_id").max()
        marked = events.join(latest, on="user_id", how="left", maintain_order="left")
        later = marked.filter(pl.col("erased") < TIME)
        known = self.erased(moment_names(later).unique())["user_id"]
        again = later.filter(moment_names(later).is_in(known.implode()))["arrival"]
        is_erased = (pl.col("erased") >= TIME) | pl.col("arrival").is_in(again.implode())
        return marked.remove(is_erased).drop("erased")

    def erased(self, user_ids: pl.Series) -> pl.DataFrame:
        """The `user_id` of those that have been `erased`, and when last."""
        hashes = [erasure_hash(user_id, self.contents.secret) for user_id in user_ids]
        users = pl.DataFrame({"user_id": user_ids, "hash": pl.Series(hashes, dtype=pl.Binary)})
        return users.join(self.erasures(), on="hash").drop("hash")

    def erasures(self) -> pl.DataFrame:
        return self.scan(self.contents.erasures, ERASURES).group_by("hash").max().collect()


@lru_cache(4_096)
def _checksum(path: Path, _changed: int) -> str:
    return checksum(path)


def moment_names(events: pl.DataFrame) -> pl.Series:
    """An erased event that was dated after its erasure is remembered by the hash of this."""
    return events.select(pl.col("user_id") + "\0" + TIME.cast(pl.String)).to_series()
