"""What an event type's name says, judged by its English words."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Final, Literal

Role = Literal["interest", "seen", "hide", "ignore"]
"""How an event is used. `interest` is positive feedback, which steers lists and is trained on.
`seen` only counts for `exclude_seen`. `hide` keeps the item from that user. `ignore` is only
archived."""

# Each group lists words and phrases. A word also stands for its forms in -s and -ed.
_NEGATIVE: Final = (
    "refund, chargeback, dislike, downvote, thumb down, swipe left, "
    "not interested, not relevant, not for me, dont like, do not like"
)
_MAYBE_NEGATIVE: Final = "return, cancel, void, hide, block, blocked, reject"
"""These have other senses, so they are negative only among `_FILLERS`."""
_FILLERS: Final = (
    "product, item, order, purchase, sale, line, content, post, article, video, movie, track, "
    "song, card, list, ad, user, customer, rec, recommendation, event, button, click, partial, "
    "request, create, initiate, start, submit, place, approve, accept, receive, process, confirm, "
    "complete, to store, in store, from feed"
)
_FALSE_ALARMS: Final = "page hide, user return"
_UNDOING: Final = "undo, cancel, remove, delete"
_UNDOABLE: Final = f"{_NEGATIVE}, return, hide, block, blocked, reject"
_UNHIDING: Final = "unhide, undislike, unblock"
_PASSING_OVER: Final = (
    "unlike, unfavourite, unfollow, unsubscribe, unsave, unbookmark, unwatch, unpin, unstar, "
    "unwishlist, undo, cancel, skip, dismiss, hide, reject, void"
)
_HOUSEKEEPING: Final = "remove, delete, fail, decline, heartbeat, ping, identify"
_ON_SCREEN: Final = (
    "impression, shown, displayed, exposed, exposure, rendered, served, list view, view list, "
    "view item list, view product list, view promo, promo view"
)
_CLICKING: Final = "click, tap, select"
_BROWSING: Final = "view, preview, read, open, visit, policy, content block"
_ASKING: Final = "purchase, buy, checkout, like, favourite, save, follow, subscribe, play, watch"
_SALES: Final = "purchase, buy, order, reorder, transaction, sale, sold"
_ORDER_STATE: Final = re.compile(
    "(wc|order)?(paid|completed?|(un)?fulfilled|shipped|dispatched|delivered|processing|pending"
    "|confirmed|approved|invoiced|closed|onhold|partiallypaid|authori[sz]ed|awaiting.+)"
)
_CARTS: Final = "cart, basket, bag"
_BASKETS: Final = f"{_CARTS}, wishlist, watchlist, playlist"
_MAYBE_ASKING: Final = f"order, reorder, transaction, add, {_BASKETS}"
_AFTER_SALE: Final = "ship, deliver, status, support, email, share"
_RATING: Final = "rate, review"
_NEUTRAL: Final = "listing, refundable, cancellable, non, star, banner, payment, and"
"""These say nothing, but a name without punctuation can be split only into known words."""
_IRREGULAR: Final = {
    "hidden": "hide",
    "unhidden": "unhide",
    "cancellation": "cancel",
    "cancelation": "cancel",
    "removal": "remove",
    "deletion": "delete",
    "dismissal": "dismiss",
    "failure": "fail",
    "bought": "buy",
    "shipping": "ship",
    "skipping": "skip",
    "rating": "rate",
    "promotion": "promo",
    "favorite": "favourite",
    "unfavorite": "unfavourite",
}


@lru_cache(4_096)
def usual_role(event_type: str) -> Role | None:
    """The role that a type's name suggests, unless that is an interest."""
    name = _words(event_type)
    is_negative = _has(name, _NEGATIVE) or _has_only(name, _MAYBE_NEGATIVE)
    if undoes_hide(event_type) or name in _FALSE_ALARMS.split(", "):
        return "ignore"
    if is_negative and not _has(name, _BROWSING):
        return "hide"
    if _has(name, _PASSING_OVER):
        return "seen"
    if _has(name, _HOUSEKEEPING) or (_has(name, _ON_SCREEN) and not _has(name, _CLICKING)):
        return "ignore"
    return None


def undoes_hide(event_type: str) -> bool:
    """Whether a type's name takes back a negative signal, which `cancel_and_refund` does not."""
    name = _words(event_type)
    is_undoing = _has(name, _UNDOING) and _has(name, _UNDOABLE) and not _has(name, "and")
    return is_undoing or _has(name, _UNHIDING)


def asks_for_item(event_type: str) -> bool:
    """Whether a type's name is that of a deliberate interest, such as a purchase."""
    name = _words(event_type)
    is_adding = _has(name, "add") and _has(name, _BASKETS)
    is_asking = is_adding or _has(name, _ASKING) or _has_only(name, _MAYBE_ASKING)
    is_basket_click = _has(name, _BASKETS) and _has(name, _CLICKING) and not is_adding
    return is_asking and not is_basket_click and not _has(name, f"{_BROWSING}, {_AFTER_SALE}, page")


@lru_cache(4_096)
def may_be_a_sale(event_type: str) -> bool:
    """Whether a type's name leaves it open that the item was bought, as that of a view does not."""
    name = _words(event_type)
    others = f"{_BROWSING}, {_CLICKING}, {_BASKETS}, {_AFTER_SALE}, {_RATING}, search, add"
    is_checkout = _has(name, "checkout") and not _has(name, "complete")
    return usual_role(event_type) is None and not _has(name, others) and not is_checkout


@lru_cache(4_096)
def names_a_sale(event_type: str) -> bool:
    """Whether a type's name says that the item was bought."""
    return may_be_a_sale(event_type) and _has(_words(event_type), f"{_SALES}, checkout")


def names_a_line(event_type: str) -> bool:
    """Whether such an event, if it names an order, is a line of it: a sale, or its state."""
    return names_a_sale(event_type) or bool(_ORDER_STATE.fullmatch(bare_name(event_type)))


def names_an_event(name: str) -> bool:
    """Whether a word is a usual name for a type of event, or for an order's state."""
    is_interest = asks_for_item(name) or _has(_words(name), f"{_BROWSING}, {_CLICKING}, search")
    return bool(usual_role(name)) or is_interest or names_a_line(name) or names_a_rating(name)


def names_a_cart(event_type: str) -> bool:
    """Whether a type's name says that the item was put in the cart."""
    return asks_for_item(event_type) and _has(_words(event_type), f"{_CARTS}, checkout")


def names_a_rating(event_type: str) -> bool:
    """Whether a type's name says that its values are ratings."""
    name = _words(event_type)
    return _has(name, _RATING) and not _has(name, _BROWSING)


def bare_name(event_type: str) -> str:
    """A type's letters and digits, which `Product Removed` and `product_removed` share."""
    return re.sub(r"[\W_]", "", event_type.lower())


def _has(name: str, group: str) -> bool:
    return any(f" {phrase} " in f" {name} " for phrase in group.split(", "))


def _has_only(name: str, group: str) -> bool:
    """Whether a name has one of a group, and otherwise nothing but fillers."""
    allowed = f"{group}, {_FILLERS}".replace(", ", "|")
    return _has(name, group) and not re.sub(rf"\b(?:{allowed})\b", "", name).strip()


def _forms(word: str) -> Iterator[str]:
    endings = ("", "s", "d") if word.endswith("e") else ("", "s", "ed", f"{word[-1]}ed")
    return (word + ending for ending in endings)


_GROUPS: Final = (
    *(_NEGATIVE, _MAYBE_NEGATIVE, _FILLERS, _FALSE_ALARMS, _UNDOING, _UNHIDING, _PASSING_OVER),
    *(_HOUSEKEEPING, _ON_SCREEN, _CLICKING, _BROWSING, _ASKING, _MAYBE_ASKING, _AFTER_SALE),
    *(_SALES, _RATING, _NEUTRAL),
)
_KNOWN: Final = {word: word for word in re.findall(r"\w+", " ".join(_GROUPS))} | _IRREGULAR
_STEMS: Final = {form: stem for word, stem in _KNOWN.items() for form in _forms(word)} | _KNOWN
_LONG_WORDS: Final = sorted((form for form in _STEMS if len(form) >= 6), key=len, reverse=True)
_LONG_WORD: Final = re.compile(rf"(?:^|(?<=...))({'|'.join(_LONG_WORDS)})(?=$|...)")
"""A word that is trusted beside unknown letters, as in `ticketrefunded`. A short word is not
(`shopping`), nor one beside less than three letters (`reserved`)."""


@lru_cache(4_096)
def _words(event_type: str) -> str:
    """A name's stems, with spaces between. Types are stored in lower case, so camelCase has lost
    its boundaries, and they are found again from the known words."""
    if stems := _segmented(bare_name(event_type)):
        return stems
    tokens = re.findall(r"[^\W_]+", event_type.lower().replace("'", ""))
    parts = (part for token in tokens for part in _parts(token) if part)
    return " ".join(_segmented(part) or part for part in parts)


def _parts(token: str) -> list[str]:
    return [token] if _segmented(token) else _LONG_WORD.split(token)


def _segmented(text: str) -> str:
    """The stems of the known words that make up all of a text, or else nothing."""
    stems_until = {0: ""}
    for start in range(len(text)):
        if start in stems_until:
            for end in range(start + 1, min(start + len(_LONG_WORDS[0]), len(text)) + 1):
                if stem := _STEMS.get(text[start:end]):
                    stems_until.setdefault(end, f"{stems_until[start]} {stem}")
    return stems_until.get(len(text), "").strip()
