"""The output files of batch recommendation jobs.

They hold user ids, which an erasure must reach, so they change only under the archive's lock.
"""

import time
from collections.abc import Collection
from pathlib import Path

import polars as pl

from intently.errors import MissingError
from intently.schemas.jobs import KEPT_SECONDS
from intently.util.tables import write_parquet


class Results:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, job_id: str) -> bytes:
        """The Parquet file, from one opening. Polars opens a path more than once, so it would fail
        on a file that an erasure replaces meanwhile."""
        try:
            return self._path(job_id).read_bytes()
        except FileNotFoundError:
            raise MissingError("The lists are no longer kept. Run the job again.") from None

    def write(self, job_id: str, lists: pl.DataFrame) -> None:
        self._folder.mkdir(exist_ok=True)
        write_parquet(lists.lazy(), self._path(job_id))

    def erase(self, user_ids: Collection[str]) -> None:
        for path in self._folder.glob("*.parquet"):
            lists = pl.read_parquet(path, glob=False)
            if (
                kept := lists.remove(pl.col("user_id").is_in(list(user_ids)))
            ).height < lists.height:
                self.write(path.stem, kept)

    def prune(self) -> None:
        for path in self._folder.glob("*"):
            if path.suffix != ".parquet" or path.stat().st_mtime < time.time() - KEPT_SECONDS:
                path.unlink()

    def _path(self, job_id: str) -> Path:
        return self._folder / f"{job_id}.parquet"
