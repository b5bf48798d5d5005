"""Where things are in a home."""

from pathlib import Path

from intently.home.archive import Archive
from intently.home.registry import Registry


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.archive = Archive(path / "archive")
        self.models = Registry(path / "models")
        self.redis = path / "redis"
