"""Formatting scores as plain-text tables."""

from collections.abc import Mapping, Sequence

from intently.schemas.jobs import Accuracy
from intently_training.evaluation.metrics import CUTOFF, Repeats

_NAMES = {
    "hit_rate": f"HR@{CUTOFF}",
    "ndcg": f"NDCG@{CUTOFF}",
    "mrr": f"MRR@{CUTOFF}",
    "upcoming": "of next 5",
}


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        f"  {name:<{widths[0]}}"
        + "".join(c.rjust(w + 3) for c, w in zip(cells, widths[1:], strict=True))
        for name, *cells in (header, *rows)
    )


def score_table(scores: Mapping[str, Accuracy]) -> str:
    """A row of metrics for each model, with 95% confidence intervals."""
    rows = [
        [
            name,
            *(f"{getattr(model_scores, m):.4f} ±{model_scores.margins[m]:.4f}" for m in _NAMES),
            f"{model_scores.coverage:.1%}",
        ]
        for name, model_scores in scores.items()
    ]
    return table(["", *_NAMES.values(), "coverage"], rows)


def repeats_table(repeats: Mapping[str, Repeats]) -> str:
    """A table of each model's scores without and with seen items. A lone model is not named."""
    scores = {}
    for name, both in repeats.items():
        prefix = f"{name}: " if len(repeats) > 1 else ""
        scores[f"{prefix}default list"] = both.default
        scores[f"{prefix}exclude_seen=false"] = both.seen_left_in
    if both.most_had:
        scores["user's most frequent"] = both.most_had
    return (
        f"Of all {both.cases:,} held-out events, {both.share:.0%} return to a seen item. Lists "
        f"offer those only with the option exclude_seen=false:\n\n{score_table(scores)}"
    )


def protocol(exclude_seen: bool) -> str:
    """The evaluation protocol, as a phrase for a report."""
    seen = "removed" if exclude_seen else "left in"
    return f"ranked against the whole catalogue with seen items {seen}"
