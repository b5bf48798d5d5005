"""The bodies that report health and errors."""

from pydantic import (
    BaseModel,
)


class Health(BaseModel, use_attribute_docstrings=True):
    status: str
    """`ok`, `starting`, or `degraded` while there are problems."""
    problems: list[str] = []
    """What is wrong, each with its remedy."""
    model: str
    device: str
    devices: dict[str, str]
    """Where the `encoder`, the `index` and the `ranker` run: `cpu` or `cuda`."""
    redis: str
    """Redis's state: `ok`, `filling` (during a backfill), `full` or `down`."""
    worker: str
    """The worker's state: `ok`, or `missing` if for 15 seconds none has been able to archive."""
    backlog: int
    """Posts that wait to be archived."""


class FieldProblem(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    """RFC 9457 problem details."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldProblem] = []
