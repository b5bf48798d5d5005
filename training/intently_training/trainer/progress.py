"""Showing how far training is."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from intently.util.logs import PROGRESS

ProgressCallback = Callable[[float, str], None]
"""A progress callback, which takes the share of a stage that is done and a remark."""

_LINE_SECONDS = 15


@contextmanager
def stage(name: str) -> Iterator[ProgressCallback]:
    """Show one stage's progress: a bar on a terminal, or a line now and then in a log file."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _lines(name)
        return
    columns = TextColumn(f"{name:<30}"), BarColumn(24), TimeElapsedColumn(), "{task.description}"
    with Progress(*columns, console=console, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, remark: bar.update(task, total=1, completed=done, description=remark)
        bar.update(task, total=1, completed=1)


def _lines(name: str) -> ProgressCallback:
    print(f"{name}...", file=sys.stderr)
    PROGRESS.get()(name, 0)
    last = time.monotonic()

    def on_progress(done: float, remark: str) -> None:
        nonlocal last
        PROGRESS.get()(name, done)
        if time.monotonic() - last > _LINE_SECONDS:
            print(f"  {done:.0%}  {remark}", file=sys.stderr)
            last = time.monotonic()

    return on_progress
