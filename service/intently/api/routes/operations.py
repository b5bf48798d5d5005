"""Routes for jobs and models."""

import asyncio
import io
from typing import Annotated, Final, Literal

import polars as pl
from fastapi import Body, Query, Response

from intently.api.calls import ADMIN, ServiceArg, json_response, new_router
from intently.api.fast_route import RawBody, fast_router
from intently.api.service import Service
from intently.config.settings import limits
from intently.engine.checks import check
from intently.engine.request import Request
from intently.errors import ConflictError, InputError
from intently.schemas import jobs
from intently.schemas.fields import Body as RequestBody
from intently.schemas.fields import Id
from intently.util.slices import in_slices
from intently.util.tables import spreadsheet_safe

_CANCEL_POLLS: Final = 30
"""A cancellation polls this often, 0.1 s apart, for the job to end. A round value."""
_JOB_BODY_DIVISOR: Final = 4
"""A job's body limit is the usual one divided by this. Redis stores the body in one write, which
at the usual 16 MB kept lists waiting for over 0.1 s."""

router = new_router()
router.tags.append(ADMIN)
body_router = fast_router()  # A job may list thousands of users, so its body is parsed in slices.


class ResultOptions(RequestBody):
    format: Literal["csv", "parquet"] = "csv"
    """Of a job's lists. In CSV, a cell that a spreadsheet would run gets a leading apostrophe."""


@body_router.post("/v1/jobs", tags=[ADMIN], status_code=202, response_model=jobs.Job)
async def post_job(
    service: ServiceArg, body: Annotated[jobs.JobRequest, Body()], raw: RawBody
) -> Response:
    """Queue a training, or lists for all users. It includes every event acknowledged so far."""
    if len(raw) > (limit := limits().max_body_bytes // _JOB_BODY_DIVISOR):
        raise InputError(
            f"A job's body is over the limit of {limit:,} bytes; send less, or raise "
            f"INTENTLY_MAX_BODY_BYTES, which is {_JOB_BODY_DIVISOR} times that."
        )
    if isinstance(body, jobs.RecommendRequest):
        engine = await service.current()
        await in_slices(lambda: check(Request(body), engine))  # The job's log gets the warnings.
    job = await service.store.jobs.add(body.kind, bytes(raw).replace(b"\n", b" "))
    response = json_response(job, 202)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return response


@router.get("/v1/jobs")
async def get_jobs(service: ServiceArg) -> jobs.Jobs:
    """The newest hundred of the last week, without their logs."""
    recent = await service.store.jobs.recent()
    return jobs.Jobs(jobs=[job.model_copy(update={"log": []}) for job in recent])


@router.get("/v1/jobs/{job_id}")
async def get_job(service: ServiceArg, job_id: Id) -> jobs.Job:
    """Its status, progress, log and result."""
    return await service.store.jobs.get(job_id)


@router.delete("/v1/jobs/{job_id}")
async def delete_job(service: ServiceArg, job_id: Id) -> jobs.Job:
    """Cancel it. One that has ended stays as it is."""
    queue = service.store.jobs
    if (job := await queue.get(job_id)).is_active:
        await queue.cancel(job_id)
    for _ in range(_CANCEL_POLLS):
        if not (job := await queue.get(job_id)).is_active:
            break
        await asyncio.sleep(0.1)
    return job


@router.get("/v1/jobs/{job_id}/result", response_class=Response)
async def get_result(
    service: ServiceArg, job_id: Id, query: Annotated[ResultOptions, Query()]
) -> Response:
    """A training's outcome as JSON, or the lists as a file."""
    job = await service.store.jobs.get(job_id)
    if job.result is None:
        raise ConflictError(f"The job has no result: its status is {job.status}.")
    if job.kind == "train":
        return json_response(jobs.Outcome(**job.result))
    content = await asyncio.to_thread(service.live.home.results.read, job.id)
    if query.format == "parquet":
        return Response(content, media_type="application/vnd.apache.parquet")

    def as_csv() -> memoryview:
        spreadsheet_safe(pl.read_parquet(content))[0].write_csv(text := io.BytesIO())
        return text.getbuffer()

    return Response(await asyncio.to_thread(as_csv), media_type="text/csv")


@router.get("/v1/models")
async def get_models(service: ServiceArg) -> jobs.Models:
    """The models that are kept, and what the gate said of each."""
    return await asyncio.to_thread(service.live.home.models.described)


@router.post("/v1/models/rollback")
async def post_rollback(service: ServiceArg) -> jobs.Models:
    """Go back to the model before the live one, and promote none until someone does."""
    await asyncio.to_thread(service.live.home.models.roll_back)
    return await _load_and_list(service)


@router.post("/v1/models/{version}/promote")
async def post_promotion(service: ServiceArg, version: Id) -> jobs.Models:
    """Make a model live, whatever the gate said of it."""
    await asyncio.to_thread(service.live.home.models.promote, version)
    return await _load_and_list(service)


async def _load_and_list(service: Service) -> jobs.Models:
    """Load the new live model in this process, and list the models."""
    await service.live.refresh()
    return await get_models(service)
