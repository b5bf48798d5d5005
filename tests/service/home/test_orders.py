"""Orders and contexts in files and in the archive."""

import polars as pl
import pytest

from intently.errors import InputError
from intently.home.exporting import exported_events
from intently.ingest.events import read_events
from intently.ingest.layout import Layout
from tests.support import add, archived, log_of, written

INVOICES = """InvoiceNo,StockCode,Quantity,InvoiceDate,UnitPrice,CustomerID,Country
1,A,6,2024-01-01 08:26,2.55,u,Germany
1,B,1,2024-01-01 08:26,3.39,u,Germany
1,A,2,2024-01-01 08:26,2.55,u,Germany
C2,A,-1,2024-01-03 09:00,2.55,u,
3,B,many,2024-01-04 09:00,-9,v,France
"""


def test_invoice_lines_are_purchases_and_returns(tmp_path):
    table = read_events(written(tmp_path, INVOICES), Layout(context=["country"]))
    assert table.rows.select("type", "order_id", "line", "quantity", "price").rows() == [
        ("purchase", "1", 1, 6, 2.55),
        ("purchase", "1", 1, 1, 3.39),
        ("purchase", "1", 2, 2, 2.55),
        ("return", "C2", -1, -1, 2.55),
        ("purchase", "3", 1, None, None),
    ]
    assert table.rows["context"].to_list()[2:4] == ['{"country":"Germany"}', None]
    assert 'line 6 "many"' in table.summary()
    assert 'line 6 "-9"' in table.summary()
    assert "not used" not in table.summary()


def test_only_sales_and_their_refunds_are_lines_of_an_order(tmp_path):
    types = [
        "view",
        "add_to_cart",
        "begin_checkout",
        "download",
        "Order Completed",
        "paid",
        "refund",
    ]
    rows = "".join(f"u,A,1,{name}\n" for name in types)
    log = log_of(tmp_path, "user_id,item_id,order_id,type\n" + rows)
    assert log["line"].to_list() == [None, None, None, None, 1, 2, -1]


@pytest.mark.parametrize("field", ["user_id", "event_id", "order"])
def test_an_order_column_that_was_chosen_for_another_field_is_only_that(tmp_path, field):
    log = log_of(tmp_path, "user_id,item_id,order_id\nu,A,1\n", **{field: "order_id"})
    assert log.select("type", "order_id").rows() == [("view", None)]


def test_a_missing_or_overlong_context_column_is_named(tmp_path):
    path = written(tmp_path, "user_id,item_id,page\nu,A," + "x" * 200)
    with pytest.raises(InputError, match="no country column"):
        read_events(path, Layout(context=["country"]))
    with pytest.raises(InputError, match="page is over the limit"):
        read_events(path, Layout(context=["page"]))


def test_a_column_context_of_other_things_is_not_used(tmp_path):
    table = read_events(written(tmp_path, "user_id,item_id,context\nu,A,homepage\n"), Layout())
    assert table.rows["context"].to_list() == [None]
    assert "context is not used" in table.summary()


def test_a_line_counts_once_whatever_its_time_and_place(empty_home):
    assert add(empty_home, INVOICES) == 5
    header, *lines = INVOICES.replace("08:26", "11:00").splitlines()
    assert add(empty_home, "\n".join([header, *reversed(lines), lines[0]])) == 1


@pytest.mark.parametrize("times", [",InvoiceDate", ""])
def test_a_file_that_was_read_by_the_first_release_is_not_doubled(empty_home, times):
    invoices = pl.read_csv(INVOICES.encode(), infer_schema=False)
    invoices = invoices if times else invoices.drop("InvoiceDate")
    add(empty_home, invoices.drop("InvoiceNo", "Quantity"))
    with empty_home.archive.editing() as edit:
        edit.contents.imports[0].format = 1
    later = invoices[-1].with_columns(InvoiceNo=pl.lit("4"), StockCode=pl.lit("C"))
    assert add(empty_home, pl.concat([invoices, later])) == 1


def test_a_purchase_on_the_day_of_a_view_is_not_taken_for_it(empty_home):
    add(empty_home, "user_id,item_id,date\nu,A,2024-01-01\n")
    assert add(empty_home, "user_id,item_id,date,order_id\nu,A,2024-01-01,1\n") == 1


@pytest.mark.parametrize("name", ["events.csv", "events.parquet"])
def test_an_export_imports_as_the_same_orders_and_contexts(empty_home, tmp_path, name):
    rows = read_events(written(tmp_path, INVOICES), Layout(context=["Country"])).rows
    with empty_home.archive.editing() as edit:
        edit.add_events(rows, 1)
        exported = exported_events(edit, None)
    assert log_of(tmp_path, exported, name).equals(archived(empty_home))
