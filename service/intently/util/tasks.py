"""Background tasks, which outlast their faults."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable

from intently.errors import IntentlyError

Task = Callable[[], Awaitable[None]]

log = logging.getLogger(__name__)


async def repeat(task: Task, stop: threading.Event, pause_seconds: float = 0.5) -> None:
    fault = ""
    while not stop.is_set():
        fault = await outlasted(task, fault)
        await asyncio.sleep(1 if fault else pause_seconds)


async def outlasted(task: Task, last_fault: str = "") -> str:
    """Run a task, and return its fault, which is logged unless it is the last one again."""
    try:
        await task()
    except Exception as error:
        if str(error) != last_fault:
            is_ours = not isinstance(error, IntentlyError | OSError)
            log.warning("%s Trying again.", error, exc_info=is_ours)
        return str(error)
    return ""
