"""Dynamic batching: concurrent calls are gathered and run as one batch."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence


class Batcher[In, Out]:
    """A dynamic batcher with no timer: a lone call runs at once, and the calls that arrive while
    a batch runs form the next batch."""

    def __init__(
        self,
        run: Callable[[Sequence[In]], Awaitable[Sequence[Out | Exception]]],
        most: int,
        cost: Callable[[In], int] = lambda _: 1,
        turns: int = 1,
    ) -> None:
        """`run` processes a batch. It returns an exception to fail one call, or raises to fail all.
        A batch takes calls until their total `cost` reaches `most`. Between batches, the event loop
        runs for `turns` iterations, so that more calls can arrive."""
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
            batch, budget = [], self._most
            while self._waiting and budget > 0:
                batch.append(self._waiting.popleft())
                budget -= self._cost(batch[-1][0])
            try:
                outcomes = await self._run([argument for argument, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, result), outcome in zip(batch, outcomes, strict=True):
                if result.done():  # The caller was cancelled.
                    continue
                if isinstance(outcome, Exception):
                    result.set_exception(outcome)
                else:
                    result.set_result(outcome)
            for _ in range(self._turns):
                await asyncio.sleep(0)
