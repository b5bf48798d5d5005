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
"""The key of the last scheduled job's id, kept until that job is known to need no retry."""
_REQUEST: Final = b'{"kind": "train"}'


async def retrain_if_due(rule: int | str, home: Home, store: Store) -> None:
    """Queue a training if the rule, a cron line or a count of new events, is due.

    Redis records where the rule last fired, so only one worker fires it, and a run that was missed
    while no worker ran is caught up. An interrupted training is retried once.
    """
    if await _fires(rule, home, store):
        job = await store.jobs.add("train", _REQUEST)
        await store.redis.call("SET", _SCHEDULED_JOB, job.id)
    elif await _needs_retry(store):
        await store.jobs.add("train", _REQUEST)


async def _fires(rule: int | str, home: Home, store: Store) -> bool:
    """Whether the rule is due and this worker won the compare-and-set to fire it."""
    stored = await store.redis.call("GET", key := keys.schedule(rule))
    if isinstance(rule, str):
        mark = int(croniter(rule, datetime.now(UTC)).get_prev())
        if stored is None:
            await store.swap(key, None, b"%d" % mark)
        if mark <= int(stored or mark):
            return False
    else:
        mark = home.archive.contents().end
        if mark < int(stored or 0) + rule:
            return False
        if any(mark < manifest.archive_mark + rule for manifest in home.models.manifests()):
            return False
    return not await _is_training(store) and await store.swap(key, stored, b"%d" % mark)


async def _needs_retry(store: Store) -> bool:
    """Whether the scheduled job was interrupted. Only one worker gets True."""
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
