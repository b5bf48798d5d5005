"""Running each list's candidate sources, and merging what they propose."""

from collections import defaultdict
from collections.abc import Sequence

from intently.engine.model import Model
from intently.engine.pending import PendingList
from intently.engine.retrieval import SEARCH_DEPTH
from intently.engine.sources import SOURCES
from intently.engine.sources.base import Candidates, SourceRequest
from intently.util.arrays import Floats
from intently.util.slices import pause


def gather(
    model: Model, lists: Sequence[PendingList], intents: Sequence[Floats | None]
) -> list[Candidates]:
    """Each list's candidates. Its first source also searches the part that each boost favours."""
    needs: dict[tuple[str, ...], list[SourceRequest]] = defaultdict(list)
    boosted: dict[str, list[SourceRequest]] = defaultdict(list)
    found = [Candidates() for _ in lists]
    for pending, vectors, candidates in zip(lists, intents, found, strict=True):
        missing, (eligible, *favoured) = pending.builder.missing, pending.builder.eligible_sets()
        need = SourceRequest(
            pending, vectors, eligible, max(missing, model.fewest_candidates), candidates
        )
        needs[pending.sources].append(need)
        for part in favoured:
            more = need._replace(eligible=part, count=max(missing, SEARCH_DEPTH))
            boosted[pending.sources[0]].append(more)
    for names, batch in needs.items():
        for name in names:
            _add(model, name, batch)
    for name, batch in boosted.items():
        _add(model, name, batch)
    return found


def _add(model: Model, name: str, needs: Sequence[SourceRequest]) -> None:
    pause()
    for need, (rows, most) in zip(needs, SOURCES[name](model, needs), strict=True):
        if not rows:
            continue
        found, taken = need.found, need.found.rows
        before = len(taken)
        found.proposed[name] = [*found.proposed[name], *rows] if name in found.proposed else rows
        if most is None:
            taken |= dict.fromkeys(rows)
        elif most > 0:
            has, excluded, full = need.eligible.has, need.pending.builder.excluded, before + most
            known = len(need.eligible.mask)  # A row may be newer than the eligible set.
            for row in rows:
                if row not in taken and row not in excluded and 0 <= row < known and has(row):
                    taken[row] = None
                    if len(taken) == full:
                        break
        found.added[name] = found.added.get(name, 0) + len(taken) - before
