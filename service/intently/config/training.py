"""Training settings. A preset changes some defaults, and training fits others to the data.

The defaults were chosen on validation events of public logs, by `benchmarks/accuracy.py --tuning`.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, PositiveInt, model_validator

Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Section(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    pass


class DataConfig(Section, frozen=True):
    drop_crawlers: bool = True
    """Leave out ids that poll, and groups that keep to a few items which others seldom want."""
    limit_bursts: bool = True
    """Let returning users and usual days judge a model, and limit bursts in trends."""


class ModelConfig(Section, frozen=True):
    width: PositiveInt = 64
    """Length of item and intent vectors."""
    blocks: PositiveInt = 2
    """Transformer blocks."""
    heads: PositiveInt = 2
    """Attention heads; must divide the width."""
    gated: bool = False
    """Gate the attention's result, and use SwiGLU in place of GELU."""
    window: Annotated[int, Field(ge=2)] = 50
    """How many of a history's newest steps the model reads."""
    head: Literal["anchored", "prototypes", "last"] = "anchored"
    """How intents are made: around anchor steps, by DSSRec's prototypes, or one, the last state."""
    intents: PositiveInt = 4
    """K, the number of intent vectors."""
    dropout: Share = 0.3
    """Dropout on the input and on each block's residual branches."""
    temperature: Positive = 0.07
    """The softmax temperature: a logit is a cosine divided by this."""
    searches: bool = True
    """Read a search as a step: a blend of the items that match its words."""
    ids: bool = True
    """Give each item an id embedding. Without one, an item is known by its text alone."""
    sparse: bool = False
    """Update only the embeddings that a batch used, so that a large catalogue stays fast."""
    id_dropout: Share = 0.25
    """How often training hides an item's id, so that its text must carry it."""
    text: Literal["tfidf", "encoder", "none"] = "tfidf"
    """Item text and attributes as TF-IDF, if there are any, or through `text_encoder`."""
    text_encoder: str = "Xenova/all-MiniLM-L6-v2"
    """A Hugging Face name or a folder, with tokenizer.json and an ONNX model."""
    experts: PositiveInt = 8
    """Whitening experts that adapt the text encoder's vectors (UniSRec)."""
    fusion: Literal["none", "sum", "concat", "gate"] = "none"
    """How attention over attributes and positions joins attention over items (DIF-SR)."""
    attribute_width: PositiveInt = 16
    """Length of an attribute's vector, with `fusion`."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.width % self.heads or (self.fusion != "none" and self.attribute_width % self.heads):
            raise ValueError(f"heads ({self.heads}) must divide width and attribute_width")
        if not self.ids and self.text == "none":
            raise ValueError("items need ids, text or both")
        return self


class LossConfig(Section, frozen=True):
    next_item: Weight = 1.0
    """Weight of the sampled softmax over the next item."""
    negatives: PositiveInt = 768
    """Sampled negatives, shared by a batch's targets."""
    over_intents: Literal["max", "sum"] = "max"
    """The softmax counts a negative for its best intent, as served, or for each (DSSRec)."""
    lookahead: Share = 0.04
    """Weight of also predicting an item soon after the next, which orders the rest of a list."""
    spare_seen: bool = False
    """Do not count a user's earlier items as negatives."""
    seq2seq: Weight = 0.0
    """Weight of predicting the future's intents (DSSRec)."""
    seq2seq_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The share of `seq2seq` predictions, the most confident, that count."""
    intent_contrast: Weight = 0.0
    """Weight of pulling augmented histories towards their cluster's centre (ICLRec)."""
    clusters: PositiveInt = 256
    """Clusters of histories, for `intent_contrast`."""
    spare_same_cluster: bool = True
    """Do not count a history of the same cluster as a negative (false-negative mitigation)."""
    sequence_contrast: Weight = 0.0
    """Weight of matching two augmentations of one history (ICLRec's SeqCL)."""
    sequence_pooling: Literal["mean", "flatten"] = "mean"
    """How a history's states are pooled into one vector, for `sequence_contrast`."""
    in_batch: Weight = 0.0
    """Weight of the next-item loss with in-batch negatives (UniSRec)."""
    drop_contrast: Weight = 0.0
    """Weight of matching a history to itself with items or words dropped (UniSRec)."""
    attributes: Weight = 0.0
    """Weight of predicting the next item's attributes (DIF-SR)."""

    @model_validator(mode="after")
    def _has_a_main_loss(self) -> Self:
        if not self.next_item and not self.in_batch:
            raise ValueError("next_item or in_batch must be above 0")
        return self


class FitConfig(Section, frozen=True):
    epochs: PositiveInt = 12
    """Most passes over the data."""
    learning_rate: Positive = 6e-3
    """AdamW's highest rate, between a short warm-up and a cosine decay."""
    weight_decay: Weight = 0.1
    """AdamW's weight decay."""
    muon: bool = False
    """Step the transformer's matrices by Muon in place of AdamW."""
    batch_size: PositiveInt = 2048
    """Predictions in a batch."""


class RetrieverFitConfig(FitConfig, frozen=True):
    patience: PositiveInt = 4
    """Stop after this many epochs in a row that fall short of the best on held-out events."""


class RankerFitConfig(FitConfig, frozen=True):
    batch_size: PositiveInt = 64
    """Predictions in a batch."""


class LastFitConfig(Section, frozen=True):
    """A short fine-tuning at a lower learning rate, to take in the events that were held out."""

    epochs: PositiveInt | None = None
    """Passes over all events once the held-out ones are back; if unset, about a quarter as many."""
    rate_share: Positive = 0.33
    """The last fit's learning rate, as a share of the first fit's."""
    negatives: PositiveInt | None = None
    """The last fit's `loss.negatives`, if it differs from the first fit's."""

    @staticmethod
    def usual_epochs(first_epochs: int) -> int:
        return min(-(-first_epochs // 4), 2 + first_epochs // 10)

    def after(self, first: FitConfig) -> FitConfig:
        epochs = self.epochs or self.usual_epochs(first.epochs)
        rate = first.learning_rate * self.rate_share
        return first.model_copy(update={"epochs": epochs, "learning_rate": rate})


class RankerConfig(Section, frozen=True):
    enabled: bool = True
    """Rank the retriever's candidates with a second model."""
    must_help: bool = True
    """Publish that model only if held-out events show a gain."""
    candidates: Annotated[int, Field(ge=32)] = 80
    """Candidates from the retriever."""
    related: Annotated[int, Field(ge=0)] = 32
    """Most further candidates, from the neighbours of the newest items."""
    trending: Annotated[int, Field(ge=0)] = 24
    """Further candidates, from the trending list."""
    steps: Annotated[int, Field(ge=2)] = 12
    """How many of a history's newest steps the ranker reads."""
    neighbours: PositiveInt = 32
    """Neighbours by text that are kept for each item."""
    cases: PositiveInt = 100_000
    """Most events that are held out from the retriever, to train the ranker on."""
    sampled: Annotated[int, Field(ge=16)] = 48
    """How many of a case's candidates it trains on: the likeliest, and a sample of the rest."""
    width: PositiveInt = 48
    """Hidden units."""
    lookahead: Share = 0.1
    """Weight of the items soon after the next, which orders the rest of a list."""
    smoothing: Share = 0.0
    """A target's share that is distilled from the retriever, to keep a list's tail in order."""
    pairs: bool = True
    """Use how each candidate relates to each step: similarity, co-occurrence, repetition."""
    interests: bool = False
    """Use SESRec's interests, from browsing and searching encoded apart."""
    searches: bool = True
    """Use searches: to match candidates to their words, and in SESRec's interests."""
    split: bool = True
    """Split each history into what the other resembles and the rest (multi-interest extraction)."""
    alignment: Weight = 0.1
    """Weight of aligning queries with the items clicked after them."""
    triplet: Weight = 0.001
    """Weight of the triplet loss that guides the split."""
    fit: RankerFitConfig = RankerFitConfig()


class Config(Section, frozen=True):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds every random choice."""
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    fit: RetrieverFitConfig = RetrieverFitConfig()
    last_fit: LastFitConfig = LastFitConfig()
    ranker: RankerConfig = RankerConfig()

    @model_validator(mode="after")
    def _seq2seq_has_prototypes(self) -> Self:
        if self.loss.seq2seq and self.model.head != "prototypes":
            raise ValueError("loss.seq2seq needs model.head=prototypes")
        return self
