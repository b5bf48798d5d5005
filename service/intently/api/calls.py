"""How a request becomes a call of its route's function.

FastAPI routes and documents. Its general way of gathering arguments took a fifth of a list's time,
so pydantic reads them here directly, and a small body is never built as Python objects first.
"""

from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Annotated, Any, Final, get_origin, get_type_hints
from urllib.parse import unquote

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope, Send

from intently.api import bodies
from intently.api.service import Service
from intently.config.settings import limits
from intently.errors import InputError
from intently.schemas.status import Problem
from intently.util.slices import in_slices

ADMIN: Final = "admin"
"""Routes with this tag need the admin key."""
_SHORT_BYTES: Final = 1_000
"""A body or query string this short is read in one go. It also bounds a remembered one."""

Reader = Callable[[Request], Awaitable[Any]]
ServiceArg = Annotated[Service, Depends(lambda: None)]
"""Filled in by `Route`. As a dependency, it stays out of the OpenAPI document."""
RawBody = Annotated[bytearray, Depends(lambda: None)]


def new_router() -> APIRouter:
    return APIRouter(route_class=Route, responses={"4XX": {"model": Problem}})


class Route(APIRoute):
    """The function's parameters are read by name: `service`, `body`, `query`, `raw` for the
    body's bytes, or else from the path. It returns a model or a response."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        hints = get_type_hints(self.endpoint, include_extras=True)
        self._readers = {name: _reader(name, hints[name]) for name in hints if name != "return"}
        self.app = self._answer

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        if ADMIN in self.tags and not scope["is_admin"]:
            raise HTTPException(403, "This route needs the key in INTENTLY_ADMIN_KEY.")
        request, arguments = Request(scope, receive), {}
        for name, read in self._readers.items():
            try:
                arguments[name] = await read(request)
            except ValidationError as error:
                found = error.errors(include_url=False, include_context=False, include_input=False)
                errors = [fault | {"loc": (name, *fault["loc"])} for fault in found]
                raise RequestValidationError(errors) from error
        answer = await self.endpoint(**arguments)
        await (json_response(answer) if isinstance(answer, BaseModel) else answer)(
            scope, receive, send
        )


def json_response(body: BaseModel, status: int = 200) -> Response:
    return Response(body.model_dump_json(), status, media_type="application/json")


def _reader(name: str, hint: Any) -> Reader:
    async def service(request: Request) -> Any:
        return request.scope["state"]["service"]

    async def raw(request: Request) -> Any:
        return request.scope["body"]

    if name in {"service", "raw"}:
        return service if name == "service" else raw
    adapter = TypeAdapter(hint)
    fields = hint.__origin__.model_fields if name == "query" else {}
    repeatable = {key for key, field in fields.items() if get_origin(field.annotation) is list}

    async def body(request: Request) -> Any:
        request.scope["body"] = content = await _content(request)
        if len(content) <= _SHORT_BYTES:
            return adapter.validate_json(content)
        if len(content) <= bodies.WHOLE_BYTES:
            return await in_slices(partial(adapter.validate_json, content))
        given = await in_slices(partial(bodies.parsed, content), is_long=True)
        return await in_slices(partial(adapter.validate_python, given), is_long=True)

    def parsed(text: bytes) -> Any:
        given = QueryParams(text)
        values = {key: given.getlist(key) if key in repeatable else given[key] for key in given}
        return adapter.validate_python(values)

    remembered = lru_cache(512)(parsed)  # An app sends the same few options again and again.

    async def query(request: Request) -> Any:
        text = request.scope["query_string"]
        if len(text) <= _SHORT_BYTES:
            return remembered(text)
        return await in_slices(partial(parsed, text))

    async def path(request: Request) -> Any:
        try:
            return adapter.validate_python(unquote(request.path_params[name], errors="strict"))
        except UnicodeDecodeError:
            raise InputError(f"{name}: must be percent-encoded UTF-8.") from None

    return {"body": body, "query": query}.get(name, path)


async def _content(request: Request) -> bytearray:
    content, limit = bytearray(), limits().max_body_bytes
    if int(request.headers.get("content-length", 0)) <= limit:
        async for chunk in request.stream():
            content += chunk
            if len(content) > limit:
                break
        else:
            return content
    raise HTTPException(
        413, f"The body is over {limit:,} bytes; send less, or raise INTENTLY_MAX_BODY_BYTES."
    )
