"""A file of no known layout is read rightly, or asked about, and the hint then settles it."""

import re
import shlex

import pytest

from intently.errors import InputError
from intently.home.layout import Home
from intently.ingest.events import read_events
from intently.ingest.layout import Layout
from tests.support import archived, in_process, items_of, log_of, written

USERS = "".join(f"u{n},A\n" for n in range(40))


def imported(folder, content, flag=None):
    """Import a file, following each refusal's first hint. Returns the home and the hints."""
    home, hints = folder / "home", []
    command = ["import", *filter(None, [flag]), written(folder, content), "--home", home]
    while (result := run(*command, *hints)) is not None:
        hint = re.search(r"--[a-z-]+(=\S+| '[^']*'| \S+)", result)
        assert hint, result
        assert len(hints) < 8, result
        hints += shlex.split(hint[0].rstrip(".,"))
    return Home(home), hints


def run(*arguments):
    try:
        in_process(*arguments)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("user_id,item_id,bought\nu,A,2025-01-02\n", {"timestamp": "2025-01-02 00:00"}),
        ("user_id,item_id,t\nu,A,1735779600\n", {"timestamp": "2025-01-02 01:00"}),
        (
            "user_id,item_id,date,x\nu,A,2025-01-02,2025-01-02 07:00\n",
            {"timestamp": "2025-01-02 07"},
        ),
        (
            "user,item,event_date,event_time\nu,A,20250102,1735779600\n",
            {"timestamp": "2025-01-02 01"},
        ),
        ("user_id,item_id,behaviour\nu,A,refund\nu,B,view\n", {"type": "refund"}),
        ("user_id,item_id,type,action\nu,A,shoe,buy\nu,B,hat,view\n", {"type": "buy"}),
        ("user_id,item_id,order_id,status\nu,A,1,Canceled\nu,B,2,Shipped\n", {"line": "-1"}),
        ("7,2014-05-01T10:00:09Z,300000001,0\n", {"user_id": "7", "item_id": "300000001"}),
        ("1735779600,u,A,cart\n", {"user_id": "u", "item_id": "A", "type": "cart"}),
        (
            "".join(f"{n}\tU{n}\t11/13/2019 9:05:58 AM\t{'N1 ' * n}N9\tx\n" for n in (1, 2, 3)),
            {"user_id": "U1", "item_id": "N1", "timestamp": "2019-11-13 09:05"},
        ),
        ("user_id,item_id\n" + "0,B\n" * 9 + USERS, {"user_id": "u0"}),
        ("user_id,item_id\n" + "webshop,B\n" * 30 + USERS, {"user_id": "u0"}),
        ("user_id,item_id\n" + "0,B\nguest,B\n" * 9 + USERS, {"user_id": "u0"}),
        ("user_id,item_id\n" + "Walk-in,B\n" * 4 + USERS, {"user_id": "u0"}),
        ("user_id,item_id,order_id,is_refunded\nu,A,1,true\nu,B,2,false\n", {"type": "return"}),
        ("user_id,item_id,order_id,qty_refunded\nu,A,1,0.0\nu,B,2,2\n", {"type": "purchase"}),
        ("user_id,item_id,behavior_type\nu,A,4\nu,B,1\n", {"type": "4"}),
        ("user_id,Item,SKU\nu,Mug,A\n", {"user_id": "u"}),
        ("user_id,item_id,event,event_name\nu,A,unstruct,view\n", {"type": "view"}),
        ('user_id,item_id,more\nu,A,"{""t"": 1735779600}"\n', {"timestamp": "2025-01-02 01"}),
        ("session_id,user_id,item_id\n" + "s,NA,A\n" * 30, {"user_id": "s"}),
    ],
)
def test_following_the_hint_for_a_log_gives_the_right_first_row(tmp_path, content, expected):
    home, hints = imported(tmp_path, content)
    first = archived(home).row(0, named=True)
    assert hints
    assert {name: str(first[name])[: len(value)] for name, value in expected.items()} == expected
    assert first["item_id"] == expected.get("item_id", "A")


@pytest.mark.parametrize(
    ("content", "offered", "groups"),
    [
        ("sku,stock\na,3\nb,0\nc,\n", "ac", None),
        ("sku,state\na,In stock\nb,Sold out\n", "a", None),
        ("sku,qty,status\na,3,enabled\nb,3,disabled\nc,0,enabled\nd,,disabled\n", "a", None),
        ("sku,out_of_stock\na,false\nb,true\nc,\n", "ac", None),
        ("sku,stock,discontinued\na,3,0\nb,3,1\nc,0,0\n", "a", None),
        ("sku,qty,out_of_stock_qty,is_in_stock,manage_stock\na,0,0,1,0\nb,0,0,0,1\n", "a", None),
        ("sku,Stock Level,Low Stock Level,Active (0/1)\na,3,0,1\nb,0,0,1\nc,3,0,0\n", "a", None),
        ('sku,more\na,"{""qty"": 3}"\nb,"{""qty"": 0}"\n', "a", None),
        ("sku,parent_id\na,0\nb,0\nc,b\n", "abc", [None, "b", "b"]),
        ("sku,parent_sku\na,p\nb,p\nc,\n", "abc", ["p", "p", None]),
        ("sku,belongs_to\na,a\nb,a\nc,c\n", "abc", ["a", "a", "c"]),
    ],
)
def test_following_the_hint_for_items_gives_stock_and_groups(tmp_path, content, offered, groups):
    home, hints = imported(tmp_path, content, "--items")
    with home.archive.reading() as view:
        items = view.items()
    assert hints
    assert "".join(filter(items.is_available, items.listed)) == offered
    assert groups is None or [item.get("group_id") for item in items.listed.values()] == groups


def test_a_column_that_only_has_a_likely_name_is_not_asked_about(tmp_path):
    content = (
        "sku,status,age_group,parent_category,stock\na,new,adult,Home,4\nb,used,adult,Home,2\n"
    )
    assert items_of(tmp_path, content).get("b")["stock"] == 2
    content = "user_id,item_id,shop_id,category\nu,A 1,1735779600,Watch\nu,B 2,1735779600,Hat\n"
    assert log_of(tmp_path, content + "u,C 3,1735779600,Shoe\n").height == 3


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("sentiment", "good"),
        ("play_time", "40"),
        ("Time Zone", "UTC"),
    ],
)
def test_what_is_not_the_time_of_an_event_is_not_suggested_as_one(tmp_path, name, cell):
    assert log_of(tmp_path, f"user_id,item_id,{name}\nu,A,{cell}\n")["timestamp"].is_null().all()


def test_the_time_of_shipping_does_not_replace_the_date_of_an_order(tmp_path):
    content = "user_id,item_id,order_date,shipped_at\nu,A,2025-01-02,2025-01-04 07:00\n"
    assert log_of(tmp_path, content)["timestamp"][0].day == 2


def test_a_chosen_column_of_users_is_checked_too(tmp_path):
    content, columns = "email,item_id\n" + "guest,B\n" * 9 + USERS, {"user_id": "email"}
    with pytest.raises(InputError, match="18% of the rows have the user guest"):
        read_events(written(tmp_path, content), Layout(columns))
    kept = read_events(written(tmp_path, content), Layout(columns, null_users=[""]))
    assert kept.rows.height == 49


def test_the_headline_of_a_review_is_no_title(tmp_path):
    file = written(tmp_path, "user_id,asin,title,text\nu,A,Great,x\nu,B,Poor,y\n")
    assert read_events(file, Layout()).items.is_empty()


def test_a_printed_mapping_keeps_the_answers_and_a_misspelt_one_is_pointed_out(tmp_path):
    file, mine = written(tmp_path, "user_id,item_id,t\nu,A,1735779600\n"), tmp_path / "mine.toml"
    mine.write_text(printed := read_events(file, Layout({"timestamp": ""})).mapping.as_toml())
    assert read_events(file, Layout(mappings=[str(mine)])).rows["timestamp"].is_null().all()
    mine.write_text(printed + 'type = "tpye"\n')
    assert "the file lacks tpye" in read_events(file, Layout(mappings=[str(mine)])).summary()
    mine.write_text(printed + 'typ = "t"\n')
    with pytest.raises(InputError, match="not typ"):
        read_events(file, Layout(mappings=[str(mine)]))


def test_text_that_reads_like_a_missing_number_stays_text(tmp_path):
    content = '{"user_id": "u", "item_id": "a, NaN, b"}\n{"user_id": "u", "item_id": "c"}\n'
    assert log_of(tmp_path, content)["item_id"][0] == "a, NaN, b"


def test_a_login_in_ga4_joins_the_visitor(tmp_path):
    content = "event_name,user_pseudo_id,user_id,item_id\nview_item,c,,A\nlogin,c,u,\nlogin,d,,\n"
    log = read_events(written(tmp_path, content), Layout()).rows
    assert log.select("user_id", "type").rows() == [("c", "view_item"), ("u", "identify")]


def test_a_date_and_a_time_of_day_are_one_timestamp(tmp_path):
    log = log_of(tmp_path, "user_id,item_id,date,time\nu,A,13/01/2025,3:30 PM\n")
    assert str(log["timestamp"][0]) == "2025-01-13 15:30:00+00:00"


def test_a_placeholder_is_no_user_item_or_order(tmp_path):
    rows = "\\N\tA\t\nundefined\tA\t\nNA\tA\t\nu\tNULL\t\nu\tA\tNULL\nu\tB\t12.0\n"
    log = log_of(tmp_path, "user_id\titem_id\torder_id\n" + rows)
    assert log.select("user_id", "item_id", "order_id").rows() == [
        ("u", "A", None),
        ("u", "B", "12"),
    ]


def test_a_file_with_no_usable_row_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"no row that can be used.*with no user_id"):
        log_of(tmp_path, "user_id,item_id\n,A\n")


def test_prices_and_dates_are_read_as_shops_write_them_and_a_total_is_no_item(tmp_path):
    rows = "a;A;1 249,99;21/01/2026\nb;B;€9,00;04/03/2026\nc;C;,50;\nd;D;2.000 kr;\nTotal;;5;\n"
    feed = items_of(tmp_path, "sku;title;price;added\n" + rows).listed
    assert [item["price"] for item in feed.values()] == [1249.99, 9, 0.5, 2000]
    assert feed["b"]["added"] == "2026-03-04"


@pytest.mark.parametrize("quantity", ["-6", "(6)", "6-", "\u22126", "-6.0E+00", "-\uff16"])
def test_a_negative_quantity_is_a_return_however_it_is_written(tmp_path, quantity):
    log = log_of(tmp_path, f"user_id,item_id,order_id,quantity\nu,A,1,{quantity}\n")
    assert log.select("type", "quantity").rows() == [("return", -6)]


def test_json_items_take_the_usual_names_and_keep_their_types(tmp_path):
    content = (
        '{"id": 7, "name": "Lamp", "code": "5", "size": {"cm": 3}}\n{"id": "b", "size": [1]}\n'
    )
    feed = items_of(tmp_path, content).listed
    assert feed["7"] == {"title": "Lamp", "code": "5", "size": {"cm": 3}, "available": True}
    assert feed["b"]["size"] == [1]


@pytest.mark.parametrize("columns", [{}, {"context.kind": "type"}])
def test_segments_names_may_be_in_camel_case(tmp_path, columns):
    content = (
        '{"type": "track", "messageId": "m", "userId": "u", "event": "Order Completed", '
        '"properties": {"orderId": "o", "products": [{"productId": "A", "sku": "S"}]}}'
    )
    log = read_events(written(tmp_path, content), Layout(columns)).rows
    assert log.select("item_id", "order_id").rows() == [("A", "o")]
