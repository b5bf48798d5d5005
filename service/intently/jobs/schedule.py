"""Queueing a training when INTENTLY_RETRAIN says that one is due."""

from datetime import UTC, datetime

from croniter import croniter

from intently.home.layout import Home
from intently.store import keys
from intently.store.store import Store


async def retrain_if_due(rule: int | str, home: Home, store: Store) -> None:
    """Redis has the point at which the rule last fired, so one worker fires it, and a time that
    passed while none ran is made up for."""
    stored = await store.redis.call("GET", key := keys.schedule(rule))
    if isinstance(rule, str):
        point = int(croniter(rule, datetime.now(UTC)).get_prev())
        if stored is None:
            await store.swap(key, None, b"%d" % point)
        if point <= int(stored or point):
            return
    else:
        point = home.archive.contents().end
        if point < int(stored or 0) + rule:
            return
        if any(point < each.archive_mark + rule for each in home.models.manifests()):
            return
    if any(job.kind == "train" and job.is_active for job in await store.jobs.recent()):
        return
    if await store.swap(key, stored, b"%d" % point):
        await store.jobs.add("train", b'{"kind": "train"}')
