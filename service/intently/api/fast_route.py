"""The fast path: routes that bypass FastAPI's dependency injection and body parsing."""

from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Annotated, Any, Final, NamedTuple, get_origin, get_type_hints

from fastapi import APIRouter, Depends, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope, Send

from intently.api import bodies
from intently.api.calls import check_admin, decode_path, get_service, json_response, new_router
from intently.util.slices import in_slices

_SHORT_BYTES: Final = 1_000
"""A body or query string this short is validated without time slicing. A round value."""
_CACHED_QUERIES: Final = 512
"""A route caches this many short query strings, since apps repeat their options. A round value."""

Reader = Callable[[Request], Awaitable[Any]]
"""A function that takes one of an endpoint's arguments from the request."""


async def _get_raw_body(request: Request) -> bytearray:
    """Return the bytes that an earlier `body` parameter of a fast route was parsed from."""
    content: bytearray = request.scope["body"]
    return content


RawBody = Annotated[bytearray, Depends(_get_raw_body)]


class Unless(NamedTuple):
    """Marks a `body` that is only received, and is None, when the query has this parameter."""

    parameter: str


def fast_router() -> APIRouter:
    """Create a router of `FastRoute`s, for routes that are called often or take a body."""
    return new_router(FastRoute)


class FastRoute(APIRoute):
    """A route that FastAPI matches and documents, but whose arguments pydantic reads directly.

    CPU time per request with an empty endpoint, ordinary against fast, on FastAPI 0.170: a list
    87 against 12 microseconds, a search 62 against 20, one event 66 against 23, an item 55 against
    21. A large body gains little, but is parsed in time slices, which FastAPI cannot do.

    The endpoint is async, and returns a model or a response. It may take path parameters, `query`,
    `body`, a `ServiceArg` and a `RawBody`. Any other parameter or dependency fails on import.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        injected: dict[str | None, Reader] = {}
        for dependency in self.dependant.dependencies:
            if dependency.call in (get_service, _get_raw_body) and dependency.name:
                injected[dependency.name] = dependency.call
            elif dependency.call not in (check_admin, decode_path) or dependency.name:
                raise self._unsupported(f"run the dependency {dependency.call}")
        hints = get_type_hints(self.endpoint, include_extras=True)
        self._readers = {
            name: injected.get(name) or self._reader(name, hint)
            for name, hint in hints.items()
            if name != "return"
        }
        self.app = self._respond

    def _reader(self, name: str, hint: Any) -> Reader:
        if name in self.param_convertors:
            return _path_reader(name, hint)
        if name == "query":
            return _query_reader(hint)
        if name == "body":
            return _body_reader(hint)
        raise self._unsupported(f"fill the parameter `{name}`")

    def _unsupported(self, action: str) -> TypeError:
        return TypeError(f"The fast route {self.path} would not {action}. Use new_router().")

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, arguments = Request(scope, receive), {}
        await check_admin(request)
        await decode_path(request)
        for name, read in self._readers.items():
            try:
                arguments[name] = await read(request)
            except ValidationError as error:
                found = error.errors(include_url=False, include_context=False, include_input=False)
                errors = [fault | {"loc": (name, *fault["loc"])} for fault in found]
                raise RequestValidationError(errors) from error
        result = await self.endpoint(**arguments)
        response = json_response(result) if isinstance(result, BaseModel) else result
        await response(scope, receive, send)


def _path_reader(name: str, hint: Any) -> Reader:
    adapter = TypeAdapter(hint)

    async def read(request: Request) -> Any:
        return adapter.validate_python(request.path_params[name])

    return read


def _query_reader(hint: Any) -> Reader:
    """Read the query string into the model of `hint`, which is `Annotated[Model, Query()]`."""
    adapter, fields = TypeAdapter(hint), hint.__origin__.model_fields
    repeatable = {key for key, field in fields.items() if get_origin(field.annotation) is list}

    def parse(text: bytes) -> Any:
        params = QueryParams(text)
        values = {key: params.getlist(key) if key in repeatable else params[key] for key in params}
        return adapter.validate_python(values)

    parse_cached = lru_cache(_CACHED_QUERIES)(parse)

    async def read(request: Request) -> Any:
        text = request.scope["query_string"]
        if len(text) <= _SHORT_BYTES:
            return parse_cached(text)
        return await in_slices(partial(parse, text))

    return read


def _body_reader(hint: Any) -> Reader:
    """Read the body as JSON, whatever its content type. A large one is parsed in time slices."""
    adapter = TypeAdapter(hint)
    marks = [mark.parameter for mark in getattr(hint, "__metadata__", ()) if type(mark) is Unless]

    async def read(request: Request) -> Any:
        request.scope["body"] = content = await bodies.receive(request)
        if request.scope["query_string"] and any(mark in request.query_params for mark in marks):
            return None
        if len(content) <= _SHORT_BYTES:
            return adapter.validate_json(content)
        if len(content) <= bodies.CHUNK_BYTES:
            return await in_slices(partial(adapter.validate_json, content))
        value = await in_slices(partial(bodies.parse, content), is_long=True)
        return await in_slices(partial(adapter.validate_python, value), is_long=True)

    return read
