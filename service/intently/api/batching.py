"""Joining concurrent calls into one."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Final, Generic, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")

_TURNS_TO_ARRIVE: Final = 4
"""Of the event loop: to send an answer, and to read and route the request that follows it."""


class Batcher(Generic[In, Out]):
    """A lone call runs at once. Calls that arrive while one is running go together in the next."""

    def __init__(
        self, run: Callable[[Sequence[In]], Awaitable[Sequence[Out | Exception]]], most: int
    ) -> None:
        """`run` gives an exception in place of one call's result, or raises for all."""
        self._run, self._most = run, most
        self._waiting: deque[tuple[In, asyncio.Future[Out]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    def __call__(self, argument: In) -> Awaitable[Out]:
        result: asyncio.Future[Out] = asyncio.get_running_loop().create_future()
        self._waiting.append((argument, result))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return result

    async def _drain(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._most))]
            try:
                outcomes = await self._run([argument for argument, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, result), outcome in zip(batch, outcomes, strict=True):
                if result.done():  # Its caller has gone.
                    continue
                if isinstance(outcome, Exception):
                    result.set_exception(outcome)
                else:
                    result.set_result(outcome)
            # Send these answers, and let the requests that arrived meanwhile join the next batch.
            for _ in range(_TURNS_TO_ARRIVE):
                await asyncio.sleep(0)
