"""The archive: every event and item change once, as Parquet files listed by a manifest.

An edit writes new files, then replaces the manifest, so it is atomic.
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
        """Yield a snapshot under a shared lock. Edits wait for the block, so keep it short."""
        self.contents()  # Raises if there is no archive, and hence no lock file.
        with locked(self._lock, shared=True):
            yield View(self.folder, self.adopt())

    @contextmanager
    def editing(self) -> Iterator[Edit]:
        """Yield an edit under the exclusive lock, and commit it if the block raises no error."""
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
    def rehearsing(self) -> Iterator[Archive]:
        """Yield a scratch copy of the archive for a dry run. Its edits are thrown away."""
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            copy = Archive(Path(scratch))
            if not self._is_new():
                manifest = stack.enter_context(self.reading()).contents
                copy.commit(manifest)
                for name in manifest.files:
                    (copy.folder / name).symlink_to((self.folder / name).absolute())
            yield copy

    def adopt(self) -> ArchiveManifest:
        """Read the manifest, and apply its event types to this process."""
        manifest = self.contents()
        use_event_types(manifest.event_types)
        return manifest

    def contents(self) -> ArchiveManifest:
        """Read the manifest, upgraded to the current format version."""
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

    def commit(self, manifest: ArchiveManifest) -> None:
        """Replace the manifest atomically. Call it only while editing."""
        text = manifest.model_dump_json(indent=2).encode()
        if not self._manifest.exists() or text != self._manifest.read_bytes():
            with atomic_write(self._manifest) as draft:
                draft.write_bytes(text)

    def _is_new(self) -> bool:
        """Whether there is no archive yet. One that lost its manifest is not new, since an empty
        manifest would get its files removed."""
        return not self._manifest.exists() and not any(self.folder.glob("*.parquet"))

    def _remove_unlisted(self) -> None:
        """Delete files that the manifest does not list: merged segments, and failed edits'
        files."""
        listed = self.contents().files
        for pattern in "part-*.parquet", ".draft-*":
            for path in self.folder.glob(pattern):
                if path.name not in listed:
                    path.unlink()
