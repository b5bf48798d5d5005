"""Periodic background tasks, which log their errors and keep running."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable

from intently.errors import ForeignRedisError, IntentlyError

Task = Callable[[], Awaitable[None]]

log = logging.getLogger(__name__)


async def repeat(task: Task, stop: threading.Event, pause_seconds: float = 0.5) -> None:
    """Run a task until `stop` is set, pausing between runs, and for a second after an error."""
    fault = ""
    while not stop.is_set():
        fault = await outlasted(task, fault)
        await asyncio.sleep(1 if fault else pause_seconds)


async def outlasted(task: Task, last_fault: str = "") -> str:
    """Run a task, and return its error's message, or "". A repeat of `last_fault` is not logged.
    Only an error that no retry can cure is raised."""
    try:
        await task()
    except ForeignRedisError:
        raise
    except Exception as error:
        if str(error) != last_fault:
            is_bug = not isinstance(error, IntentlyError | OSError)
            log.warning("%s Trying again.", error, exc_info=is_bug)
        return str(error)
    return ""
