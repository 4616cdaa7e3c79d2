import socket
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
from confluent_kafka import Producer

from physiostream.model.errors import UserError
from physiostream.stream.client import Client
from physiostream.stream.kafka.topics import create_topics
from physiostream.stream.messages.records import Correction
from physiostream.web.access import token_for
from physiostream.web.monitor import follow
from physiostream.web.monitor.server import serve
from support.admin import delete_before
from support.apache import ApacheKafka
from support.processes import wait_until
from support.records import Publisher, eeg, label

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
    publisher.put("eeg", "bed-1", *junk, eeg([1], unit="furlong"), eeg(np.ones(6000)))
    view = answer(monitor, "stream", lambda view: view["trace"] and view["timeline"][1:], **BED)
    assert [window[3] for window in view["timeline"]] == ["N2", "W"]
    assert view["trace"]["samples"] == [[1] * 3000]


@pytest.mark.broker
def test_a_log_whose_start_has_been_deleted_is_read(kafka):
    publisher, embedded = Publisher(kafka), kafka.check()
    for topic in ("labels", "eeg"):
        # That is more than the embedded broker keeps.
        publisher.put(topic, "bed-1", *[bytes(900_000)] * 8, partition=0)
        if not embedded:
            delete_before(kafka, topic, 0, 3)
    publisher.put("labels", "bed-1", label(), partition=0)
    publisher.put("eeg", "bed-1", eeg(np.ones(3000)), partition=0)
    with serve(kafka) as url:
        view = answer(url, "stream", lambda view: not view["loading"], **BED)
    assert view["trace"]["samples"] == [[1] * 3000]


@pytest.mark.broker
def test_chunks_are_found_on_whichever_partition_their_producer_chose(kafka):
    if not kafka.check():
        create_topics(kafka, ["eeg"], partitions=4)
    publisher = Publisher(kafka)
    for number in range(4):
        chunks = [eeg(np.full(100, number), 100 * second) for second in range(60)]
        earlier = eeg([9], recording="last night")
        publisher.put("eeg", f"bed-{number}", earlier, partition=3 - number)
        publisher.put("eeg", f"bed-{number}", *chunks, partition=number)
    publisher.labels(label(f"bed-{number}") for number in range(4))
    with serve(kafka) as url:
        for number in range(4):
            query = {"stream": f"bed-{number}", "task": "sleep", "window": 0}
            view = answer(url, "stream", lambda view: not view["loading"], **query)
            assert view["trace"]["samples"] == [[number] * 3000]


@pytest.mark.broker
@pytest.mark.parametrize("partitioner", ["murmur2", "consistent"])
def test_silent_streams_samples_are_found_beneath_other_traffic(kafka, monitor, partitioner):
    if not kafka.check():
        create_topics(kafka, ["eeg"], partitions=4)
    publisher = Publisher(kafka, partitioner=partitioner)
    publisher.put("eeg", "bed-1", eeg(np.ones(3000)))
    for number in range(4):
        publisher.put("eeg", "other", *(eeg([0], at) for at in range(50)), partition=number)
    view = answer(monitor, "stream", lambda view: not view["loading"], **BED)
    assert view["trace"]["samples"] == [[1] * 3000]


@pytest.mark.broker
def test_chunks_are_read_only_while_someone_watches(monitor, monkeypatch):
    def watches():
        return [thread for thread in threading.enumerate() if isinstance(thread, follow.Watch)]

    assert not watches()
    answer(monitor, "stream", lambda view: view["timeline"], **BED)
    (watch,) = watches()
    monkeypatch.setattr(follow, "WATCH_IDLE_SECONDS", 0)
    watch.join(20)
    assert not watches()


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
    view = answer(monitor, "stream", lambda view: len(view["corrected"]) == 2, **BED)
    assert sorted(view["corrected"]) == [[0, "N3"], [1, "REM"]]


@pytest.mark.broker
def test_bad_requests_are_told_why(monitor):
    feedback = f"{monitor}api/feedback?stream=bed-1"
    assert "offset" in requests.get(f"{monitor}api/ward?offset=-1").text
    assert requests.get(f"{monitor}api/stream?stream=nobody&task=sleep").status_code == 404
    assert (
        requests.get(f"{monitor}api/spectrogram", BED | {"start": 0, "end": "nan"}).status_code
        == 400
    )
    assert "window" in requests.post(feedback, json=CORRECTION | {"window": "x"}).text
    assert requests.post(feedback, json=CORRECTION | {"label": "W" * 10_000}).status_code == 413


@pytest.mark.broker
def test_token_guards_all_data(kafka):
    with serve(kafka, token=TOKEN) as url:
        assert TOKEN not in url
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            for path in ("ward", "stream", "spectrogram"):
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


@pytest.mark.kafka
def test_monitor_outlasts_a_broker_crash(tmp_path):
    with ApacheKafka(tmp_path) as apache, Client(apache.address) as client:
        with serve(client.kafka) as url:
            answer(url, "ward", lambda ward: not ward["loading"])
            # A topic made by the monitor would have Kafka's default settings.
            assert "labels" not in Producer(client.kafka.config()).list_topics(timeout=10).topics
            create_topics(client.kafka, ["labels"])
            Publisher(client.kafka).labels([label()])
            answer(url, "stream", lambda view: view["timeline"], **BED)
            apache.kill()
            answer(url, "ward", lambda ward: not ward["connected"])
            apache.start()
            Publisher(client.kafka).labels([label(window=1, state="REM")])
            view = answer(
                url, "stream", lambda v: v["timeline"][1:] and v["row"]["label"] == "REM", **BED
            )
            assert [window[3] for window in view["timeline"]] == ["N2", "REM"]
            answer(url, "ward", lambda ward: ward["connected"])
        apache.kill()
