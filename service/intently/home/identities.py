"""A hash index for deduplicating events, in time that does not grow with the archive."""

from collections.abc import Sequence
from pathlib import Path
from threading import Lock

import numpy as np
import polars as pl
from numpy.typing import NDArray

from intently.domain.log import IDENTITY_HASH, SCHEMA
from intently.util.tables import scan_parquet

_indexes: dict[Path, NDArray[np.uint64]] = {}
"""The sorted hashes of each immutable file's events, at 8 bytes an event. They are kept in memory
only, since polars may hash differently in its next version."""
_indexing = Lock()


def may_be_in(files: Sequence[Path], events: pl.DataFrame) -> dict[Path, pl.DataFrame]:
    """For each event file, the `events` whose hash is in it: the likely duplicates."""
    if not files or events.is_empty():
        return {}
    with _indexing:
        for gone in _indexes.keys() - set(files):
            del _indexes[gone]
        for file in set(files) - _indexes.keys():
            _indexes[file] = np.sort(_hashes(scan_parquet([file], SCHEMA)))
        indexes = {file: _indexes[file] for file in files if len(_indexes[file])}
    hashes = _hashes(events.lazy())
    order = hashes.argsort()  # Sorted keys are looked up several times as fast.
    wanted, found = hashes[order], {}
    for file, index in indexes.items():
        if len(rows := order[index.take(index.searchsorted(wanted), mode="clip") == wanted]):
            found[file] = events[rows]
    return found


def _hashes(events: pl.LazyFrame) -> NDArray[np.uint64]:
    return events.select(IDENTITY_HASH).collect(engine="streaming").to_series().to_numpy()
