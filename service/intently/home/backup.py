"""Copying a home while it is in use. The copy is a home, so copying it back restores it."""

import shutil
from contextlib import suppress
from pathlib import Path

from intently.bundle.manifest import verify
from intently.home.archive import Archive
from intently.home.layout import Home
from intently.home.manifest import new_id
from intently.home.registry import Registry
from intently.util.disk import atomic_write, check_new, locked


def copy_home(home: Home, out: Path) -> Home:
    """Copy a home to `out` atomically, verifying checksums. `home` is only read."""
    check_new(out)
    home.archive.contents()  # Raises if there is nothing to copy.
    with atomic_write(out) as draft:
        copy = Home(draft)
        draft.mkdir()
        # Models first, so that none has learnt from rows that the copied archive lacks.
        if (home.models.folder / "lock").exists():
            _copy_models(home.models, copy.models.folder)
        _copy_archive(home.archive, copy.archive.folder)
    return Home(out)


def _copy_models(models: Registry, out: Path) -> None:
    with locked(models.folder / "lock", shared=True), atomic_write(out) as draft:
        draft.mkdir()
        if models.state().live:
            verify(models.live())
        for path in models.folder.glob("[!.]*"):
            with atomic_write(draft / path.name) as copy:
                if path.is_dir():
                    shutil.copytree(path, copy)
                else:
                    shutil.copyfile(path, copy)


def _copy_archive(archive: Archive, out: Path) -> None:
    """Copy the archive. Its files are immutable, so most are copied before taking the lock, which
    blocks the worker."""
    with atomic_write(out) as draft:
        draft.mkdir()
        copied = set()
        for name in archive.contents().files:
            with suppress(OSError):  # Merged away meanwhile. Any other fault comes again below.
                shutil.copyfile(archive.folder / name, draft / name)
                copied.add(name)
        with archive.reading() as view:
            view.verified(view.contents.parts)
            for name in view.contents.files - copied:
                shutil.copyfile(archive.folder / name, draft / name)
        # Under the original's id, a worker on the copy would take posts from the original's Redis.
        Archive(draft).commit(view.contents.model_copy(update={"id": new_id()}))
        for path in draft.glob("*.parquet"):
            if path.name not in view.contents.files:  # It may hold a user who has been erased.
                path.unlink()
        (draft / "lock").touch()
