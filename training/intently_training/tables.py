"""Scores as text."""

from collections.abc import Mapping, Sequence

from intently_training.metrics import CUTOFF, Scores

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


def protocol(exclude_seen: bool) -> str:
    seen = "removed" if exclude_seen else "left in"
    return f"ranked against the whole catalogue with seen items {seen}"
