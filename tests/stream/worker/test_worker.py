"""The worker as a process, on the embedded broker or Apache Kafka."""

import itertools
import json
import shutil
import subprocess
import time

import numpy as np
import pytest
from confluent_kafka import Producer

from physiostream.model.errors import UserError
from physiostream.stream.client import Client
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.chunk import encode_binary
from physiostream.stream.messages.records import Correction
from support.processes import run, take, wait_until, worker
from support.signals import assert_same, chunk, chunks, label, simulated

pytestmark = pytest.mark.broker


@pytest.fixture(scope="module")
def served(broker):
    kafka = Kafka(broker, "served.")
    with worker(kafka, "--evidence", "--embeddings", "--partitions", 4) as running:
        running.kafka = kafka
        yield running


@pytest.fixture
def client(served):
    with Client(served.kafka) as client:
        yield client


def test_interleaved_streams_of_every_task_get_the_cores_labels(client):
    seconds = {"sleep": 300, "seizure": 30, "activity": 30, "activity-imu": 30}
    feeds = {task: chunks(task, simulated(task, s), 77, time=1e9) for task, s in seconds.items()}
    expected = {task: label(task, pieces, task) for task, pieces in feeds.items()}
    labels = client.labels()
    for number, pieces in enumerate(itertools.zip_longest(*feeds.values())):
        for task, piece in zip(feeds, pieces, strict=True):
            if piece:
                client.send(task, piece, encoding=("binary", "json")[number % 2])
    got = take(labels, sum(map(len, expected.values())))
    for task, wanted in expected.items():
        mine = [one for one in got if one.stream == task]
        assert_same(mine, wanted)
        assert [(one.id, one.time) for one in mine] == [(one.id, one.time) for one in wanted]
    assert all(one.embedding and one.evidence.atoms for one in got if one.status == "ok")


def test_a_publisher_numbers_and_stamps_its_samples(client):
    samples, labels = simulated("sleep", 90), client.labels("bed 7")
    with client.publisher("bed 7", rate=100, unit="uV", channels=["Fpz-Cz"]) as feed:
        for part in np.split(samples[0], 3):
            feed.send(part)
    got = take(labels, 3)
    assert_same(got, label("sleep", [chunk("sleep", samples)]))
    assert got[0].time == pytest.approx(time.time(), abs=30)


def test_a_chunk_over_the_message_limit_is_sent_in_parts(client):
    whole, labels = chunk("sleep", simulated("sleep", 3000)), client.labels("large")
    client.send("large", whole)
    assert_same(take(labels, 100), label("sleep", [whole]))


def test_kcat_sends_json_and_reads_the_labels(served):
    if not shutil.which("kcat"):
        pytest.skip("needs kcat")
    samples, kafka = simulated("sleep", 60).astype(float).round(1), served.kafka
    fields = {"rate": 100, "unit": "uV", "channels": ["Fpz-Cz"]}
    lines = [
        "by-kcat|"
        + json.dumps({"index": at, **fields, "samples": samples[:, at : at + 500].tolist()})
        for at in range(0, 6000, 500)
    ]
    kcat = ["kcat", "-q", "-b", kafka.broker, "-t"]
    subprocess.run(
        [*kcat, kafka.topic("eeg"), "-P", "-K|"], input="\n".join(lines), text=True, check=True
    )

    def read():
        out = subprocess.check_output([*kcat, kafka.topic("labels"), "-C", "-e"], timeout=30)
        mine = [one for one in map(json.loads, out.splitlines()) if one["stream"] == "by-kcat"]
        return mine if len(mine) >= 2 else None

    expected = label("sleep", [chunk("sleep", samples)], "by-kcat")
    assert [(one["id"], one["label"]) for one in wait_until(read)] == [
        (e.id, e.label) for e in expected
    ]


def test_bad_messages_are_rejected_with_reasons_and_the_stream_goes_on(served, client):
    samples = simulated("sleep", 60)
    good = {"index": 3000, "rate": 100, "unit": "uV", "channels": ["C3"], "samples": [[271.828]]}
    bad = [
        (b"bad", b"271.828 uV", "not JSON"),
        (b"bad", None, "not JSON"),
        (None, good, "no key"),
        (b"bad", good | {"channels": ["a", "b"], "samples": [[271.828], []]}, "ragged"),
        (b"bad", good | {"unit": "cubit"}, "unknown unit"),
        (b"bad", good | {"tasks": ["activity"]}, "unknown task"),
        (b"bad", good | {"version": 9}, "format version 9"),
        (b"bad", good | {"rate": 10}, "rate too low"),
        (b"bad", good | {"channels": ["EMG"]}, "missing channels"),
        (b"bad", good | {"index": 2**62}, "absurd index"),
        (b"bad", b"\x93C\xc1", "not JSON"),
    ]
    labels, rejections = client.labels("bad"), client.rejections()
    first, second = chunks("sleep", samples, 3000)
    producer, topic = (
        Producer(served.kafka.config() | {"max.in.flight": 1}),
        served.kafka.topic("eeg"),
    )
    for key, value, _ in [
        (b"bad", encode_binary(first), ""),
        *bad,
        (b"bad", encode_binary(second), ""),
    ]:
        producer.produce(topic, json.dumps(value) if isinstance(value, dict) else value, key, 1)
    producer.flush(30)
    got = sorted(take(rejections, len(bad)), key=lambda one: one.offset)
    for one, (_, _, reason) in zip(got, bad, strict=True):
        assert reason in one.reason
        assert (one.topic, one.partition) == (topic, 1)
    assert_same(take(labels, 2), label("sleep", [first, second]))
    assert served.metric("physiostream_rejected_total") == len(bad)
    assert "271.828" not in served.log + str(got)


def test_events_mark_the_changes_of_state(client):
    still = np.array([[0], [0], [1]]) + np.random.default_rng(0).normal(0, 0.004, (3, 640))
    events = client.events("resting")
    client.send("resting", chunk("activity", np.hstack([still, np.ones((3, 640))])))
    assert [(e.previous, e.state) for e in take(events, 2)] == [
        (None, "still"),
        ("still", "unknown"),
    ]


def test_a_correction_applies_to_its_own_stream_until_it_is_undone(served, client):
    samples, names = simulated("activity", 20)[:, :128], (f"run-{n}" for n in itertools.count())

    def again(stream):
        with client.labels(stream) as labels:
            client.send(stream, chunk("activity", samples, recording=next(names), end=True))
            return take(labels, 1)[0]

    plain = again("corrected")
    other = "upstairs" if plain.label != "upstairs" else "walking"
    run("feedback", plain.id, "--label", other, kafka=served.kafka)
    corrected = again("corrected")
    assert (corrected.label, bool(corrected.revision)) == (other, True)
    assert_same([again("another")], [plain])
    run("feedback", plain.id, "--undo", kafka=served.kafka)
    assert_same([again("corrected")], [plain])
    assert client.correct("corrected", Correction("activity", plain.recording, 0, other), wait=30)
    assert again("corrected").revision == corrected.revision
    assert client.correct("corrected", Correction("activity", action="erase"), wait=30)
    assert_same([again("corrected")], [plain])


@pytest.mark.parametrize(
    ("correction", "reason"),
    [
        (Correction("sleep", "night", 3, "N3"), "too old or unknown"),
        (Correction("sleep", "night", 3, "N9"), "unknown label 'N9'"),
        (Correction("mood", "night", 3, "N3"), "unknown task"),
        (Correction("sleep", "night", None, "N3"), "number of its window"),
        (Correction("sleep", "night", 3, "N3", version=2), "format version 2"),
    ],
)
def test_a_correction_that_cannot_apply_is_refused(client, correction, reason):
    with pytest.raises(UserError, match=reason):
        client.correct("nobody", correction, wait=30)


def test_health_and_metrics_show_the_work(served, client):
    before, labels = served.metric("physiostream_windows_total"), client.labels("counted")
    client.send("counted", chunk("sleep", np.zeros((1, 9000))))
    assert [one.status for one in take(labels, 3)] == ["flat"] * 3
    wait_until(lambda: served.metric("physiostream_windows_total") == before + 3)
    assert [served.get(path)[0] for path in ("/healthz", "/readyz", "/x")] == [200, 200, 404]
    assert served.metric("physiostream_latency_seconds_count") > 0
    assert served.metric("physiostream_batch_size_sum") >= 3
    assert "http://127.0.0.1:" in served.log
