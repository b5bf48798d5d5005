"""Cooperative time slicing: long work runs on the event loop a few milliseconds at a time.

Code that may run for long calls `pause` wherever shared state is consistent. Under `in_slices`
it is suspended there once its slice is over, and elsewhere the call does nothing. A thread would
see the catalogue half changed, and would make every light request queue for the GIL.
"""

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter, thread_time
from typing import Any, Final

from greenlet import getcurrent, greenlet

SLICE_SECONDS: Final = 0.003
"""A slice's CPU time. A round value above any stage of a usual request, which thus never waits."""
_BUSY_SECONDS: Final = 0.001
"""The first slice while other calls take turns, so that a burst of 64 heavy ones takes 64 ms."""
_REST_SECONDS: Final = 0.001
"""The pause after a full slice. A light request needs about ten loop iterations, which fit in
it."""


class _Runner(greenlet):  # type: ignore[misc]
    """A reusable greenlet. It pops each call from `calls` and leaves the result in `results`, so
    that an idle runner holds no references."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], Any]] = []
        self.results: list[Any] = []
        self.deadline = self.cpu_deadline = 0.0

    def run(self) -> None:
        while True:
            self.results.append(self.calls.pop()())
            self.parent.switch()

    def run_slice(self, seconds: float) -> None:
        self.deadline, self.cpu_deadline = perf_counter() + seconds, thread_time() + seconds
        self.switch()


class _Scheduler(threading.local):
    """The state of one thread's event loop."""

    def __init__(self) -> None:
        self.turn, self.waiting = asyncio.Lock(), 0
        self.idle_runner: _Runner | None = None
        """A runner to reuse, since a new greenlet maps memory for its stack."""


_scheduler = _Scheduler()


def pause() -> None:
    """Let other requests run, if this slice is over. The catalogue may change meanwhile."""
    if not isinstance(runner := getcurrent(), _Runner):
        return
    # The wall clock is cheaper to read, but on a busy machine it would make light work look long.
    if perf_counter() > runner.deadline and thread_time() > runner.cpu_deadline:
        runner.parent.switch()


def pausing[T](values: Iterable[T]) -> Iterator[T]:
    """Yield the values, with a `pause` before each."""
    for value in values:
        pause()
        yield value


async def in_slices[T](function: Callable[[], T], *, is_long: bool = False) -> T:
    """Call a function. Its first slice runs at once, unless it `is_long`. All other slices take
    turns, so that many long calls delay a short one no more than one does."""
    idle, _scheduler.idle_runner = _scheduler.idle_runner, None
    runner = _Runner() if idle is None else idle
    runner.calls.append(function)
    try:
        if not is_long:
            runner.run_slice(_BUSY_SECONDS if _scheduler.waiting else SLICE_SECONDS)
        if not runner.results:
            await _finish_in_turns(runner)
        result: T = runner.results.pop()
        if _scheduler.idle_runner is None:
            _scheduler.idle_runner = runner
        return result
    finally:
        if runner is not _scheduler.idle_runner:
            runner.throw()  # The garbage collector would never free a suspended greenlet.


async def _finish_in_turns(runner: _Runner) -> None:
    if not _scheduler.waiting:
        _scheduler.turn = asyncio.Lock()  # The last one may belong to an earlier loop.
    _scheduler.waiting += 1
    try:
        while not runner.results:
            async with _scheduler.turn:
                runner.run_slice(SLICE_SECONDS)
                await asyncio.sleep(_REST_SECONDS if perf_counter() > runner.deadline else 0)
    finally:
        _scheduler.waiting -= 1
