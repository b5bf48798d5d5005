"""The archive: every event and item change once, as Parquet files listed by a manifest.

An edit writes new files, then replaces the manifest, so it happens whole or not at all.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from intently.domain.events import use_event_types
from intently.errors import InputError, check_format
from intently.home.edit import Edit
from intently.home.manifest import FORMAT, ArchiveManifest
from intently.home.upgrade import upgraded
from intently.home.view import View
from intently.util.disk import atomic_write, locked


class Archive:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._manifest, self._lock = folder / "manifest.json", folder / "lock"

    @contextmanager
    def reading(self) -> Iterator[View]:
        """Edits wait until the block ends, so collect what is needed and leave."""
        self.contents()  # Says so if there is no archive, and hence no lock.
        with locked(self._lock, shared=True):
            yield View(self.folder, self.adopt())

    @contextmanager
    def editing(self) -> Iterator[Edit]:
        """Commit the block's edit if it ends without an error."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self._lock):
            if self._is_new():
                self.commit(ArchiveManifest())
            edit = Edit(self.folder, self.adopt())
            try:
                yield edit
                self.commit(edit.contents)
            finally:
                self._remove_unlisted()

    @contextmanager
    def rehearsing(self) -> Iterator["Archive"]:
        """A stand-in with the same contents, whose edits are thrown away."""
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            stand_in = Archive(Path(scratch))
            if not self._is_new():
                contents = stack.enter_context(self.reading()).contents
                stand_in.commit(contents)
                for name in contents.files:
                    (stand_in.folder / name).symlink_to((self.folder / name).absolute())
            yield stand_in

    def adopt(self) -> ArchiveManifest:
        """Read the contents, and put their event types in force in this process."""
        contents = self.contents()
        use_event_types(contents.event_types)
        return contents

    def contents(self) -> ArchiveManifest:
        if self._is_new():
            raise InputError(
                f"There are no events in {self.folder.parent} yet. Run `intently train events.csv`"
                ", or point --home at the folder that has them."
            )
        try:
            stored = upgraded(json.loads(self._manifest.read_bytes()), self.folder.parent)
            check_format(self._manifest, stored["format"], FORMAT)
            return ArchiveManifest.model_validate(stored)
        except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{self._manifest} is missing or damaged. Restore it from a backup."
            ) from error

    def commit(self, contents: ArchiveManifest) -> None:
        """Make an edit's contents the archive's. Call it only while editing."""
        text = contents.model_dump_json(indent=2).encode()
        if not self._manifest.exists() or text != self._manifest.read_bytes():
            with atomic_write(self._manifest) as draft:
                draft.write_bytes(text)

    def _is_new(self) -> bool:
        """Not if it has lost its manifest: a new one would have its files removed."""
        return not self._manifest.exists() and not any(self.folder.glob("*.parquet"))

    def _remove_unlisted(self) -> None:
        """Merged segments, and whatever a failed or killed edit left."""
        listed = self.contents().files
        for pattern in "part-*.parquet", ".draft-*":
            for path in self.folder.glob(pattern):
                if path.name not in listed:
                    path.unlink()
