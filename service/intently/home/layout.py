"""The layout of a home, the folder that holds all of one deployment's data."""

from pathlib import Path

from intently.home.archive import Archive
from intently.home.registry import Registry
from intently.home.results import Results
from intently.home.snapshots import Snapshots


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.archive = Archive(path / "archive")
        self.models = Registry(path / "models")
        self.results = Results(path / "results")
        self.statistics = Snapshots(path / "statistics")
        self.redis = path / "redis"
