"""Running queued jobs, one at a time, each in a process of its own."""

import asyncio
import json
import logging
import os
import signal
import sys
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Final

from intently.config.settings import Settings
from intently.errors import IntentlyError, MissingError, StoreError
from intently.schemas.jobs import Job
from intently.store.jobs import Claim, Queue

_POLL_SECONDS: Final = 0.25
"""How often a running job is saved and checked for cancellation. A round value."""
_LOG_LINES: Final = 200
"""How many of its newest log lines a job's record keeps. A round value."""

log = logging.getLogger(__name__)


class Runner:
    """Runs each job as an `intently job` subprocess, which reads the request from standard input,
    writes updates of the job's record to standard output as JSON lines, and logs to standard
    error."""

    def __init__(
        self, queue: Queue, settings: Settings, settle: Callable[[], Awaitable[None]]
    ) -> None:
        """`settle` archives every acknowledged event. It is called before each job."""
        self._queue, self._settings, self._settle = queue, settings, settle

    async def run_next(self, stop: threading.Event) -> None:
        if not (claim := await self._queue.claim()):
            return
        with suppress(MissingError):  # The job's record expired while it was queued.
            job = await self._queue.get(claim.job_id)
            if job.is_active:
                await self._run(job, claim, stop)
                await self._record_end(job, stop)
        await self._queue.release(claim)

    async def _run(self, job: Job, claim: Claim, stop: threading.Event) -> None:
        if claim.is_orphan:
            job.status, job.error = "failed", "Its worker died. Start the job again."
            job.interrupted = True
            return
        job.status, job.stage = "running", "Archiving the newest events"
        work = asyncio.create_task(self._work(job, claim.request))
        while not work.done():
            is_wanted = True
            with suppress(StoreError):  # The job keeps running through a Redis outage.
                await self._queue.save(job)
                is_wanted = await self._queue.hold(claim)
            if not is_wanted or stop.is_set():
                work.cancel()
                await asyncio.wait([work])
            await asyncio.wait([work], timeout=_POLL_SECONDS)
        if work.cancelled() and not is_wanted and not job.result:
            job.status = "cancelled"
        elif job.result:
            job.status, job.progress = "succeeded", 1
        else:
            stopped = "Its worker was stopped. Start the job again."
            job.status, job.error = "failed", stopped if work.cancelled() else work.result()
            job.interrupted |= work.cancelled()

    async def _work(self, job: Job, request: bytes) -> str:
        """Run the job's process. Returns an error message, which applies only if it left no
        result."""
        settings = {
            "INTENTLY_HOME": str(self._settings.home),
            "INTENTLY_DEVICE": self._settings.device,
        }
        try:
            await self._settle()
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "intently", "job", job.id),
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env=os.environ | settings,
                start_new_session=True,
                limit=2**20,
            )
        except (IntentlyError, OSError) as error:
            return str(error)
        try:
            await asyncio.gather(_apply_updates(process, job, request), _keep_log(process, job))
            code = await process.wait()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        if code < 0:
            name, job.interrupted = signal.Signals(-code).name, True
            return f"Its process was ended by {name}, perhaps for want of memory."
        return job.log[-1].removeprefix("Error: ") if job.log else f"It exited with code {code}."

    async def _record_end(self, job: Job, stop: threading.Event) -> None:
        job.finished = datetime.now(UTC)
        log.info("Job %s %s.", job.id, job.status, extra={"facts": {"error": job.error}})
        while not stop.is_set():
            with suppress(StoreError):
                await self._queue.save(job)
                return
            await asyncio.sleep(_POLL_SECONDS)
        await self._queue.save(job)


async def _apply_updates(process: Process, job: Job, request: bytes) -> None:
    assert process.stdin
    assert process.stdout
    process.stdin.write(request + b"\n")  # Left open: the child exits when the pipe closes.
    async for line in process.stdout:
        for name, value in json.loads(line).items():
            setattr(job, name, value)


async def _keep_log(process: Process, job: Job) -> None:
    assert process.stderr
    async for line in process.stderr:
        job.log = [*job.log[1 - _LOG_LINES :], line.decode(errors="replace").rstrip()]
