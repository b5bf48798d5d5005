"""`intently import` beside polars' own read of the same generated file and write as Parquet.

python benchmarks/importing.py WORK [--events 10000000] [--only csv orders ga4 segment]
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
from traffic import INTENTLY, timed

POLARS = (
    "import polars as pl, sys; getattr(pl, sys.argv[1])(sys.argv[2]).write_parquet(sys.argv[3])"
)


def generated(events):
    """One row a record. A record of the nested layouts has two items."""
    rng = np.random.default_rng(0)
    numbers = pl.DataFrame(
        {
            "user": rng.integers(events // 20, size=events),
            "item": rng.zipf(1.2, events) % 100_000,
            "second": np.sort(rng.integers(1_700_000_000, 1_730_000_000, events)),
            "buys": rng.random(events) < 0.1,
        }
    )
    time = pl.from_epoch("second").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    ids = {"user": pl.format("u{}", "user"), "item": pl.format("i{}", "item")}
    return numbers.lazy().with_row_index("number").with_columns(**ids, time=time)


def layouts(events):
    rows, halved = generated(events), generated(events // 2)
    order = pl.when("buys").then(pl.format("o{}", "number"))

    def items(id_field):
        one = (pl.format(f"{{}}{end}", "item").alias(id_field) for end in "ab")
        return pl.concat_list(pl.struct(item_id, price=9.5, quantity=1) for item_id in one)

    def named(buying, viewing):
        return pl.when("buys").then(pl.lit(buying)).otherwise(pl.lit(viewing))

    return {
        "csv": rows.select(user_id="user", item_id="item", timestamp="time"),
        "orders": rows.select(
            InvoiceNo=pl.col("number") // 5,
            CustomerID=pl.col("number") // 5 * 7919 % (events // 20),
            StockCode="item",
            Description=pl.format("Product {}", "item"),
            Quantity=1,
            InvoiceDate="time",
            UnitPrice=9.5,
        ),
        "ga4": halved.select(
            event_timestamp=pl.col("second") * 10**6,
            event_name=named("purchase", "view_item"),
            user_pseudo_id="user",
            ecommerce=pl.struct(transaction_id=order),
            items=items("item_id"),
        ),
        "segment": halved.select(
            type=pl.lit("track"),
            event=named("Order Completed", "Cart Viewed"),
            messageId=pl.format("m{}", "number"),
            anonymousId="user",
            timestamp="time",
            properties=pl.struct(order_id=order, products=items("product_id")),
        ),
    }


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("work", type=Path)
parser.add_argument("--events", type=int, default=10_000_000)
parser.add_argument("--only", nargs="+", default=["csv", "orders", "ga4", "segment"])
options = parser.parse_args()
options.work.mkdir(exist_ok=True)
file, home, copy = (options.work / name for name in ("export", "import-home", "copy.parquet"))
for name, table in layouts(options.events).items():
    if name in options.only:
        is_nested = name in {"ga4", "segment"}
        (table.sink_ndjson if is_nested else table.sink_csv)(file)
        reader = "read_ndjson" if is_nested else "read_csv"
        theirs = timed(sys.executable, "-c", POLARS, reader, file, copy)[0]
        shutil.rmtree(home, ignore_errors=True)
        ours = timed(*INTENTLY, "import", file, "--home", home)[0]
        print(f"{name}: {ours:.1f} s; polars {theirs:.1f} s; {ours / theirs:.1f} times", flush=True)
