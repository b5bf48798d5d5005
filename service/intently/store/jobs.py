"""The queue of jobs: a stream with one consumer group, and a record for each job."""

import secrets
from typing import Final, NamedTuple

from intently.errors import ConflictError, MissingError
from intently.schemas.jobs import KEPT_SECONDS, Job
from intently.store import keys
from intently.store.connection import READ_SECONDS, Connection, script

_NEXT: Final = script("next_job.lua")
_GROUP = _CONSUMER = "workers"
_HEARTBEAT_MS: Final = 15_000
"""A worker that sends no heartbeat for this long counts as dead. A round value."""
_MOST_LISTED: Final = 100
"""How many recent jobs are listed. A round value."""
_MOST_WAITING: Final = 20
"""How many jobs may be queued or running, so that a looping client is stopped. A round value."""


class Claim(NamedTuple):
    """A worker's lease on a job."""

    entry: bytes
    """The id of the job's entry in the stream."""
    job_id: str
    request: bytes
    """The job's request, as JSON."""
    is_orphan: bool
    """Whether the job was taken over from a worker that died."""


class Queue:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def add(self, kind: str, request: bytes) -> Job:
        if sum(job.is_active for job in await self.recent()) >= _MOST_WAITING:
            raise ConflictError(
                f"{_MOST_WAITING} jobs are waiting. Let them finish, or start `intently worker`."
            )
        job = Job(id=secrets.token_hex(8), kind=kind)
        await self.save(job)
        await self._redis.calls(
            [
                ("LPUSH", keys.JOBS, job.id),
                ("LTRIM", keys.JOBS, 0, _MOST_LISTED - 1),
                ("XADD", keys.QUEUE, "*", "id", job.id, "request", request),
            ]
        )
        return job

    async def save(self, job: Job) -> None:
        await self._redis.call("SET", keys.job(job.id), job.model_dump_json(), "EX", KEPT_SECONDS)

    async def get(self, job_id: str) -> Job:
        if found := await self._read([job_id]):
            return found[0]
        raise MissingError("There is no such job. Jobs are kept for a week; see GET /v1/jobs.")

    async def recent(self) -> list[Job]:
        """The recent jobs, newest first."""
        job_ids = await self._redis.call("LRANGE", keys.JOBS, 0, -1)
        return await self._read([job_id.decode() for job_id in job_ids]) if job_ids else []

    async def cancel(self, job_id: str) -> None:
        """Set the job's cancellation flag. Only a worker writes the job's record."""
        await self._redis.call("SET", keys.cancelled(job_id), 1, "EX", KEPT_SECONDS)

    async def claim(self) -> Claim | None:
        """Lease the next job. None if there is none, or if one is running on any worker."""
        (found,) = await self._redis.run(
            _NEXT, [([keys.QUEUE], [_GROUP, _CONSUMER, _HEARTBEAT_MS])]
        )
        return Claim(found[0], found[1].decode(), found[2], bool(found[3])) if found else None

    async def hold(self, claim: Claim) -> bool:
        """Renew the lease on a job. Returns False if the job has been cancelled."""
        await self._redis.call("XCLAIM", keys.QUEUE, _GROUP, _CONSUMER, 0, claim.entry)
        return not await self._redis.call("EXISTS", keys.cancelled(claim.job_id))

    async def release(self, claim: Claim) -> None:
        entry = claim.entry
        await self._redis.calls([("XACK", keys.QUEUE, _GROUP, entry), ("XDEL", keys.QUEUE, entry)])

    async def show_worker(self) -> None:
        """Send the worker's heartbeat."""
        await self._redis.call("SET", keys.WORKER, 1, "PX", _HEARTBEAT_MS)

    async def has_worker(self) -> bool:
        return bool((await self._redis.get_all([keys.WORKER], 2 * READ_SECONDS))[0])

    async def _read(self, job_ids: list[str]) -> list[Job]:
        names = [key(job_id) for job_id in job_ids for key in (keys.job, keys.cancelled)]
        stored, jobs = await self._redis.get_all(names, 4 * READ_SECONDS), []
        for record, is_cancelled in zip(stored[::2], stored[1::2], strict=True):
            if record:
                jobs.append(job := Job.model_validate_json(record))
                if is_cancelled and job.status == "queued":
                    job.status = "cancelled"
        return jobs
