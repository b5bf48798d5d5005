"""Errors that a user can act on, grouped by how callers react. Each names a cause and a remedy."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails


class IntentlyError(Exception):
    """An error that a user can fix. The command line prints the message and no traceback."""


class InputError(IntentlyError):
    """A file, setting or request is wrong, and nothing was changed."""


class BundleError(IntentlyError):
    """There is no model, or its files cannot be trusted."""


class StoreError(IntentlyError):
    """Redis did not do what was asked. Trying again later may work."""


class FullError(StoreError):
    """Redis has no memory or disk left, or holds as many unarchived events as it may."""


class DeniedError(StoreError):
    """Redis refuses the user or the password."""


class ForeignRedisError(InputError):
    """Redis belongs to another home, so this process must stop."""


class MissingError(InputError):
    """There is no such item, model or job."""


class ConflictError(InputError):
    """The request is valid, but conflicts with the current state."""


def field_problems(errors: Iterable[ErrorDetails]) -> list[tuple[str, str]]:
    """Turn pydantic's errors into (field, message), leaving out the input, which may be secret."""
    return [
        (
            ".".join(map(str, error["loc"])),
            "unknown name; remove it or check its spelling"
            if error["type"] == "extra_forbidden"
            else error["msg"].removeprefix("Value error, "),
        )
        for error in errors
    ]


def validated[Model: BaseModel](model: type[Model], given: Any) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problems = (": ".join(filter(None, problem)) for problem in field_problems(error.errors()))
        raise InputError("; ".join(problems)) from error


def check_format(what: object, found: object, supported: int) -> None:
    """Refuse stored data whose format version this release does not know."""
    if found != supported:
        raise InputError(
            f"{what} has format version {found}, but this release of intently reads version "
            f"{supported}. Upgrade intently to the release that wrote it."
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
