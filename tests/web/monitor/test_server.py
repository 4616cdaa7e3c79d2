import socket
from urllib.parse import urlsplit

import pytest
import requests

from physiostream.model.errors import UserError
from physiostream.stream.client import Client
from physiostream.stream.messages.records import Correction
from physiostream.web.access import token_for
from physiostream.web.monitor.server import serve
from support.processes import wait_until
from support.records import Publisher, label

BED = {"stream": "bed-1", "task": "sleep"}
CORRECTION = {"task": "sleep", "recording": "night", "window": 0, "label": "W"}
TOKEN = "a-token-for-this-test"


def answer(url, path, ready, **query):
    def ask():
        response = requests.get(f"{url}api/{path}", query, timeout=10)
        return response.ok and ready(response.json()) and response.json()

    return wait_until(ask, 30, path)


@pytest.fixture
def monitor(kafka):
    Publisher(kafka).labels([label()])
    with serve(kafka) as url:
        answer(url, "ward", lambda ward: ward["rows"])
        yield url


@pytest.mark.broker
def test_records_that_do_not_decode_are_skipped(kafka, monitor):
    publisher = Publisher(kafka)
    junk = [b"", b"\xff", b"[]", b'{"stream": 1}', b"\x93C\x01", b"\x93P"]
    publisher.put("labels", "bed-1", *junk, label(window=9, version=99), label(window=1, state="W"))
    view = answer(monitor, "stream", lambda view: view["bouts"][1:] and view["label"], **BED)
    assert [state for *_, state in view["bouts"]] == ["N2", "W"]
    assert "earlier release" in view["noTrace"]


@pytest.mark.broker
def test_other_sites_can_neither_read_nor_correct(kafka, monitor):
    feedback = f"{monitor}api/feedback?stream=bed-1"
    foreign = [
        {"Origin": "http://elsewhere.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "elsewhere.test", "Origin": "http://elsewhere.test"},
    ]
    for headers in foreign:
        assert requests.get(f"{monitor}api/ward", headers=headers).status_code == 403
        assert requests.post(feedback, json=CORRECTION, headers=headers).status_code == 403
    assert requests.post(feedback, data=CORRECTION).status_code == 415
    assert "frame-ancestors 'none'" in requests.get(monitor).headers["Content-Security-Policy"]

    own = {"Origin": monitor.rstrip("/")}
    assert requests.post(feedback, json=CORRECTION | {"label": "N3"}, headers=own).ok
    with Client(kafka) as client:
        client.correct("bed-1", Correction("sleep", "night", 1, "REM"))
    view = answer(monitor, "review", lambda view: len(view["corrections"]) == 2, **BED)
    assert [each["label"] for each in view["corrections"]] == ["N3", "REM"]


@pytest.mark.broker
def test_bad_requests_are_told_why(monitor):
    feedback = f"{monitor}api/feedback?stream=bed-1"
    assert "offset" in requests.get(f"{monitor}api/ward?offset=-1").text
    assert requests.get(f"{monitor}api/stream?stream=nobody&task=sleep").status_code == 404
    assert requests.get(f"{monitor}api/review", BED | {"start": 0, "end": "nan"}).status_code == 400
    assert "window" in requests.post(feedback, json=CORRECTION | {"window": "x"}).text
    assert requests.post(feedback, json=CORRECTION | {"label": "W" * 10_000}).status_code == 413


@pytest.mark.broker
def test_token_guards_all_data(kafka):
    with serve(kafka, token=TOKEN) as url:
        assert TOKEN not in url
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            for path in ("ward", "stream", "review", "export"):
                assert requests.get(f"{url}api/{path}", BED, headers=headers).status_code == 401
            assert requests.post(f"{url}api/feedback", json=CORRECTION).status_code == 401
        headers = {"Authorization": f"Bearer {TOKEN}", "Host": "ward.test"}
        assert requests.get(f"{url}api/ward", headers=headers).ok


def test_only_loopback_goes_without_a_token():
    assert {token_for(host, None) for host in ("127.0.0.1", "::1", "localhost")} == {None}
    assert all(token_for(host, None) for host in ("0.0.0.0", "::", "", "ward.test"))
    with pytest.raises(UserError, match="at least 16"):
        token_for("127.0.0.1", "short")


@pytest.mark.broker
def test_taken_port_is_one_clear_error(kafka, monitor):
    assert urlsplit(monitor).hostname == "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monitor_there = serve(kafka, port=taken.getsockname()[1])
        with pytest.raises(UserError, match="choose another --port"), monitor_there:
            pass
