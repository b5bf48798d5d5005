"""Jobs and models, as the API, the worker and the commands describe them."""

from datetime import UTC, datetime
from typing import Annotated, Any, Final, Literal, Self

from pydantic import BaseModel, Field, model_validator

from intently.config.presets import PRESETS, Tree, configured, merged, nested
from intently.errors import InputError
from intently.schemas.fields import Body, Ids
from intently.schemas.lists import BatchOptions

KEPT_SECONDS: Final = 7 * 86_400
"""How long a job's record and its result are kept. A round value."""

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class TrainRequest(Body):
    kind: Literal["train"]
    preset: str | None = Field(None, json_schema_extra={"examples": list(PRESETS)})
    """The preset to train. If absent, the live model's preset and settings are used."""
    settings: dict[str, Any] = Field(default_factory=dict, max_length=100)
    """Training settings to change, such as `{"fit.epochs": 8}`."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] | None = None
    fresh: bool = False
    """Start afresh, rather than go on from the live model."""

    @model_validator(mode="after")
    def _is_valid(self) -> Self:
        tree: Tree = merged({}, *(nested(key[:100], v) for key, v in self.settings.items()))
        try:
            configured(self.preset or "default", tree)
        except InputError as error:
            raise ValueError(str(error)) from None
        if "text_encoder" in tree.get("model", ()):
            raise ValueError("model.text_encoder names files, so only `intently train` can set it")
        return self


class RecommendRequest(BatchOptions):
    kind: Literal["recommend"]
    users: Ids | None = None
    """The users to write lists for. Every user of the archive, if absent."""


JobRequest = Annotated[TrainRequest | RecommendRequest, Field(discriminator="kind")]


class Job(BaseModel, use_attribute_docstrings=True):
    id: str
    kind: str
    status: Status = "queued"
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    finished: datetime | None = None
    stage: str = ""
    progress: float = 0
    """The share of the stage that is done."""
    error: str | None = None
    interrupted: bool = False
    """Whether the job failed because its worker or its process was ended."""
    result: dict[str, Any] | None = None
    log: list[str] = []
    """The newest lines of the job's log."""

    @property
    def is_active(self) -> bool:
        return self.status in {"queued", "running"}


class Jobs(BaseModel):
    jobs: list[Job]


class Outcome(BaseModel, use_attribute_docstrings=True):
    """The result of a training job."""

    model: str
    trained: bool
    """False if training was skipped, as that model already had the same data and settings."""
    promoted: bool
    """Whether the model is live."""
    reason: str


class Accuracy(BaseModel, use_attribute_docstrings=True):
    """Ranking metrics at a cut-off of ten."""

    hit_rate: float
    """For an order, the share of its items that is in the list."""
    ndcg: float
    mrr: float
    upcoming: float | None = None
    """The share of a user's next five items that is in the list. Models of 0.1.0 lack it."""
    margins: dict[str, float]
    """Half the width of each metric's 95% confidence interval."""
    coverage: float
    """The share of items that are in at least one list."""


class RepeatAccuracy(BaseModel, use_attribute_docstrings=True):
    """Accuracy with and without seen items, on all held-out events, repeats included."""

    cases: int
    share: float
    """The share of held-out events that return to a seen item."""
    default: Accuracy
    seen_left_in: Accuracy
    """The accuracy with `exclude_seen=false`."""
    most_had: Accuracy | None = None
    """The baseline: the user's own items by count, and then trending ones."""


class Findings(BaseModel, use_attribute_docstrings=True):
    """The public part of a training's report."""

    counts: dict[str, int]
    """The numbers of `events`, `users` and `items`, among others."""
    cases: int
    """How many held-out events the scores are from."""
    exclude_seen: bool = True
    """Whether the scores are of the default list. False for some models of release 0.1.0."""
    scores: dict[str, Accuracy]
    """The accuracy of `popularity`, the `retriever` and, if one was trained, `with ranker`."""
    repeats: RepeatAccuracy | None = None
    """Accuracy with repeats included. Absent if users seldom return to an item."""
    served: str
    """Which of the scores is this model's."""
    curve: list[float]
    """The retriever's NDCG@50 after each epoch."""


class Model(BaseModel, use_attribute_docstrings=True):
    version: str
    live: bool
    preset: str
    ndcg: float | None
    """NDCG@10 on the model's own held-out events."""
    passed: bool
    """Whether the model passed the quality gate."""
    reason: str
    report: Findings | None


class Models(BaseModel, use_attribute_docstrings=True):
    live: str | None
    automatic: bool
    """False from a rollback until the next promotion: new models are then kept, not promoted."""
    models: list[Model]
    """The models that are kept, newest first."""
