"""A readable name for a shelf."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Final

import numpy as np

from intently.bundle.steps import Steps
from intently.catalogue.categories import categories_of
from intently.catalogue.index import CatalogueIndex
from intently.search.text import words
from intently.util.slices import pausing

_NEWEST: Final = 12
"""An interest is named by this many of its newest steps."""
_LEADING: Final = 40
"""A shelf is judged by this many of its first items: more than a page shows at once."""
_MOST_STEPS: Final = 0.6
"""A name must fit this share of the steps, and at most the same share of the catalogue."""


def label_of(steps: Steps, rows: Sequence[int], index: CatalogueIndex) -> str:
    """The name of the interest that `steps` show, if it is true of most of the shelf's `rows`.
    Else the name of what the shelf holds."""
    leading = rows[:_LEADING]
    return _short(_interest_name(steps, leading, index) or _name(leading[::-1], index))


def _interest_name(steps: Steps, shelved: Sequence[int], index: CatalogueIndex) -> str:
    """The name of what the steps show. It is empty unless it fits most of the shelf's rows."""
    liked = [row for row in steps.newest_rows(_NEWEST) if row >= 0]
    if not liked:
        name = steps.query(*steps.newest_rows(1)) if steps else ""
        fits = (
            index.vocabulary.text_index.search(name).coverage_of(np.array(shelved)) > 0
        ).tolist()
    elif names := _shared_categories(liked, index):
        kinds = [{value for _, value in pairs} for pairs in categories_of(shelved, index)]
        name = ", ".join(name for name in names if any(name in values for values in kinds))
        fits = [not values.isdisjoint(names) for values in kinds]
    elif name := _shared_words(liked, index):
        wanted = set(words(name))
        fits = [wanted.issubset(words(_title(row, index))) for row in pausing(shelved)]
    else:
        return _more_like(liked[-1], index)
    return name if 2 * sum(fits) > len(shelved) else ""


def _name(rows: Sequence[int], index: CatalogueIndex) -> str:
    """The items' categories; else shared words of their titles; else the last item."""
    name = ", ".join(_shared_categories(rows, index))
    return name or _shared_words(rows, index) or _more_like(rows[-1], index)


def _shared_categories(rows: Sequence[int], index: CatalogueIndex) -> list[str]:
    """The narrowest category that most items have, or else the two commonest of their narrowest.
    Later items win ties."""
    by_item = categories_of(rows[::-1], index)
    shares = {
        value: index.vocabulary.text_index.share(f"{field}={value}")
        for field, value in dict.fromkeys(chain(*by_item))
        if _is_wordy(value)
    }
    telling = {value: share for value, share in shares.items() if share <= _MOST_STEPS}
    names = [
        sorted((value for _, value in categories if value in telling), key=telling.__getitem__)
        for categories in by_item
    ]
    counts = Counter(chain(*names))
    if shared := [name for name, count in counts.items() if count >= _MOST_STEPS * len(rows)]:
        return [min(shared, key=telling.__getitem__)]
    narrowest = Counter(item_names[0] for item_names in names if item_names)
    return [name for name, _ in narrowest.most_common(2)]


def _shared_words(rows: Sequence[int], index: CatalogueIndex) -> str:
    titles = [_title(row, index) for row in rows]
    counts = Counter(word for title in pausing(set(titles)) for word in set(words(title)))
    enough, share = max(2, _MOST_STEPS * len(set(titles))), index.vocabulary.text_index.share
    shared = [
        text
        for text in pausing(titles[-1].split())
        if len(text) > 2 and _is_wordy(text)
        if all(counts[word] >= enough and share(word) <= _MOST_STEPS for word in words(text))
    ]
    return " ".join(shared[:4]).strip(",;:") if any(len(text) > 3 for text in shared) else ""


def _more_like(row: int, index: CatalogueIndex) -> str:
    return f"More like {_title(row, index) or index.vocabulary.item_ids[row]}"


def _title(row: int, index: CatalogueIndex) -> str:
    return str(index.catalogue.value(index.vocabulary.item_ids[row], "title") or "")


def _is_wordy(text: str) -> bool:
    return 2 * sum(map(str.isalpha, text)) > len(text)


def _short(text: str) -> str:
    return text if len(text) <= 60 else text[:59].rstrip() + "…"
