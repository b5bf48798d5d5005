import pytest

from intently.domain.events import Event
from intently.domain.log import from_histories, histories
from intently.errors import InputError
from intently.home.backup import copy_home
from tests.support import add, archived

TIMED = "user_id,item_id,timestamp\n"


def post(home, *events):
    with home.archive.editing() as edit:
        return edit.add_events(from_histories([("u", list(events))])).height


def items(home):
    return [event.item_id for _, events in histories(archived(home)) for event in events]


def test_an_exact_copy_counts_once_and_a_later_view_is_kept(empty_home):
    rows = "u,A,1700000000\nu,A,1700000000\nu,A,1700003600\n"
    assert add(empty_home, TIMED + rows) == 2
    assert add(empty_home, TIMED + rows) == 0
    assert add(empty_home, TIMED + rows + "u,B,1600000000\n") == 1
    assert items(empty_home) == [*"BAA"]


def test_untimed_rows_keep_their_repeats_and_precede_timed_ones(empty_home):
    assert add(empty_home, TIMED + "u,T,1\n") == 1
    assert add(empty_home, "user_id,item_id\nu,B\nu,A\nu,B\n") == 3
    assert add(empty_home, "user_id,item_id\nu,B\nu,A\nu,B\nu,A\n") == 1
    assert items(empty_home) == [*"BABAT"]


def test_identity_holds_across_files_and_posts(empty_home):
    add(empty_home, "user_id,item_id,timestamp,event_id\nu,A,1,e1\nv,A,1,e2\nu,B,2,\n")
    assert post(empty_home, Event(99, "A", event_id="e1"), Event(2_000_000, "B")) == 0
    assert post(empty_home, Event(1_000_000, "A", event_id="e2"), Event(1_000_000, "A")) == 2


def test_many_small_posts_leave_few_files_and_keep_their_order(empty_home):
    for number in range(40):
        post(empty_home, Event(5, str(number)))
    assert items(empty_home) == [str(number) for number in range(40)]
    assert len(list(empty_home.archive.folder.glob("*.parquet"))) <= 6


def test_another_dataset_is_refused_whole_unless_appended(home):
    before = sorted(home.archive.folder.iterdir())
    other = "user_id,item_id\n" + "".join(f"v,other{n}\n" for n in range(30))
    with pytest.raises(InputError, match=r"--home.*--append"):
        add(home, other, "item_id\nA1\n")
    assert sorted(home.archive.folder.iterdir()) == before
    assert add(home, other, append=True) == 30


def test_an_item_file_that_spells_the_logs_ids_otherwise_is_refused(empty_home):
    log = "user_id,item_id\n" + "".join(f"u,00{n}\n" for n in range(30))
    with pytest.raises(InputError, match="such as 0, not such as 000"):
        add(empty_home, log, "item_id\n" + "".join(f"{n}\n" for n in range(30)))


def test_a_home_that_is_just_being_made_is_not_called_damaged(empty_home):
    empty_home.archive.folder.mkdir(parents=True)
    with pytest.raises(InputError, match="no events"):
        archived(empty_home)


def test_a_feed_that_lost_most_items_needs_force(home):
    with pytest.raises(InputError, match="--force"):
        add(home, items="item_id\nA1\n")
    add(home, items="item_id\nA1\n", force=True)
    with home.archive.reading() as view:
        items = view.items()
    assert list(filter(items.is_available, items.listed)) == ["A1"]


def test_what_a_killed_change_left_is_ignored_then_removed(home):
    stray, count = home.archive.folder / "part-stray.parquet", archived(home).height
    stray.write_text("half")
    assert archived(home).height == count
    post(home, Event(5, "A1"))
    assert not stray.exists()


def test_a_lost_manifest_loses_no_files(home):
    (home.archive.folder / "manifest.json").unlink()
    before = sorted(home.archive.folder.iterdir())
    with pytest.raises(InputError, match=r"manifest\.json"):
        post(home, Event(5, "A1"))
    assert sorted(home.archive.folder.iterdir()) == before


def test_a_flipped_bit_is_refused_by_name_and_is_not_backed_up(home, tmp_path):
    count = archived(home).height
    path = home.archive.folder / home.archive.contents().segments[0].file
    whole = path.read_bytes()
    path.write_bytes(whole[:99] + bytes([whole[99] ^ 1]) + whole[100:])
    for use in archived, lambda home: copy_home(home, tmp_path / "backup"):
        with pytest.raises(InputError, match=f"{path.name} is missing or damaged"):
            use(home)
    assert not (tmp_path / "backup").exists()
    path.write_bytes(whole)
    assert archived(home).height == count


def test_a_newer_format_is_refused(home):
    (home.archive.folder / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format version 99"):
        archived(home)
