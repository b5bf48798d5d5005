"""Known layouts and users' mappings. Every value here is made up."""

import json
from pathlib import Path

import polars as pl
import pytest

from intently.errors import InputError
from intently.home.importing import take_back
from intently.ingest.events import read_events
from intently.ingest.items import feed_of, read_items
from intently.ingest.layout import Layout
from intently.ingest.mapping import known_layouts
from tests.support import add, archived, in_process, written

SHOPIFY_ORDERS = """\
Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Cancelled at
#1,ann@example.com,paid,2025-03-01 21:00:00 -0500,2,Lamp - Oak,40.00,L-OAK,
#1,,,,1,Bulb,3.50,,
#2,bo@example.com,refunded,2025-03-02 08:00:00 -0500,1,Lamp - Oak,40.00,L-OAK,
#2,,,,1,Bulb,3.50,,
#3,cy@example.com,paid,2025-03-03 08:00:00 -0500,1,Rug,90.00,RUG,2025-03-03 09:00:00 -0500
#4,,pending,2025-03-04 08:00:00 -0500,1,Rug,90.00,RUG,
"""  # noqa: E501
SHOPIFY_PRODUCTS = """\
Handle,Title,Vendor,Type,Tags,Published,Option1 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src,Status
lamp,Lamp,Glow,Lights,"desk, gift",true,Oak,L-OAK,shopify,3,deny,40.00,a.jpg,active
lamp,,,,,,Ash,L-ASH,shopify,0,deny,42.00,,
lamp,,,,,,Elm,,shopify,-2,continue,44.00,,
lamp,,,,,,,,,,,,b.jpg,
bulb,Bulb,Glow,Lights,,true,Default Title,,,0,deny,3.50,,active
rug,Rug,Weft,Floors,,true,Default Title,RUG,shopify,8,deny,90.00,,draft
"""  # noqa: E501
NEWER_NAMES = {
    "Handle": "URL handle",
    "Published": "Published on online store",
    "Variant Inventory Tracker": "Inventory tracker",
    "Variant Inventory Qty": "Inventory quantity",
    "Variant Inventory Policy": "Continue selling when out of stock",
    "Variant ": "",
}
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,"In stock?","Regular price",Categories,Parent
1,variable,,Lamp,1,1,,"Home > Lights, Nuts\\, bolts",
2,variation,l-oak,Lamp - Oak,1,backorder,"40,50",,id:1
3,variation,l-ash,Lamp - Ash,1,0,42,,id:1
4,simple,rug,Rug,-1,1,90,Home,
"""
MERCHANT = [
    {"id": "007", "title": 'Lamp, 12"', "availability": "in stock", "price": "1,040.00 ZAR"},
    {"id": "8", "title": "Rug", "availability": "out_of_stock", "price": "90.00 ZAR"},
]


def events(folder, content, name="export", **options):
    table = read_events(written(folder, content, name), Layout(**options))
    return table, table.rows.select("user_id", "item_id", "type").rows()


def items(folder, content, **options):
    return feed_of(read_items(written(folder, content, "feed"), Layout(**options)).rows)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def call(number, event, user=None, **properties):
    ids = {"messageId": f"m{number}", "anonymousId": "cookie", "userId": user}
    time = f"2025-03-01T10:0{number}:00.000Z"
    return {"type": "track", "event": event, "timestamp": time, "properties": properties, **ids}


CALLS = [
    call(1, "Product Viewed", product_id=7, name="Lamp", price=40, extra={"a": 1}),
    call(2, "Products Searched", query="rug", extra=[1]),
    {"type": "identify", "messageId": "m3", "anonymousId": "cookie", "userId": "ann"}
    | {"timestamp": "2025-03-01T10:03:00Z"},
    call(4, "Signed Up", "ann"),
    call(
        5, "Order Completed", "ann", order_id=9, products=[{"product_id": 7}] * 2 + [{"sku": "B"}]
    ),
    call(6, "Product Removed", "ann", product_id="B", price="on request"),
]


def test_shopify_orders_are_purchases_and_returns_of_customers_and_guests(tmp_path):
    table, found = events(tmp_path, SHOPIFY_ORDERS)
    assert found == [
        *(("ann@example.com", item, "purchase") for item in ("L-OAK", "Bulb")),
        *(("bo@example.com", item, "return") for item in ("L-OAK", "Bulb")),
        ("cy@example.com", "RUG", "cancel"),
        ("guest-#4", "RUG", "purchase"),
    ]
    assert table.rows["timestamp"][1].isoformat() == "2025-03-02T02:00:00+00:00"
    assert table.notes == ["The layout is shopify-orders."]
    assert feed_of(table.items)["L-OAK"] == {"title": "Lamp - Oak", "price": 40}


@pytest.mark.parametrize("renamed", [{}, NEWER_NAMES])
def test_shopify_variants_inherit_and_only_those_for_sale_are_offered(tmp_path, renamed):
    header, _, rows = SHOPIFY_PRODUCTS.partition("\n")
    for old, new in renamed.items():
        header = header.replace(old, new)
    feed = items(tmp_path, f"{header}\n{rows}")
    offered = {"L-OAK": True, "L-ASH": False, "Lamp - Elm": True, "Bulb": True, "RUG": False}
    assert {item_id: item["available"] for item_id, item in feed.items()} == offered
    inherited = {"title": "Lamp", "group_id": "lamp", "brand": "Glow", "tags": ["desk", "gift"]}
    assert feed["L-ASH"].items() >= (inherited | {"price": 42}).items()


def test_woocommerce_variations_have_their_parent_s_categories(tmp_path):
    feed = items(tmp_path, WOOCOMMERCE)
    assert [item["available"] for item in feed.values()] == [True, True, False, False]
    assert [item.get("group_id") for item in feed.values()] == ["id:1"] * 3 + [None]
    assert feed["l-oak"]["categories"] == ["Home", "Lights", "Nuts, bolts"]
    assert feed["l-oak"]["price"] == 40.5


def test_a_merchant_feed_is_the_same_as_text_and_as_xml(tmp_path):
    rows = [row | {"item_group_id": "G", "product_type": "Home > Lights"} for row in MERCHANT]
    text = "".join("\t".join(row) + "\n" for row in (rows[0], *(row.values() for row in rows)))
    entries = ("".join(f"<g:{n}>{v}</g:{n}>" for n, v in row.items()) for row in rows)
    xml = '<rss xmlns:g="http://base.google.com/ns/1.0"><channel><title>Shop</title>{}</channel></rss>'
    feed = items(tmp_path, text)
    assert items(tmp_path, xml.format("".join(f"<item>{e}</item>" for e in entries))) == feed
    read = {"price": 1040, "group_id": "G", "categories": ["Home", "Lights"], "available": True}
    assert feed["007"].items() >= read.items()
    assert feed["8"]["available"] is False


@pytest.mark.parametrize("form", ["jsonl", "parquet", "json in csv"])
def test_ga4_nested_has_a_row_for_each_item_and_keeps_the_signed_out(tmp_path, form):
    def event(name, user, item_ids, term="", order=None):
        parameters = [{"key": key, "value": {"string_value": term}} for key in ("a", "search_term")]
        return {
            "event_timestamp": 1_740_000_000_000_000,
            "event_name": name,
            "user_id": user,
            "user_pseudo_id": "1.2",
            "event_params": parameters[: 1 + bool(term)],
            "ecommerce": {"transaction_id": order or "(not set)"},
            "items": [{"item_id": item_id, "quantity": 2} for item_id in item_ids],
        }

    records = [
        event("view_item", None, "A"),
        event("view_promotion", None, ["(not set)"]),
        event("view_search_results", None, [], "lamp"),
        event("purchase", "ann", "AB", order="T1"),
    ]
    flat = [
        {n: json.dumps(v) if isinstance(v, list | dict) else v for n, v in r.items()}
        for r in records
    ]
    content, name = {
        "jsonl": (lines(*records), "export"),
        "parquet": (pl.DataFrame(records), "export.parquet"),
        "json in csv": (pl.DataFrame(flat), "export.csv"),
    }[form]
    table, found = events(tmp_path, content, name)
    bought = [("ann", item, "purchase") for item in "AB"]
    assert found == [("1.2", "A", "view_item"), ("1.2", None, "search"), *bought]
    assert table.rows["query"][1] == "lamp"
    assert table.rows.select("order_id", "quantity").row(3) == ("T1", 2)


def test_ga4_flat_takes_the_exact_time(tmp_path):
    header = "event_date,event_timestamp,event_name,user_id,user_pseudo_id,item_id\n"
    table, found = events(tmp_path, header + "20250219,1740000000123456,refund,,1.2,A\n")
    assert (found, table.rows["timestamp"][0].microsecond) == ([("1.2", "A", "refund")], 123_456)


@pytest.mark.parametrize(
    "content", [lines(*CALLS, CALLS[4]), json.dumps(CALLS, indent=1), json.dumps({"batch": CALLS})]
)
def test_segment_calls_are_read_whatever_else_they_hold(tmp_path, content):
    table, found = events(tmp_path, content)
    assert found == [
        ("cookie", "7", "view"),
        ("cookie", None, "search"),
        ("ann", None, "identify"),
        *(("ann", item, "purchase") for item in "77B"),
        ("ann", "B", "product removed"),
    ]
    assert table.rows["line"].drop_nulls().to_list() == [1, 2, 1]


def test_a_broken_line_among_segment_calls_is_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        events(tmp_path, lines(*CALLS) + '{"type": "track", "messageId": \n')


@pytest.mark.parametrize(
    ("layout", "content"),
    [
        (
            "segment",
            "id,anonymous_id,user_id,event,event_text,products,order_id,received_at,timestamp\n"
            'm,c,u,order_completed,Order Completed,"[{""product_id"":""A""}]",1,9,1740000000\n',
        ),
        (
            "snowplow",
            "event_id,domain_userid,user_id,derived_tstamp,ecommerce_action_type,product_id\n"
            "e,c,u,2025-02-19 21:20:00.000,transaction,A\n",
        ),
        ("personalize-interactions", "USER_ID,ITEM_ID,TIMESTAMP,TYPE\nu,A,1740000000,Purchase\n"),
        ("invoices", "Invoice,StockCode,Quantity,InvoiceDate,Customer ID\n5,A,1,1740000000,u\n"),
    ],
)
def test_a_known_table_is_recognised(tmp_path, layout, content):
    table, found = events(tmp_path, "Exported today\n\n" + content)
    assert found == [("u", "A", "purchase")]
    assert table.rows["timestamp"].dt.epoch("s").to_list() == [1_740_000_000]
    assert f"The layout is {layout}." in table.notes


def test_an_item_file_that_is_given_as_a_log_is_told_so(tmp_path):
    with pytest.raises(InputError, match=r"lists items, as shopify-products.*--items"):
        events(tmp_path, SHOPIFY_PRODUCTS)


def test_a_path_through_a_list_gives_a_row_for_each_element(tmp_path):
    orders = [
        {"who": {"id": n}, "at": {"shop": "Ulm"}, "lines": [{"sku": "A"}, {"sku": n}]} for n in "uv"
    ]
    with pytest.raises(InputError, match=r"who\.id, at\.shop, lines\.sku"):
        events(tmp_path, lines(*orders))
    columns = {"user_id": "who.id", "item_id": "lines.sku"}
    table, found = events(tmp_path, lines(*orders), columns=columns, context=["at.shop"])
    assert [user + item for user, item, _ in found] == ["uA", "uu", "vA", "vv"]
    assert table.rows["context"][0] == '{"shop":"Ulm"}'


def test_the_manual_s_mapping_reads_what_it_describes(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "exports.md").read_text()
    mine = written(tmp_path, page.partition("```toml")[2].partition("```")[0], "shop.toml")
    order = {"day": "2025-01-02", "hour": "10:30", "address": {"country": "DE"}, "number": 1}
    order["lines"] = [{"sku": "n/a", "name": "Rug", "category": "Home > Floors"}]
    states = {"a@b.example": "bezahlt", "c@d.example": "Storniert", "me@our-shop.example": ""}
    records = (
        order | {"customer": {"id": e[0], "email": e}, "state": s} for e, s in states.items()
    )
    table, found = events(tmp_path, lines(*records), mappings=[str(mine)])
    assert found == [("a", "Rug", "purchase"), ("c", "Rug", "return")]
    assert feed_of(table.items) == {"Rug": {"title": "Rug", "categories": ["Home", "Floors"]}}


def test_every_known_layout_is_the_same_once_printed(tmp_path):
    for mapping in known_layouts().values():
        path = str(written(tmp_path, mapping.as_toml(), "mine.toml"))
        again = Layout(mappings=[path]).mapping_for([], mapping.kind)
        assert again == mapping.model_copy(update={"name": path, "recognised_by": []})


def test_a_dry_run_shows_rows_and_a_mapping_that_can_be_changed(tmp_path):
    file, home = written(tmp_path, SHOPIFY_ORDERS), tmp_path / "home"
    said = in_process("import", file, "--dry-run", "--home", home).stdout
    assert '"user_id":"ann@example.com"' in said
    toml = said.partition("--layout:")[2].partition("Its first rows")[0]
    mine = written(tmp_path, toml.replace('"Lineitem sku",', ""), "mine.toml")
    assert events(tmp_path, SHOPIFY_ORDERS, mappings=[str(mine)])[1][0][1] == "Lamp - Oak"
    assert not home.exists()
    with pytest.raises(InputError, match=r"is no mapping.*either path or text"):
        events(tmp_path, SHOPIFY_ORDERS, mappings=[str(written(tmp_path, "events.a = {}", "b"))])
    with pytest.raises(InputError, match=r"no layout or file shoppify.*shopify-orders"):
        events(tmp_path, SHOPIFY_ORDERS, mappings=["shoppify"])


def test_a_log_s_titles_are_items_until_there_is_an_item_file(empty_home):
    def catalogue():
        with empty_home.archive.reading() as view:
            return view.items()

    assert add(empty_home, SHOPIFY_ORDERS) == 6
    assert add(empty_home, SHOPIFY_ORDERS) == 0
    assert len(empty_home.archive.contents().imports) == 1
    assert catalogue().get("RUG") == {"title": "Rug", "price": 90}
    assert catalogue().is_available("only-posted")
    add(empty_home, items="item_id,title\nBulb,LED bulb\n")
    assert list(catalogue().listed) == ["Bulb"]
    take_back(empty_home.archive, 2)
    assert catalogue().get("Bulb")["title"] == "Bulb"
    take_back(empty_home.archive, 1)
    assert not catalogue().listed


def test_fees_are_pointed_out_and_one_option_leaves_them_out_even_afterwards(empty_home, tmp_path):
    titles = {"P": "POSTAGE", "F": "Bank Charges", "L": "CARRIAGE LANTERN", "C": "Coffee"}
    rows = "".join(f"1,{code},{title},1,u\n" for code, title in titles.items())
    file = written(
        tmp_path, "InvoiceNo,StockCode,Description,Quantity,CustomerID\n" + rows, "a.csv"
    )
    said = in_process("import", file, "--home", empty_home.path).stdout
    assert "F (Bank Charges), P (POSTAGE). To leave them out, add --skip-fees" in said
    in_process("import", file, "--home", empty_home.path, "--skip-fees")
    with empty_home.archive.reading() as view:
        assert list(filter(view.items().is_available, titles)) == ["L", "C"]
    assert read_events(file, Layout(skip_fees=True)).rows["item_id"].to_list() == ["L", "C"]


def test_calls_that_the_first_release_read_without_ids_or_types_are_not_doubled(empty_home):
    add(empty_home, "user_id,item_id,timestamp,type\nann,B,2025-03-01T10:06:00Z,track\n")
    with empty_home.archive.editing() as edit:
        edit.contents.imports[0].format = 1
    add(empty_home, lines(CALLS[0], CALLS[5]))
    assert archived(empty_home)["item_id"].to_list() == ["B", "7"]
