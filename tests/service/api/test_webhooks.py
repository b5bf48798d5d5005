"""Segment's and RudderStack's webhooks."""

import pytest

from tests.service.ingest.test_layouts import CALLS, lines
from tests.support import add, archived, eventually


def post(server, body, layout="segment"):
    return server.post("/v1/events", params={"layout": layout}, json=body)


def test_a_message_counts_once_by_webhook_and_in_an_export(serve, home):
    with serve(home) as server:
        assert post(server, CALLS[0]).json() == {"accepted": 1, "duplicates": 0, "ignored": 0}
        assert post(server, CALLS[3]).json() == {"accepted": 0, "duplicates": 0, "ignored": 1}
        receipt = post(server, {"batch": CALLS}, "rudderstack").json()
        assert receipt == {"accepted": 6, "duplicates": 1, "ignored": 1}
        assert post(server, CALLS).json()["accepted"] == 0
        types = [event["type"] for event in server.events_of("ann")]
        assert types == ["view", "search", "identify", *["purchase"] * 3, "product removed"]
        eventually(lambda: archived(home).filter(anonymous_id="cookie").height == 7)
        assert add(home, lines(*CALLS)) == 0


@pytest.mark.parametrize(
    ("body", "layout", "status"),
    [(b"{", "segment", 422), (b"7", "segment", 422), (b"{}", "x", 422), (b"[]", "segment", 200)],
)
def test_only_a_body_that_is_no_message_is_refused(server, body, layout, status):
    response = server.post("/v1/events", params={"layout": layout}, content=body)
    assert response.status_code == status, response.text


def test_a_placeholder_joins_no_strangers(server):
    event = {"user_id": "undefined", "item_id": "A1"}
    assert "placeholder" in server.post("/v1/events", json=event).json()["detail"]
    server.send_events(event | {"anonymous_id": "lone-cookie"})
    assert (len(server.events_of("lone-cookie")), server.events_of("undefined")) == (1, [])
