"""Showing how far training is."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from intently.util.logs import PROGRESS

Watcher = Callable[[float, str], None]
"""Told the share of a stage that is done, and a remark."""

_LINE_SECONDS = 15


@contextmanager
def stage(name: str) -> Iterator[Watcher]:
    """A progress bar on a terminal; in a log file, a line now and then."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _lines(name)
        return
    columns = TextColumn(f"{name:<30}"), BarColumn(24), TimeElapsedColumn(), "{task.description}"
    with Progress(*columns, console=console, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, remark: bar.update(task, total=1, completed=done, description=remark)
        bar.update(task, total=1, completed=1)


def _lines(name: str) -> Watcher:
    print(f"{name}...", file=sys.stderr)
    PROGRESS.get()(name, 0)
    last = time.monotonic()

    def watch(done: float, remark: str) -> None:
        nonlocal last
        PROGRESS.get()(name, done)
        if time.monotonic() - last > _LINE_SECONDS:
            print(f"  {done:.0%}  {remark}", file=sys.stderr)
            last = time.monotonic()

    return watch
