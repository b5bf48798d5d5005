"""The process of one job, which `worker.runner` starts and describes."""

import json
import os
import sys
import threading
from typing import TYPE_CHECKING, Any, Final

from intently.cli.training import need_extra

if TYPE_CHECKING:
    from intently.config.settings import Settings
    from intently.schemas.jobs import RecommendRequest, TrainRequest

_NICENESS: Final = 10


def job(job_id: str) -> None:
    os.nice(_NICENESS)
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a library prints belongs in the log.
    line = sys.stdin.buffer.readline()
    threading.Thread(target=_end_with_worker, daemon=True).start()

    from pydantic import TypeAdapter

    from intently.config.settings import Settings
    from intently.schemas.jobs import JobRequest, TrainRequest
    from intently.util.logs import PROGRESS

    def report(**changes: Any) -> None:
        print(json.dumps(changes), file=channel)

    PROGRESS.set(lambda stage, done: report(stage=stage, progress=round(done, 3)))
    request: JobRequest = TypeAdapter(JobRequest).validate_json(line)
    if isinstance(request, TrainRequest):
        report(result=_train(request, Settings.load()))
    else:
        report(result=_recommend(job_id, request, Settings.load()))


def _train(request: TrainRequest, settings: Settings) -> dict[str, Any]:
    need_extra()
    from intently.home.layout import Home
    from intently_training.publish import train_and_publish
    from intently_training.trainer.choices import Choices

    home = Home(settings.home)
    live = [m for m in home.models.manifests() if m.version == home.models.state().live]
    choices = Choices.as_in(live[0]) if live and not request.preset else Choices.of(request.preset)
    choices = choices.updated(None, request.settings, request.seed)
    return train_and_publish(
        home, choices, settings.device, wait=True, fresh=request.fresh
    ).model_dump()


def _recommend(job_id: str, request: RecommendRequest, settings: Settings) -> dict[str, Any]:
    from intently.batch import engine_of, lists_for
    from intently.home.layout import Home

    home = Home(settings.home)
    with home.archive.reading() as view:
        log, items = view.events(), view.items()
        before = view.erased(log["user_id"].unique())
    engine = engine_of(home, items, settings.device)
    users = None if request.users is None else list(dict.fromkeys(request.users))
    lists = lists_for(engine, log, users, request)
    with home.archive.reading() as view:
        meanwhile = view.erased(log["user_id"].unique()).join(before, before.columns, "anti")
        lists = lists.join(meanwhile, "user_id", "anti", maintain_order="left")
        home.results.write(job_id, lists)
    return {"model": engine.version, "users": lists["user_id"].n_unique(), "rows": lists.height}


def _end_with_worker() -> None:
    while os.read(0, 1):
        pass
    os._exit(1)
