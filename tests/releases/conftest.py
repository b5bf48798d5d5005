import json
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from intently.home.layout import Home

PINNED = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=PINNED, ids=lambda folder: folder.name)
def pinned(request, tmp_path):
    """A home that a release made with `make_home.py`, and what that release found in it."""
    with tarfile.open(request.param / "home.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return SimpleNamespace(
        home=Home(tmp_path / "home"),
        files=tmp_path / "files",
        export=tmp_path / "export.parquet",
        expected=json.loads((request.param / "expected.json").read_text()),
    )
