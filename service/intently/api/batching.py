"""Joining concurrent calls into one."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


class Batcher(Generic[In, Out]):
    """A lone call runs at once. Calls that arrive while one is running go together in the next."""

    def __init__(
        self,
        run: Callable[[Sequence[In]], Awaitable[Sequence[Out | Exception]]],
        most: int,
        cost: Callable[[In], int] = lambda _: 1,
        turns: int = 1,
    ) -> None:
        """`run` gives an exception in place of one call's result, or raises for all. A batch
        takes calls until their `cost` comes to `most`. After each, the event loop gets some
        `turns`, in which more calls can arrive."""
        self._run, self._most, self._cost, self._turns = run, most, cost, turns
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
            batch, room = [], self._most
            while self._waiting and room > 0:
                batch.append(self._waiting.popleft())
                room -= self._cost(batch[-1][0])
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
            for _ in range(self._turns):
                await asyncio.sleep(0)
