import asyncio
import threading

import pytest

from intently.config.settings import Settings
from intently.errors import InputError
from intently.store import keys
from intently.worker.runner import Runner
from intently.worker.schedule import retrain_if_due
from tests.support import with_store


async def stop_its_worker(store):
    (stop := threading.Event()).set()
    await Runner(store.jobs, Settings(), asyncio.Event().wait).run_next(stop)


async def kill_its_worker(store):
    claim = await store.jobs.claim()
    await store.redis.call("XCLAIM", keys.QUEUE, "workers", "dead", 0, claim.entry, "IDLE", 60_000)
    await stop_its_worker(store)


async def fail(store):
    async def settle():
        raise InputError("The archive is damaged.")

    await Runner(store.jobs, Settings(), settle).run_next(threading.Event())


@pytest.mark.parametrize(
    ("rule", "end", "jobs"),
    [("0 3 1 1 *", stop_its_worker, 2), (5, kill_its_worker, 2), (5, fail, 1)],
)
def test_a_scheduled_training_is_made_up_once_if_it_was_interrupted(
    redis_url, home, rule, end, jobs
):
    async def statuses(store):
        await store.redis.call("SET", keys.schedule(rule), 1)
        for _ in range(3):
            await asyncio.gather(*(retrain_if_due(rule, home, store) for _ in range(2)))
            if (await store.jobs.recent())[0].is_active:
                await end(store)
        return [job.status for job in await store.jobs.recent()]

    (home.models.live() / "manifest.json").unlink()  # No model has learnt the events.
    assert with_store(redis_url, statuses, home) == ["failed"] * jobs
