"""Training settings. `sizing` replaces some of these defaults to suit the data."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, PositiveInt, model_validator

Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Section(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    pass


class ModelConfig(Section, frozen=True):
    width: PositiveInt = 64
    """Length of item and intent vectors."""
    blocks: PositiveInt = 2
    """Transformer blocks."""
    heads: PositiveInt = 2
    """Attention heads; must divide the width."""
    window: PositiveInt = 50
    """How many of a history's newest steps the model reads."""
    intents: PositiveInt = 4
    """K, the number of intent vectors."""
    dropout: Share = 0.3
    """Dropout on the input and on each block's additions."""
    temperature: Positive = 0.07
    """A logit is a cosine divided by this."""
    text: bool = True
    """Add item text and attributes to the id embedding, when there is an item file."""
    id_dropout: Share = 0.3
    """How often training hides an item's id, so that its text must carry it."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide width ({self.width})")
        return self


class FitConfig(Section, frozen=True):
    epochs: PositiveInt = 16
    """Most passes over the data."""
    patience: PositiveInt = 4
    """Stop after this many epochs in a row that fall short of the best on held-out events."""
    learning_rate: Positive = 6e-3
    """AdamW's highest rate, between a short warm-up and a cosine decay."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.1
    """AdamW's weight decay."""
    batch_steps: PositiveInt = 2048
    """History steps in a batch."""
    negatives: PositiveInt = 768
    """Items that a batch's targets compete with."""

    def continued(self) -> Self:
        """A short, gentle fit, to take in events that were held out."""
        shorter = {"epochs": -(-self.epochs // 4), "learning_rate": self.learning_rate / 3}
        return self.model_copy(update=shorter)


class Config(Section, frozen=True):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds every random choice."""
    model: ModelConfig = ModelConfig()
    fit: FitConfig = FitConfig()
