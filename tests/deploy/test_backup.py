import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from intently.errors import InputError
from intently.home.backup import copy_home
from intently.home.layout import Home
from tests.support import archived, eventually, ids, intently, log_of, serving


def test_a_backup_taken_under_load_restores_what_was_served(server, tmp_path):
    home, stop = Home(server.log.with_name("home")), threading.Event()
    erased = {"user_id": "backup-gone", "item_id": "A1", "timestamp": 1_700_000_000}

    def post():
        for n in count():
            server.send_events({"user_id": "backup-busy", "item_id": "A1", "event_id": str(n)})
            if stop.wait(0.05):
                return

    server.send_events(erased, {"user_id": "backup-new", "item_id": "A3"})
    server.delete("/v1/users/backup-gone").raise_for_status()
    before = server.listed("backup-new")
    with ThreadPoolExecutor(1) as thread:
        posting = thread.submit(post)
        try:
            eventually(lambda: archived(home).filter(user_id="backup-busy").height)
            eventually(lambda: "backup-gone" not in archived(home)["user_id"])
            result = intently("backup", "--home", home.path, "-o", tmp_path / "backup")
        finally:
            stop.set()
        posting.result()
    assert result.returncode == 0, result.stderr

    with serving(copy_home(Home(tmp_path / "backup"), tmp_path / "home")) as restored:
        after = restored.listed("backup-new")
        assert (ids(after), after["model"]) == (ids(before), before["model"])
        numbers = [int(event["event_id"]) for event in restored.events_of("backup-busy")]
        assert numbers == list(range(max(numbers) + 1))
        restored.send_events(erased)
        assert restored.events_of("backup-gone") == []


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
    with pytest.raises(InputError, match="missing or damaged"):
        copy_home(home, tmp_path / "backup")
    assert not list(tmp_path.iterdir())
