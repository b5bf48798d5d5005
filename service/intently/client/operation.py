"""One definition of a method, which blocks on `Client` and is awaited on `AsyncClient`."""

from collections.abc import Callable, Coroutine
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Protocol, overload

from intently.client.steps import Steps


class _Blocking(Protocol):
    def _run[T](self, steps: Steps[T]) -> T: ...


class _Awaiting(Protocol):
    async def _run[T](self, steps: Steps[T]) -> T: ...


class Operation[**P, T]:
    """Decorates a method that returns a generator of requests, so that its client runs them."""

    def __init__(self, plan: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        @wraps(plan)
        def method(client: Any, /, *arguments: P.args, **options: P.kwargs) -> Any:
            return client._run(plan(client, *arguments, **options))

        self._method = method

    @overload
    def __get__(self, client: _Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: _Blocking, owner: type) -> Callable[P, T]: ...
    def __get__(self, client: object, owner: type) -> Any:
        return self._method if client is None else MethodType(self._method, client)
