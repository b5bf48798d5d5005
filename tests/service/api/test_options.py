"""What a search shows, which fields options may name, and the warnings of a list."""

import json
from dataclasses import replace

import polars as pl
import pytest

from intently import Client, Recommender
from tests.support import add, eventually, ids, intently, walk_items


@pytest.mark.parametrize("kind", ["view", "purchase", "return", "dislike"])
def test_a_search_finds_what_the_user_has_seen_or_hidden_unless_told_not_to(server, kind):
    server.send_events({"user_id": f"seeker-{kind}", "item_id": "A7", "type": kind})
    with Client(str(server.base_url), trust_env=False) as client:
        found = client.search("Green tea A7", f"seeker-{kind}").items
        unseen = client.search("Green tea A7", f"seeker-{kind}", exclude_seen=True).items
    assert found[0].item_id == "A7"
    assert "A7" not in [item.item_id for item in unseen]


TYPO = {"title": "Yelow umbrella"}


@pytest.mark.parametrize("route", ["recommendations", "intents"])
@pytest.mark.parametrize(
    ("options", "nearest"),
    [
        ({"exclude_seen": ["viewed"]}, "view"),
        (
            {
                "exclude_seen": ["view", "Purchased"],
                "history": [{"item_id": 1, "type": "purchase"}],
            },
            "purchase",
        ),
        ({"filter": TYPO}, "Yellow umbrella"),
        ({"filter": {"title": "YELLOW UMBRELLA"}}, "Yellow umbrella"),
        ({"filter": {"any": [{"title": {"not_in": ["Odd thing", "Od thing"]}}]}}, "Odd thing"),
        ({"boost": [{"filter": TYPO, "factor": 2}]}, "Yellow umbrella"),
    ],
)
def test_a_likely_mistake_gets_its_list_and_the_nearest_value(server, route, options, nearest):
    answer = server.post(f"/v1/{route}", json={"user_id": "u0"} | options).json()
    warnings = answer.get("warnings", [])
    assert [text.partition("Did you mean ")[2] for text in warnings] == [f"{nearest}?"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exclude_seen": ["View", "dislike"]},
        {"exclude_seen": ["rent"], "history": [{"item_id": "A1", "type": "rent"}]},
        {"filter": {"title": "Odd thing", "item_id": "A1"}},
    ],
)
def test_sound_options_get_no_warnings(server, options):
    answer = server.post("/v1/recommendations", json={"user_id": "stranger"} | options)
    assert (answer.status_code, "warnings" in answer.json()) == (200, False)


def test_a_type_that_others_have_posted_is_no_mistake(server):
    server.send_events({"user_id": "lender", "item_id": "A1", "type": "lend"})
    assert "warnings" not in server.listed("u0", exclude_seen="lend")


def test_the_client_the_command_and_a_notebook_show_warnings(server, home, tmp_path, caplog):
    with Client(str(server.base_url), trust_env=False) as client:
        assert "Yellow umbrella?" in str(client.recommend("u0", filter=TYPO))
    options = "--exclude-seen", "viewed", "-o", tmp_path / "lists.csv"
    result = intently("recommend", "--home", home.path, *options)
    assert (result.returncode, result.stderr.count("Did you mean view?")) == (0, 1)
    Recommender(home.path).recommend("u0", filter=TYPO)
    assert "Yellow umbrella?" in caplog.text


@pytest.mark.slow
def test_a_field_that_the_catalogue_once_had_is_never_an_error(serve, home, bundle, tmp_path):
    def check(server, *fields):
        for field in fields:
            boosts = [{"filter": {field: test}, "factor": 2} for test in ("xmas", {"gte": 1})]
            options = {"boost": boosts, "max_per": {field: 1}, "fields": [field], "user_id": "u0"}
            answer = server.post("/v1/recommendations", json=options)
            assert (answer.status_code, len(answer.json().get("items", ()))) == (200, 10)
            assert ids(server.listed("u0", filter=json.dumps({field: {"lt": 9}}))) == []

    fields = "patched", "deleted", "reworded", "fed"
    add(home, items=walk_items().with_columns(fed=pl.lit(5)))
    with serve(home) as server:
        server.put("/v1/items", json=[{"item_id": "brief", "deleted": 5}])
        server.delete("/v1/items/brief")
        server.patch("/v1/items/A1", json={"patched": "xmas", "reworded": 5})
        server.patch("/v1/items/A1", json={"patched": None, "reworded": "sold out"})
        check(server, *fields[:3])
        add(home, items=walk_items())
        eventually(lambda: "fed" not in server.get("/v1/catalogue").json()["fields"])
        check(server, *fields)
        manifest = bundle.manifest.model_copy(update={"version": "newer"})
        home.models.publish(replace(bundle, manifest=manifest))
        eventually(lambda: server.listed("u0")["model"] == "newer")
        check(server, *fields)
        eventually(lambda: server.get("/healthz").json()["backlog"] == 0)
    with serve(home) as server:
        check(server, *fields)
        assert server.get("/v1/users/u0/intents?fields=never").status_code == 422
    assert Recommender(home.path).recommend("u0", max_per={"patched": 1}).height == 10
