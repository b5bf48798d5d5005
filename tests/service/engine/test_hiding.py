import pytest

from intently.domain.events import NOW, Event
from intently.domain.items import Items
from intently.engine.engine import Engine
from tests.support import TEAS, list_request


@pytest.fixture(scope="module")
def engine(bundle):
    """A1 and A2 are variants."""
    feed = {item: {"group_id": "twins"} if item in {"A1", "A2"} else {} for item in TEAS}
    return Engine(bundle, Items.of_feed(feed))


@pytest.mark.parametrize(
    ("story", "is_hidden"),
    [
        ("purchase A3, return A3, purchase A3", False),
        ("dislike A3, like A3", False),
        ("return A3, add_to_cart A3", False),
        ("return A3, purchase A3, return A3", True),
        ("like A3, dislike A3", True),
        ("return A3, view A3, product_clicked A3, impression A3, purchase A4", True),
        ("return A3, page A3, product_page A3, lookup A3", True),
        ("dislike A3, undo_dislike A3", False),
        ("return A1, purchase A2", False),
        ("return A1, purchase A1, return A2", True),
    ],
)
def test_the_newest_word_on_an_item_or_its_variants_holds(engine, story, is_hidden):
    events = [Event(NOW, item, kind) for kind, item in map(str.split, story.split(", "))]
    item_id = events[0].item_id
    requests = (
        list_request(events, 100, exclude_seen=False),
        list_request(events, 100, (), False, rerank=TEAS),
    )
    offered, reranked = engine.recommend(requests)
    product = {"A1", "A2"} if item_id == "A1" else {item_id}
    assert product.isdisjoint(item.item_id for item in offered.items) == is_hidden
    scores = {item.item_id: item.score for item in reranked.items}
    unhidden = list_request([e for e in events if e.is_interest], 100, (), False, rerank=[item_id])
    is_sunk = scores[item_id] < 0.9 * engine.recommend([unhidden])[0].items[0].score
    assert is_sunk == is_hidden
