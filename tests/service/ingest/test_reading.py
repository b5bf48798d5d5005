import gzip
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intently.domain.events import parse_time
from intently.domain.log import histories
from intently.errors import InputError
from intently.ingest.events import read_events
from intently.ingest.items import feed_of, read_items
from intently.ingest.layout import Layout
from intently.ingest.times import parse_times
from intently.ingest.users import read_users
from tests.support import ODD_IDS, items_of, log_of, written

CLEAN = "user_id,item_id,timestamp\nu,007,1700000001\nu,b c,1700000002\n"


def item_ids(log):
    return {user: [event.item_id for event in events] for user, events in histories(log)}


def test_ids_are_text_and_a_row_without_one_is_reported(tmp_path):
    rows = "".join(f"u,{item}\n" for item in [*ODD_IDS, ""])
    table = read_events(written(tmp_path, "user_id,item_id\n" + rows), Layout())
    assert table.rows["item_id"].to_list() == ODD_IDS
    assert table.notes == ["Skipped 1 row with no item_id: line 7."]
    assert list(items_of(tmp_path, "item_id\n" + "\n".join(ODD_IDS)).listed) == ODD_IDS


def test_order_is_by_time_then_by_row(tmp_path):
    rows = "u,C,1700000003\nu,A,1700000001\nu,Z,1700000002\nu,B,1700000002\n"
    assert item_ids(log_of(tmp_path, "user_id,item_id,timestamp\n" + rows)) == {"u": [*"AZBC"]}


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n\n") + ",,\n",
        CLEAN.replace("user_id,item_id,timestamp", "UserId,ITEM_ID,Event Time"),
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.replace(",", "::"),
        "Orders, by user\nsep=,\n\n" + CLEAN,
        CLEAN.replace("user_id,item_id,timestamp", "user_id:token,item_id:token,timestamp:float"),
        CLEAN.replace("user_id,item_id,timestamp", "CustomerID,StockCode,InvoiceDate"),
        CLEAN.replace("170000000", "14/11/2023 22:13:2"),
        CLEAN.replace("1700000001", "11/14/2023 10:13:21 PM").replace(
            "1700000002", "11/14/2023 22:13:22"
        ),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    assert log_of(tmp_path, content, "x[1].csv").equals(log_of(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("\n", "\r"), {"encoding": "utf-8"}),
        (CLEAN.partition("\n")[2], {"header": "user_id,item_id,timestamp"}),
        (CLEAN + "NA,a,1700000003\n", {"null": "NA"}),
    ],
)
def test_with_the_option_that_it_asks_for_it_does_too(tmp_path, content, layout):
    table = read_events(written(tmp_path, content, "other.csv"), Layout(**layout))
    assert table.rows.equals(log_of(tmp_path, CLEAN))


ids = st.text('ab07 ,;"é=\n', min_size=1, max_size=5).map(str.strip).filter(bool)


@given(st.lists(st.tuples(ids, ids, st.integers(10**9, 17 * 10**8)), min_size=1, max_size=6))
def test_every_format_gives_the_same_events(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("formats")
    frame = pl.DataFrame(rows, ["USER_ID", "ITEM_ID", "TIMESTAMP"], orient="row")
    frame.write_csv(folder / "a.csv")
    frame.write_csv(folder / "b.csv", separator=";", line_terminator="\r\n", include_bom=True)
    frame.write_ndjson(folder / "c.jsonl")
    (folder / "d").mkdir()
    for number, part in enumerate(frame.iter_slices(2)):
        part.write_parquet(folder / "d" / f"part-{number}.parquet")
    for path in folder.iterdir():
        log = read_events(path, Layout()).rows
        assert log.select("user_id", "item_id", pl.col("timestamp").dt.epoch("s")).rows() == rows


def test_a_line_for_each_user(tmp_path):
    table = read_events(
        written(tmp_path, "1 5 007 5\n\n2 6\n"), Layout(header="user_id,item_id...")
    )
    assert item_ids(table.rows) == {"1": ["5", "007", "5"], "2": ["6"]}


@pytest.mark.parametrize(("order", "month"), [("day-first", 2), ("month-first", 1)])
def test_ambiguous_dates_are_read_as_told(tmp_path, order, month):
    file = written(tmp_path, "user_id,item_id,date\nu,a,1.2.2024\n")
    assert read_events(file, Layout(dates=order)).rows["timestamp"][0].month == month


def test_a_row_from_the_future_is_skipped_and_equal_times_can_be_ordered(tmp_path):
    content = "user_id,item_id,date,ms\nu,b,2020-01-01,10\nu,a,2020-01-01,9\nu,c,2190-01-01,1\n"
    assert item_ids(log_of(tmp_path, content, order="ms")) == {"u": [*"ab"]}


def test_item_cells_get_their_types(tmp_path):
    content = "sku;name;price;zip;class:token_seq\n7.0;1,5;12,50;007;Drama Comedy\n"
    fields = {"title": "1,5", "price": 12.5, "zip": "007", "class": ["Drama", "Comedy"]}
    assert items_of(tmp_path, content).listed == {"7.0": fields | {"available": True}}


def test_parquet_keeps_ids_and_zones(tmp_path):
    moment = datetime(2024, 1, 1, 12, tzinfo=UTC)
    frame = pl.DataFrame({"user_id": [7.0], "item_id": [2**53 + 1], "timestamp": [moment]})
    frame = frame.with_columns(pl.col("timestamp").dt.convert_time_zone("Asia/Tokyo"))
    row = log_of(tmp_path, frame, "events.parquet").row(0)
    assert row[:3] == ("7", moment, "9007199254740993")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user_id,thing\nu,a\n", "no item_id column.*user_id, thing.*--column item_id="),
        ("user,customer_id,item_id\nu,v,a\n", "--column user_id=customer_id"),
        ("user_id,item_id,ShipDate\nu,a,2020-01-01\n", "--column timestamp=ShipDate"),
        (
            "user_id,item_id,ts\nu,a,05-10-2020 03:31\n",
            'line 2 "05-10-2020 03:31".*--dates day-first',
        ),
        ("1::2::7::1365029107\n", "--header user_id,item_id,rating,timestamp$"),
        ("1 2 3\n2 4 5 6\n", r"--header user_id,item_id\.\.\.$"),
        (
            "session_id,user_id,item_id\n" + "s,NA,a\n" * 30,
            "--column anonymous_id=session_id",
        ),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        ("user_id,item_id\nu,caf\xe9\n".encode("latin-1"), "--encoding cp1252"),
        ("user_id,item_id\nu,a,b\n", "cannot be read"),
        ("user_id,item_id,timestamp\nu,a,5\nu,b,\nu,c,\n", "Most times"),
        ("user_id,item_id,timestamp\nu,a,45366.42\n", "spreadsheet's day numbers"),
        ("user_id,item_id,timestamp\nu,a,202610050331\n", "Most times"),
    ],
)
def test_an_unclear_file_is_refused_with_the_remedy(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        log_of(tmp_path, content)


def test_columns_can_be_chosen(tmp_path):
    content = "session,user_id,item_id,day\ns,u,b,2020-01-02\ns,u,a,2020-01-01\n"
    assert item_ids(log_of(tmp_path, content, user_id="session", timestamp="day")) == {"s": [*"ab"]}
    assert item_ids(log_of(tmp_path, content, timestamp="")) == {"u": [*"ba"]}


def test_unreadable_times_are_skipped_and_counted(tmp_path):
    times = ["2020-10-05T03:31:00Z"] * 4 + ["", "05-10-2020 03:31", "yesterday"]
    rows = "".join(f"u,i{n},{time}\n" for n, time in enumerate(times))
    table = read_events(written(tmp_path, "user_id,item_id,timestamp\n" + rows), Layout())
    assert table.rows.height == 4
    (note,) = table.notes
    assert note.startswith("Skipped 3 rows whose time is not ISO 8601")
    assert note.endswith('line 6 "", line 7 "05-10-2020 03:31", line 8 "yesterday".')


@given(st.integers(10**15, 4 * 10**15), st.integers(-12 * 60, 12 * 60))
def test_files_and_requests_read_every_form_of_a_time_alike(time, zone):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time)
    local = moment.astimezone(timezone(timedelta(minutes=zone)))
    forms = {
        str(time): time,
        str(time // 1000): time - time % 1000,
        str(time // 10**6): time - time % 10**6,
        local.isoformat(): time,
        local.isoformat(" ", "minutes"): time - time % (60 * 10**6),
        moment.isoformat().replace("+00:00", "Z"): time,
        moment.replace(tzinfo=None).isoformat(" "): time,
        moment.date().isoformat(): time - time % (86_400 * 10**6),
    }
    assert parse_times(pl.Series(list(forms))).to_list() == list(forms.values())
    assert [parse_time(text) for text in forms] == list(forms.values())


def test_eight_digit_dates_are_dates_unless_other_times_are_plain_numbers():
    day = parse_time("2024-01-05")
    assert parse_times(pl.Series([20240105, None])).to_list() == [day, None]
    assert parse_time(20240105) == day
    assert parse_times(pl.Series(["20240105", "20240199"]))[0] == 20240105 * 10**6


def test_quotes_between_tabs_are_text_and_types_have_no_case(tmp_path):
    log = log_of(tmp_path, 'user_id\titem_id\ttype\tquery\nu\t\tSearch\t"tea\nu\t\tSEARCH\t55"\n')
    assert log.select("type", "query").rows() == [("search", '"tea'), ("search", '55"')]


@pytest.mark.parametrize(
    "column",
    [{"item_id": [b"\xff"]}, {"value": [[1]]}, {"timestamp": [[1]]}, {"timestamp": [b"1"]}],
)
def test_a_parquet_type_that_cannot_be_read_is_named(tmp_path, column):
    frame = pl.DataFrame({"user_id": ["u"], "item_id": ["a"]} | column)
    with pytest.raises(InputError, match=f"{next(iter(column))} is a "):
        log_of(tmp_path, frame, "events.parquet")


def test_categorical_columns_are_text(tmp_path):
    frame = pl.read_csv(CLEAN.encode(), infer_schema=False).cast(pl.Categorical)
    assert log_of(tmp_path, frame, "events.parquet").equals(log_of(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("title,id", {}),
        ("id,sku", {"item_id": "code"}),
        ("item_id,sku", {"item_id": "sku"}),
        ("title,Unnamed: 0", {"items.item_id": "Unnamed: 0"}),
        ("product_id,sku", {"items.item_id": "sku"}),
    ],
)
def test_the_item_files_id_column(tmp_path, header, columns):
    table = read_items(written(tmp_path, f"{header}\nwrong,right\n"), Layout(columns))
    assert table.rows["item_id"].to_list() == ["right"]


def test_a_value_that_is_no_number_is_reported(tmp_path):
    content = "user_id;item_id;rating\nu;a;4,5\nu;b;n/a\nu;c;1.299\n"
    table = read_events(written(tmp_path, content), Layout())
    assert table.rows["value"].to_list() == [4.5, None, 1299]
    assert 'line 3 "n/a"' in table.notes[-1]


def test_availability(tmp_path):
    feed = items_of(tmp_path, "item_id,available\na,FALSE\nb,\nc,1\n")
    assert [feed.is_available(item_id) for item_id in "abc"] == [False, True, True]
    with pytest.raises(InputError, match='line 2 "soon"'):
        items_of(tmp_path, "item_id,available\na,soon\n")


@pytest.mark.parametrize(
    "content", ["007\nb\n007\n", "user_id\n007\nb\n", "n,userId\n1,007\n2,b\n"]
)
def test_a_file_of_users(tmp_path, content):
    assert read_users(written(tmp_path, content)) == ["007", "b"]


@pytest.mark.parametrize(
    ("content", "header"),
    [
        ("1::Up::Drama\n2::Heat::Action\n", "item_id,title,genre"),
        ("item,name,kind\n1,Up,Drama\n2,Heat,Action\n", "item_id,title,genre"),
        ("id,label,genre\n1,Up,Drama\n2,Heat,Action\n", None),
        ('item_id,tags\n1,a\n2,"user, date, time"\n', None),
        ("item_id\ttext\n1\ta\n2\tWith name, title, ID, photo\n", None),
        ("1,Up,ID\n2,Heat,US\n", "item_id,title,country"),
        ("Stock\nsku,name\n1,Up\n2,Heat\n", "item_id,title"),
        ("Stock\nitem_id\n1\n2\n", None),
        ("item_id,*\n1,a\n2,b\n", None),
        ("item_id,^a.*$\n1,a\n2,b\n", None),
        ("Report,Stock\nUser,me\n\nsku,name\n1,Up\n2,Item\n", None),
    ],
)
def test_a_row_with_a_known_name_in_it_is_no_header(tmp_path, content, header):
    table = read_items(written(tmp_path, content), Layout(items_header=header))
    assert table.rows["item_id"].to_list() == ["1", "2"]


def test_nor_is_it_in_a_log_or_a_file_of_users(tmp_path):
    file = written(tmp_path, "u,a,order\nuser,b,order\n")
    assert read_events(file, Layout(header="user_id,item_id,type")).rows.height == 2
    content = "user_id,item_id,a,b,c\nu,a,customer,item,order\n"
    assert item_ids(log_of(tmp_path, content, type="")) == {"u": ["a"]}
    assert read_users(written(tmp_path, "a\nuser\nb\n")) == ["a", "user", "b"]


@pytest.mark.parametrize("odd", ["unknown", "0", "99999999"])
def test_one_odd_cell_leaves_eight_digit_dates_as_dates(odd):
    day = parse_time("2024-01-05")
    assert parse_times(pl.Series([odd, "20240105", "20240105.0"])).to_list() == [None, day, day]


def test_one_column_cannot_be_two_fields(tmp_path):
    with pytest.raises(InputError, match="both the timestamp and the order"):
        log_of(tmp_path, CLEAN, order="timestamp")


def test_json_lines_may_have_a_byte_order_mark_and_other_faults_are_named(tmp_path):
    line = '{"user_id": "u", "item_id": "a"}\n'
    assert item_ids(log_of(tmp_path, "\ufeff" + line, "a.jsonl")) == {"u": ["a"]}
    with pytest.raises(InputError, match="one a line or in an array"):
        log_of(tmp_path, f"[{line}", "a.json")
    with pytest.raises(InputError, match="cut short"):
        log_of(tmp_path, gzip.compress(line.encode())[:-9], "a.jsonl.gz")


def test_items_hold_no_nulls_and_their_prose_is_text(tmp_path):
    parquet = pl.DataFrame({"item_id": ["a"], "title": [1984], "description": [["A", "book."]]})
    lines = '{"item_id": "a", "title": "1984", "description": "A book.", "brand": null}'
    for content, name in (parquet, "items.parquet"), (lines, "items.jsonl"):
        feed = feed_of(read_items(written(tmp_path, content, name), Layout()).rows)
        assert feed == {"a": {"title": "1984", "description": "A book.", "available": True}}


@pytest.mark.parametrize("content", [",item_id,title\n0,a,Tea\n", "item_id,title,,\na,Tea,,\n"])
def test_an_item_files_unnamed_columns_are_left_out(tmp_path, content):
    assert items_of(tmp_path, content).listed == {"a": {"title": "Tea", "available": True}}


def test_grouped_digits_are_numbers_and_other_cells_among_numbers_are_reported(tmp_path):
    content = "sku;price\na;1,000.5\nb;1.000,5\nc;1000,5\nd;ask\n"
    table = read_items(written(tmp_path, content), Layout())
    assert [item["price"] for item in feed_of(table.rows).values()] == [*[1000.5] * 3, "ask"]
    assert table.notes[-1].endswith('line 5 "ask".')


@pytest.mark.parametrize("user", ["12620.0", "5.01235E+12"])
def test_ids_that_were_rewritten_as_numbers_are_kept_and_reported(tmp_path, user):
    table = read_events(written(tmp_path, f"user_id,item_id\n{user},a\n"), Layout())
    assert table.rows["user_id"].to_list() == [user]
    assert "rewritten user_id as numbers" in table.notes[0]


def test_a_header_that_is_one_name_short_is_told_so(tmp_path):
    with pytest.raises(InputError, match="names 2 columns, but the file has 3"):
        read_events(written(tmp_path, "u::a::5\n"), Layout(header="user_id,item_id"))


def test_hidden_parts_of_a_parquet_folder_are_not_read(tmp_path):
    for name in "day", "_temporary", ".hidden":
        (tmp_path / name).mkdir()
        written(tmp_path / name, pl.DataFrame({"user": ["u"], "item": [name]}), "0.parquet")
    assert item_ids(read_events(tmp_path, Layout()).rows) == {"u": ["day"]}
