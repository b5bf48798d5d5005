import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from intently.contract.errors import InputError
from intently.home.backup import copy_home
from intently.home.layout import Home
from tests.support import archived, eventually, ids, intently, log_of, serving


def test_a_backup_taken_under_load_restores_what_was_served(home, tmp_path):
    stop = threading.Event()

    def post():
        for number in count():
            server.send_events({"user_id": "busy", "item_id": "A1", "event_id": str(number)})
            if stop.wait(0.01):
                return

    with serving(home) as server, ThreadPoolExecutor(1) as thread:
        server.patch("/v1/items/A4", json={"available": False}).raise_for_status()
        server.delete("/v1/users/u0").raise_for_status()
        server.send_events({"user_id": "new", "item_id": "A3"})
        before = server.listed("new")
        posting = thread.submit(post)
        try:
            eventually(lambda: {"new", "busy"} <= set(archived(home)["user_id"]))
            result = intently("backup", "--home", home.path, "-o", tmp_path / "backup")
        finally:
            stop.set()
        posting.result()
    assert result.returncode == 0, result.stderr
    shutil.rmtree(home.path)

    with serving(copy_home(Home(tmp_path / "backup"), home.path)) as server:
        after = server.listed("new")
        assert (ids(after), after["model"]) == (ids(before), before["model"])
        assert server.get("/v1/items/A4").json()["available"] is False
        numbers = [int(event["event_id"]) for event in server.events_of("busy")]
        assert numbers == list(range(max(numbers) + 1))
        server.send_events({"user_id": "u0", "item_id": "A1", "timestamp": 1_700_000_000})
        assert server.events_of("u0") == []


def test_an_erasure_during_the_copy_leaves_no_trace_of_the_user(home, tmp_path, monkeypatch):
    with home.archive.editing() as edit:
        edit.add_events(log_of(tmp_path, "user_id,item_id\ngone,A1\nu1,B1\n"))
    copy_file, erased = shutil.copyfile, []

    def copy_then_erase(source, target, **options):
        copy_file(source, target, **options)
        if str(source).endswith(".parquet") and not erased:
            with home.archive.editing() as edit:
                erased.append(edit.erase({"gone": 2**60, "u0": 2**60}))

    monkeypatch.setattr(shutil, "copyfile", copy_then_erase)
    copy = copy_home(home, tmp_path / "backup")
    assert erased
    assert archived(copy).equals(archived(home))
    assert {p.name for p in copy.archive.folder.glob("*.parquet")} == home.archive.contents().files


def test_a_backup_overwrites_nothing_and_is_whole_or_absent(home, empty_home, tmp_path):
    with pytest.raises(InputError, match="new name"):
        copy_home(home, tmp_path)
    with pytest.raises(InputError, match="no events"):
        copy_home(empty_home, tmp_path / "backup")
    next(home.archive.folder.glob("*.parquet")).unlink()
    with pytest.raises(FileNotFoundError):
        copy_home(home, tmp_path / "backup")
    assert not list(tmp_path.iterdir())
