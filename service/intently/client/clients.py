"""The blocking and the asyncio client. All I/O is here: each runs the requests and sleeps that a
call yields."""

import asyncio
import time
from typing import Self, cast

import httpx

from intently.client.routes import Routes
from intently.client.steps import Result, Steps


class Client(Routes[httpx.Client]):
    """Calls an intently server. Keep one, since it keeps connections; threads may share it."""

    _open = httpx.Client

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run[T](self, steps: Steps[T]) -> T:
        result = None
        while True:
            try:
                step = steps.send(result)
            except StopIteration as end:
                return cast(T, end.value)
            result = self._take(step)

    def _take(self, step: httpx.Request | float) -> Result | None:
        if not isinstance(step, httpx.Request):
            time.sleep(step)
            return None
        try:
            return self._http.send(step)
        except httpx.RequestError as error:
            return error


class AsyncClient(Routes[httpx.AsyncClient]):
    """`Client` for asyncio: the same methods, awaited."""

    _open = httpx.AsyncClient

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _run[T](self, steps: Steps[T]) -> T:
        result = None
        while True:
            try:
                step = steps.send(result)
            except StopIteration as end:
                return cast(T, end.value)
            result = await self._take(step)

    async def _take(self, step: httpx.Request | float) -> Result | None:
        if not isinstance(step, httpx.Request):
            await asyncio.sleep(step)
            return None
        try:
            return await self._http.send(step)
        except httpx.RequestError as error:
            return error
