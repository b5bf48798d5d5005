"""What a call of the client can raise."""

from typing import Self

import httpx
from pydantic import ValidationError

from intently.errors import IntentlyError
from intently.schemas.jobs import Job
from intently.schemas.status import Problem


class UnreachableError(IntentlyError):
    """The server gave no response: the connection failed or timed out."""


class ApiError(IntentlyError):
    """The server returned an error, or the response is not from intently."""

    def __init__(self, problem: Problem, request_id: str | None = None) -> None:
        super().__init__(problem, request_id)
        self.problem, self.status, self.request_id = problem, problem.status, request_id

    def __str__(self) -> str:
        return f"{self.status} {self.problem.title}: {self.problem.detail}"

    @classmethod
    def of(cls, response: httpx.Response) -> Self:
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            detail = "This answer is not intently's. Check the URL, and any proxy on the way."
            status = response.status_code
            problem = Problem(title=response.reason_phrase, status=status, detail=detail)
        return cls(problem, response.headers.get("X-Request-ID"))


class JobError(IntentlyError):
    """A job that was waited for failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return f"Job {self.job.id}: {self.job.error or self.job.status}"
