import re
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import polars as pl
import pytest

from intently.domain.events import Event
from intently.domain.items import Change
from intently.domain.log import from_histories
from intently.home.exporting import exported_events
from intently.home.importing import import_tables
from intently.ingest.events import read_events
from intently.ingest.items import read_items
from intently.ingest.layout import Layout
from intently_training import demo
from tests.support import (
    TEAS,
    add,
    archived,
    eventually,
    free_port,
    ids,
    intently,
    refusal,
    serving,
    walks,
    written,
)


def test_training_ends_with_counts_a_baseline_coverage_and_the_next_command(training_run):
    home, report = training_run
    assert "210 users, 46 items" in report
    assert "not in the item file: 1." in report
    assert "with no events: 1." in report
    assert "coverage" in report
    ndcg = dict(re.findall(r"^  (\w+) +\S+ ±\S+ +(\S+)", report, re.MULTILINE))
    assert float(ndcg["retriever"]) > 0.8 > 0.3 > float(ndcg["popularity"])
    assert report.endswith(f"Next: intently serve --home {home.path}\n")


def test_batch_lists_are_the_served_lists(home, server, tmp_path):
    out = tmp_path / "lists.parquet"
    assert intently("recommend", "--home", home.path, "-k", 3, "-o", out).returncode == 0
    lists = pl.read_parquet(out)
    assert lists.columns == ["user_id", "rank", "item_id", "score", "strategy"]
    assert lists.height == 3 * 210
    assert lists.filter(user_id="u7")["item_id"].to_list() == ids(server.listed("u7", k=3))


def test_batch_lists_for_a_files_users(home, tmp_path):
    events = written(tmp_path, "user_id,item_id\n=1+1,A1\n-5,A7\nleft out,A3\n")
    users, out = written(tmp_path, "=1+1\n-5\nu0\n", "users.txt"), tmp_path / "lists.csv"
    result = intently(
        "recommend", events, "--users", users, "-k", 1, "-o", out, "--home", home.path
    )
    lists = {row[0]: row for row in pl.read_csv(out, infer_schema=False).iter_rows()}
    assert lists.keys() == {"'=1+1", "-5", "u0"}
    assert (lists["'=1+1"][2], lists["-5"][2], lists["u0"][4]) == (TEAS[1], TEAS[7], "trending")
    assert "spreadsheets" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("recommend {}/events.csv -o {}/events.csv", "would replace the input"),
        ("train {}/nope.csv", "There is no file"),
        ("train {}/columns.csv", "no item_id column"),
        ("train {}/events.csv --items {}/nope.csv", "There is no file"),
        ("train {}/events.csv --set fit.epoch=3", "fit.epoch: unknown name"),
        ("train {}/events.csv --preset nope", "Choose from: default"),
        ("train {}/events.csv --from {}/nope", "not a whole pre-trained model"),
        ("train", "no events in"),
        ("serve", "no model in"),
        ("serve --port 0", "--port"),
        ("recommend -o {}/out.csv", "no model in"),
        ("recommend -o {}/out.xlsx", ".csv or .parquet"),
        ("models rollback", "no model in"),
        ("imports undo 1", "no events in"),
        ("worker", "--redis"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(empty_home, tmp_path, arguments, words):
    written(tmp_path, "user_id,item_id\nu,a\n")
    written(tmp_path, "user_id,thing\nu,a\n", "columns.csv")
    assert words in refusal(
        *arguments.replace("{}", str(tmp_path)).split(), "--home", empty_home.path
    )
    assert {path.name for path in tmp_path.iterdir()} == {"events.csv", "columns.csv"}


def test_too_little_data_publishes_nothing(empty_home, tmp_path):
    events = written(tmp_path, "user_id,item_id\nu,a\nv,b\nw,c\n")
    message = refusal("train", events, "--home", empty_home.path)
    assert "found 3 events" in message
    assert "5 users with two or more events" in message
    assert not empty_home.models.folder.exists()


def test_serving_is_refused_with_the_remedy(home, tmp_path):
    def serve(*options, **variables):
        return refusal("serve", "--home", home.path, "--port", free_port(), *options, **variables)

    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "already in use" in serve("--port", busy.getsockname()[1])
    assert "must be a URL" in serve("--redis", "localhost:6379")
    assert re.search("no redis-server on PATH.*install redis", serve(PATH=str(tmp_path)))
    assert "INTENTLY_API_KEY: is set but empty" in serve(INTENTLY_API_KEY="")
    assert "Set INTENTLY_API_KEY" in serve("--host", "0.0.0.0")
    with serving(home):
        assert "Another `intently serve`" in serve()


def test_importing_again_adds_nothing(home, training_run):
    count = archived(home).height
    result = intently("import", training_run[0].path.parent / "events.csv", "--home", home.path)
    assert "0 of them new" in result.stdout
    assert archived(home).height == count


def test_a_dry_run_shows_the_reading_and_writes_nothing(home, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in home.path.rglob("*")}

    before, log = files(), written(tmp_path, "visitorid,itemid,event\nu,A1,dislike\n,A2,\n")
    shown = intently("import", log, "--dry-run", "--home", home.path).stdout
    for words in "1 of them new", "visitorid is the user_id", "line 3", "dislike, 1 row: hide":
        assert words in shown
    assert files() == before


def test_the_doctor_names_each_problem_and_its_remedy(home, redis_url):
    assert intently("doctor", "--home", home.path).returncode == 0
    (home.models.live() / "index.faiss").write_bytes(b"half")
    result = intently("doctor", "--home", home.path, "--redis", redis_url, INTENTLY_APIKEY="k")
    assert result.returncode == 1
    assert "Did you mean INTENTLY_API_KEY?" in result.stdout
    assert re.search(
        r"PROBLEM model: .*index\.faiss.*\nPROBLEM redis: .*`appendonly yes`", result.stdout
    )


def test_an_import_is_listed_and_taken_back(home, tmp_path):
    count = archived(home).height
    add(home, "user_id,item_id\nwrong,A1\n")
    assert "events.csv: 1 events" in intently("imports", "list", "--home", home.path).stdout
    assert intently("imports", "undo", 2, "--home", home.path).returncode == 0
    assert archived(home).height == count


@pytest.mark.parametrize("name", ["all.csv", "all.parquet"])
def test_an_export_imports_again_as_the_same_archive(home, empty_home, tmp_path, name):
    add(home, "user_id,item_id\nu0,A1\nu0,A1\n")
    posted = [
        ("v", [Event(1_000_001, "B1", anonymous_id="v", value=4.5)]),
        ("v", [Event(9, "", "search", 'a, "b"\nc', anonymous_id="v")]),
        ("u0", [Event(2_000_000, "", "identify", event_id="007", anonymous_id="v")]),
    ]
    with home.archive.editing() as edit:
        edit.add_events(from_histories(posted))
        edit.add_changes([(2**52, Change("A1", "patch", {"tags": ["a|b"], "size": {"cm": 2}}))])
    out = tmp_path / name
    assert intently("export", "--home", home.path, "-o", out).returncode == 0
    log, feed = read_events(out, Layout()), read_items(tmp_path / "all-items.jsonl", Layout())
    assert import_tables(home.archive, log, None).events == 0
    import_tables(empty_home.archive, log, feed)
    assert archived(empty_home).equals(archived(home))
    with home.archive.reading() as one, empty_home.archive.reading() as other:
        assert one.items().listed == other.items().listed
        assert exported_events(one, "u0").height == walks().filter(user_id="u0").height + 5


def test_running_a_model_leaves_no_telemetry(home, tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    (user := tmp_path / "user").mkdir()
    folders = {"HOME": str(user), "XDG_CACHE_HOME": str(user), "CI": ""}
    assert intently("doctor", "--home", home.path, **folders).returncode == 0
    assert not list(user.iterdir())


def test_serving_never_imports_torch():
    code = "import sys, intently.cli.main, intently.api.app; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_the_demos_suggestion_and_the_guide_work(empty_home, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "generate_shop", partial(demo.generate_shop, visitors=500))
    demo.prepare_demo(empty_home.path, "cpu")
    assert "made up" in capsys.readouterr().out
    with serving(empty_home, verb="demo") as server:
        said = eventually(lambda: re.search(r"-d '(.*)'", server.log.read_text()))
        assert server.listed("me")["strategy"] == "trending"
        server.post("/v1/events", content=said[1], headers={"Content-Type": "application/json"})
        assert all("tea" in item for item in ids(server.listed("me", k=5)))

        guide = (Path(__file__).parents[3] / "docs" / "guide.md").read_text()
        script = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL))
        script = script.replace("localhost:8000", f"127.0.0.1:{server.port}")
        script = script.replace("intently recommend", f"{sys.executable} -m intently recommend")
        script = script.replace(".intently-demo", str(empty_home.path))
        subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
        assert "title" in pl.read_csv(tmp_path / "email.csv")
