"""Scores as text."""

from collections.abc import Mapping, Sequence

from intently_training.evaluation.metrics import CUTOFF, Repeats, Scores

_NAMES = {"hit_rate": "HR", "ndcg": "NDCG", "mrr": "MRR"}


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        f"  {name:<{widths[0]}}"
        + "".join(c.rjust(w + 3) for c, w in zip(cells, widths[1:], strict=True))
        for name, *cells in (header, *rows)
    )


def score_table(scores: Mapping[str, Scores]) -> str:
    """With 95% confidence intervals."""
    rows = [
        [
            name,
            *(f"{getattr(own, m):.4f} ±{own.margins[m]:.4f}" for m in _NAMES),
            f"{own.coverage:.1%}",
        ]
        for name, own in scores.items()
    ]
    return table(["", *(f"{name}@{CUTOFF}" for name in _NAMES.values()), "coverage"], rows)


def repeats_table(repeats: Mapping[str, Repeats]) -> str:
    """Each model's default list beside the one that keeps seen items. A lone one needs no name."""
    scores = {}
    for name, found in repeats.items():
        prefix = f"{name}: " if len(repeats) > 1 else ""
        scores[f"{prefix}default list"] = found.default
        scores[f"{prefix}exclude_seen=false"] = found.seen_left_in
    return (
        f"Of all {found.cases:,} held-out events, {found.share:.0%} return to a seen item. Lists "
        f"offer those only with the option exclude_seen=false:\n\n{score_table(scores)}"
    )


def protocol(exclude_seen: bool) -> str:
    seen = "removed" if exclude_seen else "left in"
    return f"ranked against the whole catalogue with seen items {seen}"
