"""Every container gives the same events, or is refused by its name."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import uuid
import zipfile
from compression import zstd
from datetime import datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from intently.errors import InputError
from intently.home.layout import Home
from intently.ingest.events import read_events
from intently.ingest.layout import Layout
from tests.support import archived, command, log_of, written

ROWS = pl.DataFrame(
    {
        "user_id": ["u", "u", "v"],
        "item_id": ["007", "7", "é"],
        "timestamp": [datetime(2025, 1, 2, 3, minute) for minute in range(3)],
    }
)
CSV = ROWS.write_csv().encode()
RECORDS = json.loads(ROWS.write_json())


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


CONTAINERS = {
    "array": json.dumps(RECORDS, indent=2),
    "envelope": json.dumps({"count": 3, "data": RECORDS}),
    "nan": "".join(json.dumps(row | {"value": float("nan")}) + "\n" for row in RECORDS),
    "cr": CSV.replace(b"\n", b"\r"),
    "workbook": saved(lambda file: ROWS.write_excel(file, position="B3")),
    "parquet": saved(ROWS.write_parquet),
    "zip": zipped(
        a=ROWS[:1].write_csv(), b=gzip.compress(ROWS[1:].write_ndjson().encode()), README="Hello"
    ),
    **{module.__name__: module.compress(CSV) for module in (gzip, bz2, lzma, zstd)},
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_is_known_by_its_bytes(tmp_path, name):
    assert log_of(tmp_path, CONTAINERS[name], "export").equals(log_of(tmp_path, CSV))


def test_several_files_and_standard_input_are_one_import_or_none(tmp_path):
    first, home = written(tmp_path, ROWS[:1]), Home(tmp_path / "home")
    arguments = command("import", first, "-", "--home", home.path)
    assert subprocess.run(arguments, input=b"a,b\nc,d\n", capture_output=True).returncode
    assert not home.path.exists()
    subprocess.run(arguments, input=gzip.compress(ROWS[1:].write_csv().encode()), check=True)
    assert archived(home).equals(log_of(tmp_path, CSV))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (saved(ROWS.write_avro), "an Avro file"),
        (saved(ROWS.write_ipc), "an Arrow"),
        (b"SQLite format 3\0", "an SQLite database"),
        (b"<!DOCTYPE html><p>Sign in", "a web page"),
        (b'<?xml version="1.0"?><orders/>', "XML, but no RSS"),
        (zipped(**{"[Content_Types].xml": "x"}), "no workbook"),
        (zipped(a=CSV)[:-30], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_refused_by_its_name(tmp_path, content, name):
    with pytest.raises(InputError, match=name):
        log_of(tmp_path, content)


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped(a=content)])
def test_a_file_that_unpacks_to_far_more_than_its_size_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr("intently.ingest.containers._SMALL_BYTES", 1_000)
    with pytest.raises(InputError, match=r"unpacks to over.*unpack it first"):
        log_of(tmp_path, pack(CSV + b"\n" * 5_000_000))


def test_a_delta_table_is_refused_as_it_holds_deleted_rows(tmp_path):
    written(tmp_path, ROWS, "part.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match=r"Delta Lake.*scan_delta"):
        read_events(tmp_path, Layout())


def test_parquet_ids_zones_and_partitions_arrive_as_written(tmp_path):
    folder, user = tmp_path / "type=raw", uuid.UUID(int=5)
    for item in "007", "7":
        (folder / f"item_id={item}").mkdir(parents=True)
        columns = {
            "user_id": pa.array([user.bytes], pa.uuid()),
            "event_id": pa.array([Decimal(100)], pa.decimal128(38, 9)),
            "timestamp": pa.array([1_700_000_000_000], pa.timestamp("ms", "+05:30")),
        }
        pq.write_table(pa.table(columns), folder / f"item_id={item}" / "0.parquet")
    log = read_events(folder, Layout()).rows
    found = log.select("user_id", "event_id", "item_id", "type", pl.col("timestamp").dt.epoch("s"))
    assert found.rows() == [(str(user), "100", i, "view", 1_700_000_000) for i in ("007", "7")]
