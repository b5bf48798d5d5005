"""A generated shop, for the demo and for tests. Nothing in it is real, and its rates are made up.

A visitor has one to four interests, and in each a favourite brand and style. A session follows one
interest from product to product. It may begin with a search, and a view may lead to a purchase.
"""

import itertools
import random
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any, NamedTuple

import polars as pl

_DAYS = 90


class _Product(NamedTuple):
    item_id: str
    name: str
    brand: str
    style: str
    price: float
    appeal: float


class _Interest(NamedTuple):
    shelves: list[list[_Product]]
    brand: str
    style: str


def generate_shop(
    visitors: int = 3_000, seed: int = 0, until: int = 1_790_000_000
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A shop's event log and item table. The events end before `until`, in Unix seconds."""
    rng = random.Random(seed)
    ranges = tomllib.loads(files(__package__).joinpath("shop.toml").read_text())
    shop = {
        name: [_shelf(department_range, rng, *p) for p in department_range["products"]]
        for name, department_range in ranges.items()
    }
    items = [
        {
            "item_id": product.item_id,
            "title": f"{product.brand} {product.style} {product.name}",
            "categories": f"{department}|{product.name}",
            "brand": product.brand,
            "price": product.price,
        }
        for department, shelves in shop.items()
        for product in itertools.chain(*shelves)
    ]
    events = []
    for number in range(1, visitors + 1):
        interests = [
            _Interest(
                shop[name], rng.choice(ranges[name]["brands"]), rng.choice(ranges[name]["styles"])
            )
            for name in rng.sample(list(shop), rng.choice((1, 2, 2, 3, 3, 4)))
        ]
        for _ in range(1 + int(rng.expovariate(0.4))):
            time = until - rng.randrange(86_400, _DAYS * 86_400)
            for step in _session(rng.choice(interests), rng):
                time += rng.randrange(10, 180)
                events.append((f"visitor-{number}", time, *step))
    columns = ["user_id", "timestamp", "type", "item_id", "query"]
    log = pl.DataFrame(events, columns, orient="row", infer_schema_length=None)
    return log.sort("timestamp", maintain_order=True), pl.DataFrame(items)


def _shelf(
    department_range: dict[str, Any], rng: random.Random, name: str, price: float
) -> list[_Product]:
    """One kind of product, in every brand and style of its department."""
    return [
        _Product(
            item_id="-".join(f"{brand} {style} {name}".lower().replace("'", "").split()),
            name=name,
            brand=brand,
            style=style,
            price=round(price * (0.7 + 0.2 * tier) * rng.uniform(0.8, 1.3)) + 0.99,
            appeal=rng.lognormvariate(0, 1),
        )
        for tier, brand in enumerate(department_range["brands"])
        for style in department_range["styles"]
    ]


def _session(
    interest: _Interest, rng: random.Random
) -> Iterator[tuple[str, str | None, str | None]]:
    """One visit, as each event's type, item id and query."""
    shelf, viewed = rng.randrange(len(interest.shelves)), set[_Product]()
    searching = rng.random() < 0.4
    for _ in range(min(2 + int(rng.expovariate(0.4)), 15)):
        products = [product for product in interest.shelves[shelf] if product not in viewed]
        weights = [
            p.appeal
            * (6 if p.brand == interest.brand else 1)
            * (6 if p.style == interest.style else 1)
            for p in products
        ]
        (product,) = rng.choices(products, weights)
        if searching:
            detail = rng.choice(("", product.style, product.style, product.brand))
            yield "search", None, f"{detail} {product.name}".strip().lower()
        viewed.add(product)
        yield "view", product.item_id, None
        bought = False
        if rng.random() < 0.15:
            yield "add_to_cart", product.item_id, None
            if bought := rng.random() < 0.6:
                yield "purchase", product.item_id, None
        searching = False
        if bought or rng.random() < 0.35:
            shelf = (shelf + rng.choice((1, 1, 1, 2, -1))) % len(interest.shelves)
            searching = rng.random() < 0.25
