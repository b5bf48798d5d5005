"""The live statistics, from a post to the lists of every server process."""

import shutil
import time

import polars as pl
import pytest

from intently import Recommender
from intently.home.layout import Home
from tests.clusters import client_of
from tests.support import (
    BAGS,
    TEAS,
    add,
    eventually,
    ids,
    in_process,
    intently,
    serving,
    walks,
    working,
    written,
)


def crowd(*item_ids, users=200, name="fan"):
    return [
        {"user_id": f"{name}{n}", "item_id": item_id} for n in range(users) for item_id in item_ids
    ]


def trending(server):
    """The leaders on several connections, which reach each of a server's processes."""
    path, closing = "/v1/users/nobody/recommendations", {"Connection": "close"}
    return {ids(server.get(path, headers=closing).json())[0] for _ in range(8)}


@pytest.fixture(scope="module")
def home_of_events(once):
    """Trained with no item file."""

    def make(folder):
        folder.mkdir()
        events = written(folder, walks())
        assert not in_process("train", events, "--home", folder / "home").returncode

    return Home(once("events-only", make) / "home")


def test_a_trend_reaches_every_process_and_outlasts_a_restart_but_not_an_erasure(serve, home):
    with serve(home, "--workers", 2) as server:
        server.send_events(*crowd("B9", users=1, name="busy") * 900)
        server.send_events(*crowd("A7", users=120))
        eventually(lambda: trending(server) == {"A7"})
    assert Recommender(home.path).recommend("nobody")["item_id"][0] == "A7"
    with serve(home) as server:
        assert trending(server) == {"A7"}
        for n in range(120):
            server.delete(f"/v1/users/fan{n}").raise_for_status()
        eventually(lambda: "A7" not in trending(server))


def test_they_go_on_after_a_lost_redis_and_a_lost_snapshot(home, redis_url):
    with serving(home, "--redis", redis_url) as server, working(home, redis_url):
        server.send_events(*crowd("A7"))
        eventually(lambda: trending(server) == {"A7"})
        client_of(redis_url).flushall()
        assert trending(server) == {"A7"}
        eventually(lambda: not server.listed("u0")["degraded"])
        server.send_events(*crowd("B3", users=400))
        eventually(lambda: trending(server) == {"B3"})
        (home.path / "statistics" / "snapshot").write_bytes(b"damaged")
        with serving(home, "--redis", redis_url) as newcomer:
            eventually(lambda: trending(newcomer) == {"B3"})


@pytest.mark.slow
def test_an_import_counts_from_its_model_until_it_is_undone_and_posts_outlast_the_switch(
    serve, home
):
    imported = pl.DataFrame(crowd("B3", users=90, name="imported")).with_columns(
        timestamp=int(time.time()) - pl.int_range(pl.len())
    )
    with serve(home) as server:
        server.send_events(*crowd("A7", users=60))
        add(home, imported)
        eventually(lambda: server.events_of("imported0"))
        server.send_events(*crowd("A8", users=50, name="later"))
        eventually(lambda: ids(server.listed("nobody", k=2)) == ["A7", "A8"])

        assert not in_process("train", "--home", home.path).returncode
        eventually(lambda: ids(server.listed("nobody", k=3)) == ["B3", "A7", "A8"])
        number = home.archive.contents().imports[-1].number
        assert not intently("imports", "undo", number, "--home", home.path).returncode
        eventually(lambda: ids(server.listed("nobody", k=2)) == ["A7", "A8"])


def test_an_item_that_only_posts_name_is_offered_and_informs_a_history(
    serve, home_of_events, tmp_path
):
    home = Home(shutil.copytree(home_of_events.path, tmp_path / "home"))
    with serve(home) as server:
        server.send_events(*crowd("planted", users=1) * 50, *crowd("planted", users=2))
        server.send_events(*crowd("B3", "new", "B4", users=30))
        eventually(lambda: "new" in ids(server.listed("nobody")))
        assert "planted" not in ids(server.listed("nobody", k=100))

        answer = server.post("/v1/recommendations", json={"history": ["new"], "k": 3}).json()
        assert answer["strategy"] == "personal"
        assert set(ids(answer)) < set(BAGS)
        assert set(ids(server.get("/v1/items/new/similar?k=3").json())) < set(BAGS)
        assert "new" in ids(server.post("/v1/recommendations", json={"history": ["B3"]}).json())
        assert "new" not in ids(
            server.post("/v1/recommendations", json={"history": TEAS[:3], "k": 3}).json()
        )


def test_with_an_item_file_an_item_outside_it_is_not_offered(serve, home):
    with serve(home) as server:
        server.send_events(*crowd("unlisted", users=300), *crowd("A7"))
        eventually(lambda: trending(server) == {"A7"})
        assert "unlisted" not in ids(server.listed("nobody", k=100))
