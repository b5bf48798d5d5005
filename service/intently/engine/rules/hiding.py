"""Which items a user has hidden, as by a return or a dislike."""

from intently.catalogue.catalogue import Catalogue
from intently.domain.history import History
from intently.domain.items import GROUP
from intently.util.slices import pausing


def hidden_items(history: History, catalogue: Catalogue) -> list[str]:
    """The items that the user has hidden. A product's latest event decides, across its variants."""
    hidden: dict[tuple[str, str], str] = {}
    for item_id, is_hide in pausing(history.hides):
        groups = catalogue.keys(item_id, GROUP)
        product = (GROUP, groups[0]) if groups else ("item_id", item_id)
        if is_hide:
            hidden[product] = item_id
        else:
            hidden.pop(product, None)
    return list(hidden.values())
