"""Progress reporting and structured logging, as one JSON object a line."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Final

import msgspec

REQUEST_ID: Final = ContextVar("request_id", default="")
PROGRESS: Final = ContextVar[Callable[[str, float], None]]("progress", default=lambda *_: None)
"""A job's progress callback, which takes a stage and the share of it that is done."""


def log_line(level: str, message: str, **facts: Any) -> str:
    line = {"time": datetime.now(UTC), "level": level, "message": message, **facts}
    if request_id := REQUEST_ID.get():
        line["request_id"] = request_id
    return msgspec.json.encode(line).decode() + "\n"


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        facts = getattr(record, "facts", {})
        if record.exc_info:
            facts = facts | {"traceback": self.formatException(record.exc_info)}
        return log_line(record.levelname.lower(), record.getMessage(), **facts).rstrip()


LOGGING: Final[dict[str, Any]] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonLines}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"intently": {"level": "INFO"}},
}
