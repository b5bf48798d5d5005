"""Queueing a training when INTENTLY_RETRAIN says that one is due."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Final

from croniter import croniter

from intently.errors import MissingError
from intently.home.layout import Home
from intently.store import keys
from intently.store.store import Store

_SCHEDULED_JOB: Final = keys.schedule("job")
"""The id of the job that the rule last queued, until that is known to need no second try."""
_REQUEST: Final = b'{"kind": "train"}'


async def retrain_if_due(rule: int | str, home: Home, store: Store) -> None:
    """Redis has the point at which the rule last fired, so one worker fires it, and a time that
    passed while none ran is made up for. So is a training that was interrupted, but only once."""
    if await _fires(rule, home, store):
        job = await store.jobs.add("train", _REQUEST)
        await store.redis.call("SET", _SCHEDULED_JOB, job.id)
    elif await _needs_second_try(store):
        await store.jobs.add("train", _REQUEST)


async def _fires(rule: int | str, home: Home, store: Store) -> bool:
    stored = await store.redis.call("GET", key := keys.schedule(rule))
    if isinstance(rule, str):
        point = int(croniter(rule, datetime.now(UTC)).get_prev())
        if stored is None:
            await store.swap(key, None, b"%d" % point)
        if point <= int(stored or point):
            return False
    else:
        point = home.archive.contents().end
        if point < int(stored or 0) + rule:
            return False
        if any(point < manifest.archive_mark + rule for manifest in home.models.manifests()):
            return False
    return not await _is_training(store) and await store.swap(key, stored, b"%d" % point)


async def _needs_second_try(store: Store) -> bool:
    """True for one worker, once the scheduled job has ended by an interruption."""
    if not (job_id := await store.redis.call("GET", _SCHEDULED_JOB)):
        return False
    if await _is_training(store):
        return False
    was_interrupted = True  # If its record has expired, nobody saw it end.
    with suppress(MissingError):
        was_interrupted = (await store.jobs.get(job_id.decode())).interrupted
    return await store.swap(_SCHEDULED_JOB, job_id, b"") and was_interrupted


async def _is_training(store: Store) -> bool:
    return any(job.kind == "train" and job.is_active for job in await store.jobs.recent())
