"""Exception handlers, which turn every error into RFC 9457 problem details."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, Final

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from intently.api import metrics
from intently.api.health import FULL_DISK
from intently.errors import (
    BundleError,
    ConflictError,
    FullError,
    IntentlyError,
    MissingError,
    StoreError,
    field_problems,
)
from intently.schemas.status import FieldProblem, Problem

MEDIA_TYPE: Final = "application/problem+json"
_MAX_ERRORS: Final = 10
"""A response names at most this many invalid fields. A round value."""
_MAX_FIELD_CHARS: Final = 100
"""A field's name may be the caller's text, so it is cut to this length. A round value."""
_STATUSES: Final = {MissingError: 404, ConflictError: 409, BundleError: 409}


def problem(
    status: int,
    detail: str,
    errors: Sequence[FieldProblem] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=[*errors])
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def add_handlers(app: FastAPI) -> None:
    app.exception_handler(RequestValidationError)(_validation_error)
    app.exception_handler(HTTPException)(_http_error)
    app.exception_handler(IntentlyError)(_intently_error)
    app.exception_handler(StoreError)(_store_error)
    app.exception_handler(OSError)(_os_error)
    app.exception_handler(ClientDisconnect)(_client_disconnect)
    app.exception_handler(Exception)(_internal_error)


async def _validation_error(_: Request, error: RequestValidationError) -> Response:
    details: Any = error.errors()[:_MAX_ERRORS]
    errors = [
        # FastAPI calls a path parameter `path.job_id`. This API calls it `job_id`.
        FieldProblem(field=field.removeprefix("path.")[:_MAX_FIELD_CHARS], message=message)
        for field, message in field_problems(details)
    ]
    return problem(422, "; ".join(f"{fault.field}: {fault.message}" for fault in errors), errors)


async def _http_error(_: Request, error: HTTPException) -> Response:
    remedies = {
        404: "There is no such route. See /docs.",
        405: "This route takes another method. See /docs.",
    }
    detail = remedies.get(error.status_code, error.detail)
    return problem(error.status_code, detail, headers=error.headers)


async def _intently_error(_: Request, error: IntentlyError) -> Response:
    return problem(_STATUSES.get(type(error), 422), str(error))


async def _store_error(request: Request, error: StoreError) -> Response:
    if request.scope["state"]["service"].health.is_disk_full():  # Redis stops when it cannot write.
        error = FullError(FULL_DISK)
    if isinstance(error, FullError):
        return problem(503, str(error), headers={"Retry-After": "5"})
    metrics.REDIS_FAULTS.inc()
    detail = "Redis is not available. Try again; an event with an event_id never counts twice."
    return problem(503, detail, headers={"Retry-After": "1"})


async def _os_error(_: Request, error: OSError) -> Response:
    remedy = "Check its permissions and free space, or use the command line where it is writable."
    return problem(503, f"The server cannot use its home: {error.strerror}. {remedy}")


async def _client_disconnect(_: Request, error: ClientDisconnect) -> Response:
    return problem(400, "The connection closed before the body ended.")


async def _internal_error(_: Request, error: Exception) -> Response:
    return problem(500, "This is a fault in intently. The server's log has the details.")
