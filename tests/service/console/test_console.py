"""The console, in Chromium against a real server."""

import json
import re
import subprocess
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from intently.bundle.manifest import Verdict
from intently.console import FILES
from tests.support import ids, serving

KEYS = {"INTENTLY_API_KEY": "shop-key", "INTENTLY_ADMIN_KEY": "boss-key"}


@pytest.fixture(scope="module")
def own(copy_home):
    with serving(home := copy_home(), **KEYS) as server:
        server.home = home
        server.headers["Authorization"] = "Bearer boss-key"
        server.url = f"http://127.0.0.1:{server.port}/"
        yield server


def enter(page, selector, text):
    page.fill(selector, text)
    page.press(selector, "Enter")


def open_as_admin(page, server, where="#try"):
    page.add_init_script(f"sessionStorage['intently key for {server.url}'] = 'boss-key'")
    page.goto(server.url + where)


def listed(page):
    return page.locator("#list .card").evaluate_all("all => all.map(card => card.dataset.item)")


def test_its_files_are_public_and_no_others(own):
    for path in FILES:
        response = own.get(path, headers={"Authorization": ""})
        assert response.status_code == 200
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert {own.get(f"/console/{name}").status_code for name in ("__init__.py", "..%2Fapi")} == {
        404
    }


def test_a_visit_by_keyboard_changes_every_list_and_stores_nothing(page, own):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    open_as_admin(page, own)
    expect(page.locator("#status")).to_contain_text(re.compile(r"Model \d+.*Redis ok.*Archive"))
    expect(page.locator("#shelves")).to_contain_text("No interests yet")

    page.keyboard.type("/tea A5")
    expect(page.locator("#results .title").first).to_have_text("Green tea A5")
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#history .title")).to_have_text(["Green tea A5", "“tea A5”"])
    expect(page.locator("#list .card:focus")).to_contain_text(re.compile("A6.*because.*A5"))
    expect(page.locator("#history .reason")).to_contain_text("Green tea A5")
    expect(page.locator("#shelves h3").first).to_contain_text("tea")
    page.get_by_label("Remove Green tea A5").click()
    expect(page.locator("#history .title")).to_have_text(["“tea A5”"])

    stored = own.events_of("u1")
    enter(page, "#user-id", "u1")
    expect(page.locator("#history li")).to_have_count(len(stored))
    assert listed(page) == ids(own.listed("u1"))
    page.click("#list .card")
    expect(page.locator("#history li")).to_have_count(len(stored) + 1)
    assert own.events_of("u1") == stored
    page.get_by_role("button", name="Existing").click()
    expect(page.locator("#user-id")).to_have_value(
        own.get("/v1/users").json()["users"][0]["user_id"]
    )

    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert [url for url in urls if not url.startswith(own.url)] == []


def test_item_text_stays_text_and_copied_code_gives_the_same_list(page, own, monkeypatch):
    odd = """<img src=x onerror=alert(1)> it's "$HOME" `id` \\ 日本"""
    picture = f"{own.url}console/icon.svg?mine"
    own.put(
        "/v1/items",
        json=[
            {"item_id": odd, "title": odd, "brand": odd, "photo": picture, "new": True},
            {"item_id": "..", "brand": odd, "photo": "javascript:alert(1)", "new": True},
        ],
    )
    headers = []
    page.route(picture, lambda route: (headers.append(route.request.headers), route.continue_()))
    open_as_admin(page, own)

    for text, words in ("{", "not JSON"), ('{"brnad": 1}', "Did you mean brand"):
        page.fill("#filter", text)
        expect(page.locator("#filter-fault")).to_contain_text(words)
    page.fill("#filter", '{"brand": "none"}')
    expect(page.locator("#list")).to_contain_text("No items")
    page.fill("#filter", json.dumps({"brand": odd, "new": True}))
    expect(page.locator("#list .card")).to_have_count(2)
    assert set(page.locator("#list .title").all_text_contents()) == {odd, ".."}
    expect(page.locator("#list img")).to_have_js_property("complete", True)
    assert [each.get("referer") or None for each in headers[:1]] == [None]

    enter(page, "#query", odd)
    expect(page.locator("#history .title")).to_have_text([f"“{odd}”"])
    page.get_by_label("Code for the list").click()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Copied")).to_be_visible()
    curl, python = page.locator("#snippets pre").all_text_contents()
    assert page.evaluate("navigator.clipboard.readText()") == curl
    assert "boss-key" not in curl + python
    monkeypatch.setenv("INTENTLY_API_KEY", "shop-key")
    monkeypatch.setenv("no_proxy", "*")
    answer = subprocess.check_output(["sh", "-c", curl])
    exec(python + "\nclient.close()", names := {})
    assert ids(json.loads(answer)) == ids(names["answer"].model_dump()) == listed(page)


def test_the_api_key_behind_a_prefix_opens_lists_only_and_an_outage_is_named(page, own):
    def strip_prefix(route):
        if "/shop/" in route.request.url:
            route.continue_(url=route.request.url.replace("/shop/", "/"))
        else:
            route.abort()

    page.route("**", strip_prefix)
    page.goto(f"{own.url}shop/")
    enter(page, "#key", "wrong é")
    expect(page.locator("#key-fault")).to_contain_text("does not know that key")
    enter(page, "#key", "shop-key")
    expect(page.locator("#list .card")).to_have_count(10)
    enter(page, "#user-id", "u1")
    expect(page.locator("#history-note")).to_contain_text("Only the admin key")
    assert listed(page) == ids(own.listed("u1"))
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("button", name="Enter the admin key")).to_be_visible()

    page.route("**/v1/**", lambda route: route.abort())
    page.get_by_role("link", name="Try it").click()
    expect(page.locator("#fault")).to_contain_text("does not answer")


def test_a_model_that_was_held_back_is_promoted_and_rolled_back(page, own, bundle):
    first, verdict = bundle.manifest, Verdict(passed=False, reason="Worse than the live one.")
    manifest = first.model_copy(update={"version": "second", "verdict": verdict})
    own.home.models.publish(replace(bundle, manifest=manifest))
    open_as_admin(page, own, "#models")
    page.on("dialog", lambda dialog: dialog.accept())
    expect(page.locator(".live .served")).to_contain_text(f"{first.scores()['ndcg']:.4f}")
    expect(page.locator(".live circle")).to_have_count(len(first.report["curve"]))
    second = page.get_by_role("article", name="second")
    expect(second).to_contain_text(re.compile("held back.*Popularity.*Worse than the live one"))

    second.get_by_role("button", name="Promote").click()
    expect(page.locator("#status")).to_contain_text("Model second")
    page.get_by_role("button", name="Roll back").click()
    expect(page.get_by_text("Since the rollback")).to_be_visible()
    expect(page.locator(".live h3")).to_have_text(first.version)
    assert own.listed("u0")["model"] == first.version


def test_a_training_is_followed_across_a_reload_and_cancelled(page, own):
    def half_way(route):
        """The real job needs many seconds to reach a stage."""
        job = route.fetch().json()
        route.fulfill(
            json=job | {"stage": "Training on CPU", "progress": 0.5, "result": {"trained": False}}
        )

    open_as_admin(page, own, "#models")
    page.route("**/v1/jobs/*", half_way)
    page.get_by_role("button", name="Retrain").click()
    expect(page.locator("#job")).to_be_visible()
    page.reload()
    expect(page.get_by_role("progressbar", name="Training on CPU")).to_have_attribute(
        "value", "0.5"
    )
    expect(page.get_by_role("button", name="Retrain")).to_be_disabled()
    expect(page.get_by_role("button", name="another seed")).to_be_hidden()
    page.unroute_all(behavior="wait")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#job-title")).to_have_text("Training was cancelled")
    assert [job["status"] for job in own.get("/v1/jobs").json()["jobs"]] == ["cancelled"]
