"""A readable name for one interest."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Final

from intently.contract.history import QUERY, Step
from intently.contract.items import Item, values_of
from intently.contract.text import words
from intently.engine.stock import Stock

_NEWEST: Final = 12
_MOST_STEPS: Final = 0.6
"""A name must fit this share of the steps, and at most the same share of the catalogue."""
_KINDS: Final = ("categor", "genre", "department", "type", "class", "tag", "topic", "section")
"""Fields that say what an item is, and so name an interest better than a brand or a colour."""


def label_of(steps: Sequence[Step], stock: Stock) -> str:
    """The steps' categories; else shared words of their titles; else the newest step."""
    rows = [step.row for step in steps[-_NEWEST:] if step.row != QUERY]
    if not rows:
        return _short(steps[-1].event.query)
    item_ids = [stock.vocabulary.item_ids[row] for row in rows]
    items = [stock.items.listed.get(item_id, {}) for item_id in item_ids]
    titles = [str(item.get("title", "")) for item in items]
    name = _kinds(items, stock) or _shared_words(titles, stock)
    return _short(name or f"More like {titles[-1] or item_ids[-1]}")


def _kinds(items: Sequence[Item], stock: Stock) -> str:
    """The narrowest category that most items have, or else the two commonest of their narrowest."""
    fields = [f for f in stock.items.field_names if any(kind in f.lower() for kind in _KINDS)]
    narrowness: dict[str, float] = {}
    by_item = []
    for item in reversed(items):
        named = ((f, v) for f in fields for v in values_of(item.get(f)) if isinstance(v, str))
        own = {v: stock.vocabulary.lexicon.share(f"{f}={v}") for f, v in named if _is_wordy(v)}
        narrowness |= own
        by_item.append(sorted((v for v in own if own[v] <= _MOST_STEPS), key=own.__getitem__))
    counts = Counter(chain(*by_item))
    if shared := [value for value, count in counts.items() if count >= _MOST_STEPS * len(items)]:
        return min(shared, key=narrowness.__getitem__)
    return ", ".join(value for value, _ in Counter(own[0] for own in by_item if own).most_common(2))


def _shared_words(titles: Sequence[str], stock: Stock) -> str:
    counts = Counter(word for title in set(titles) for word in set(words(title)))
    enough, share = max(2, _MOST_STEPS * len(set(titles))), stock.vocabulary.lexicon.share
    shared = [
        text
        for text in titles[-1].split()
        if len(text) > 2 and _is_wordy(text)
        if all(counts[word] >= enough and share(word) <= _MOST_STEPS for word in words(text))
    ]
    return " ".join(shared[:4]).strip(",;:") if any(len(text) > 3 for text in shared) else ""


def _is_wordy(text: str) -> bool:
    return 2 * sum(map(str.isalpha, text)) > len(text)


def _short(text: str) -> str:
    return text if len(text) <= 60 else text[:59].rstrip() + "…"
