"""A generated shop, for the demo and for tests. Nothing in it is real, and its rates are made up.

A visitor has one to four interests, and in each a favourite brand and style. A session follows one
interest from product to product. It may begin with a search, and a view may lead to an order, which
often has a complement or two. Each country has a liking for a few departments.
"""

import itertools
import random
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any, NamedTuple

import polars as pl

_DAYS = 90
_LIKED = {
    "GB": ("Tea", "Garden", "Bags"),
    "DE": ("Camping", "Running", "Office"),
    "IT": ("Coffee", "Kitchen", "Skincare"),
}


class _Product(NamedTuple):
    item_id: str
    name: str
    brand: str
    style: str
    price: float
    appeal: float
    complements: tuple[str, ...]


class _Interest(NamedTuple):
    shelves: list[list[_Product]]
    brand: str
    style: str


def generate_shop(
    visitors: int = 3_000, seed: int = 0, until: int = 1_790_000_000
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A shop's event log and item table. The events end before `until`, in Unix seconds."""
    rng, shopping = random.Random(seed), random.Random(seed)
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
    events: list[dict[str, Any]] = []
    for number in range(1, visitors + 1):
        departments = rng.sample(list(shop), rng.choice((1, 2, 2, 3, 3, 4)))
        interests = [
            _Interest(
                shop[name], rng.choice(ranges[name]["brands"]), rng.choice(ranges[name]["styles"])
            )
            for name in departments
        ]
        odds = [4 ** len(set(liked).intersection(departments)) for liked in _LIKED.values()]
        (country,) = shopping.choices(list(_LIKED), odds)
        for _ in range(1 + int(rng.expovariate(0.4))):
            time = until - rng.randrange(86_400, _DAYS * 86_400)
            for kind, product, query in _session(interest := rng.choice(interests), rng):
                time += rng.randrange(10, 180)
                event = {"user_id": f"visitor-{number}", "timestamp": time, "type": kind}
                event |= {
                    "item_id": product and product.item_id,
                    "query": query,
                    "country": country,
                }
                if product and kind == "purchase":
                    event["order_id"] = f"order-{len(events)}"
                    events += (event | line for line in _order(product, interest, shopping))
                else:
                    events.append(event)
    log = pl.DataFrame(events, infer_schema_length=None)
    return log.sort("timestamp", maintain_order=True), pl.DataFrame(items)


def _shelf(
    department_range: dict[str, Any], rng: random.Random, name: str, price: float, *complements: str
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
            complements=complements,
        )
        for tier, brand in enumerate(department_range["brands"])
        for style in department_range["styles"]
    ]


def _choice(products: list[_Product], brand: str, style: str, rng: random.Random) -> _Product:
    weights = [
        p.appeal * (6 if p.brand == brand else 1) * (6 if p.style == style else 1) for p in products
    ]
    return rng.choices(products, weights)[0]


def _order(product: _Product, interest: _Interest, rng: random.Random) -> Iterator[dict[str, Any]]:
    """The lines of an order: a product, and some complements, which often match it."""
    shelves = (shelf for shelf in interest.shelves if shelf[0].name in product.complements)
    matching = [
        _choice(s, product.brand, product.style, rng) for s in shelves if rng.random() < 0.5
    ]
    for line in product, *matching:
        quantity = rng.choice((1, 1, 2, 3)) if line.price < 15 else 1
        yield {"item_id": line.item_id, "quantity": quantity, "price": line.price}


def _session(
    interest: _Interest, rng: random.Random
) -> Iterator[tuple[str, _Product | None, str | None]]:
    """One visit, as each event's type, product and query."""
    shelf, viewed = rng.randrange(len(interest.shelves)), set[_Product]()
    searching = rng.random() < 0.4
    for _ in range(min(2 + int(rng.expovariate(0.4)), 15)):
        products = [product for product in interest.shelves[shelf] if product not in viewed]
        product = _choice(products, interest.brand, interest.style, rng)
        if searching:
            detail = rng.choice(("", product.style, product.style, product.brand))
            yield "search", None, f"{detail} {product.name}".strip().lower()
        viewed.add(product)
        yield "view", product, None
        bought = False
        if rng.random() < 0.15:
            yield "add_to_cart", product, None
            if bought := rng.random() < 0.6:
                yield "purchase", product, None
        searching = False
        if bought or rng.random() < 0.35:
            shelf = (shelf + rng.choice((1, 1, 1, 2, -1))) % len(interest.shelves)
            searching = rng.random() < 0.25
