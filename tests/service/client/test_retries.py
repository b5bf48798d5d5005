"""Faults that a real server cannot be made to show on cue, from a scripted transport."""

import asyncio
import json
import pickle
import time
from email.utils import formatdate

import httpx
import pytest

import intently
from tests.support import free_port

RECEIPT = {"accepted": 1, "duplicates": 0}


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setattr("intently.client.clients.time", clock := Clock())
    return clock


class Clock(list):
    sleep = list.append


def scripted(*results, kind=intently.Client, **settings):
    """A client that gets these results in turn, and then the last for ever; and what it sent."""
    sent = []

    def answer(request):
        sent.append(request)
        result = results[min(len(sent), len(results)) - 1]
        if isinstance(result, Exception):
            raise result
        return result if isinstance(result, httpx.Response) else httpx.Response(200, json=result)

    transport = httpx.MockTransport(answer)
    return kind("http://localhost/prefix/", transport=transport, **settings), sent


def busy(retry_after):
    return httpx.Response(503, headers={"Retry-After": retry_after})


def test_an_event_keeps_its_id_through_every_try_and_retry_after_is_honoured(pauses):
    date = formatdate(time.time() + 20, usegmt=True)
    client, sent = scripted(httpx.ReadTimeout("slow"), busy("5"), busy(date), RECEIPT)
    event = {"user_id": "u", "item_id": "a"}
    assert client.send_events([event]).accepted == 1
    assert [each.content for each in sent] == 4 * [sent[0].content]
    assert json.loads(sent[0].content)[0].keys() - event.keys() == {"event_id"}
    assert sent[0].url.path == "/prefix/v1/events"
    assert pauses == [
        pytest.approx(0.2, abs=0.1),
        pytest.approx(5.4, abs=0.2),
        pytest.approx(20, abs=3),
    ]


def test_the_async_client_retries_too():
    client, sent = scripted(httpx.ReadError("cut"), RECEIPT, kind=intently.AsyncClient)
    assert asyncio.run(client.send_event("u", "a")).accepted == 1
    assert len(sent) == 2


@pytest.mark.parametrize(
    ("result", "tries"),
    [(busy("1"), 4), (busy("soon"), 4), (busy("3600"), 1), (httpx.Response(500), 1), ({}, 1)],
)
def test_only_a_passing_fault_is_retried_and_not_for_ever(result, tries):
    client, sent = scripted(result)
    with pytest.raises(intently.ApiError, match="not intently's") as caught:
        client.recommend("u")
    assert len(sent) == tries
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "call", [("start_training",), ("start_lists",), ("roll_back",), ("delete_item", "a")]
)
@pytest.mark.parametrize("fault", [httpx.ReadTimeout("slow"), busy("1")])
def test_what_is_not_safe_to_repeat_is_retried_only_if_it_never_left(call, fault):
    client, sent = scripted(httpx.ConnectError("refused"), fault)
    with pytest.raises(intently.IntentlyError):
        getattr(client, call[0])(*call[1:])
    assert len(sent) == 2


def test_an_upload_is_read_lazily_and_cut_by_rows_and_bytes():
    def items():
        for n, size in enumerate([1, 1, 1, 1, 90, 90, 300, 1]):
            assert n < 5 or sent
            yield {"item_id": n, "title": "é" * (size // 2)}

    client, sent = scripted({"accepted": 1}, batch_rows=3, batch_bytes=200)
    client.put_items(items())
    batches = [[item["item_id"] for item in json.loads(each.content)] for each in sent]
    assert batches == [[0, 1, 2], [3, 4], [5], [6], [7]]
    assert client.put_items([]).accepted == 0


def test_a_missing_server_is_named():
    with intently.Client(f"http://127.0.0.1:{free_port()}", trust_env=False) as client:
        assert not client.is_ready()
        with pytest.raises(intently.UnreachableError, match=r"127\.0\.0\.1.*is running"):
            client.health()
    with pytest.raises(intently.IntentlyError, match="must start with http"):
        intently.Client("localhost:8000")
