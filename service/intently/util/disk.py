"""Atomic writes, checksums and file locks."""

import fcntl
import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from intently.errors import InputError


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder; on success, fsync it and rename it to `path`."""
    draft = path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        yield draft
        for written in (*draft.glob("*"), draft):
            _sync(written)
        draft.replace(path)
        _sync(path.parent)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def check_new(path: Path) -> None:
    if path.exists() or not path.parent.is_dir():
        raise InputError(f"Cannot create {path}. Give -o a new name in a folder that exists.")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    """Wait for a lock. A shared one only reads its file, so it works in a read-only home."""
    with path.open("r" if shared else "a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


@contextmanager
def claimed(path: Path, refusal: str, *, wait_seconds: float = 0) -> Iterator[IO[str]]:
    """Take an exclusive lock, or raise InputError with the message `refusal`. The lock lasts as
    long as any process holds the yielded file open."""
    deadline = time.monotonic() + wait_seconds
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise InputError(refusal) from None
                time.sleep(0.05)
        yield file
