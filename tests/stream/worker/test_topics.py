"""Other people's Kafka: topics that change, transactions, compression, policies and ACLs."""

import os

import numpy as np
import psutil
import pytest
import requests
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from physiostream.stream.client import Client
from physiostream.stream.kafka import topics
from physiostream.stream.kafka.hashing import murmur2_partition, usual_partitions
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.chunk import encode_binary
from physiostream.stream.messages.records import Correction
from support.admin import add_partitions, allow, recreate
from support.apache import USERNAME, ApacheKafka
from support.devices import send_compressed, zeros_backlog
from support.gateway import gateway
from support.processes import run, take, wait_until, worker
from support.signals import assert_same, chunk, chunks, label, simulated

pytestmark = pytest.mark.kafka

NIGHT = simulated("sleep", 300)
PIECES = chunks("sleep", NIGHT, 500)
ONE = ("--partitions", 1)
GUARDED = {
    "auto.create.topics.enable": "false",
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


@pytest.fixture(scope="module")
def apache(tmp_path_factory):
    with ApacheKafka(tmp_path_factory.mktemp("guarded"), secure=True, settings=GUARDED) as node:
        yield node
        node.kill()


@pytest.fixture(scope="module")
def broker(apache):
    return apache.address


def send(kafka, pieces, stream="bed"):
    with Client(kafka) as client:
        for piece in pieces:
            client.send(stream, piece)


@pytest.mark.parametrize("while_running", [True, False])
def test_a_topic_that_is_created_again_is_read_from_its_start(kafka, while_running):
    with worker(kafka, *ONE) as first, Client(kafka) as client:
        labels = client.labels()
        send(kafka, PIECES[:12])
        got = take(labels, 2)
        if not while_running:
            assert first.stop() == 0
        recreate(kafka, "eeg", 1)
        send(kafka, PIECES[12:])
        if while_running:
            got += take(labels, 8)
        else:
            with worker(kafka):
                got += take(labels, 8)
    assert_same(got, label("sleep", PIECES))


def test_corrections_and_labels_follow_a_stream_to_new_partitions(kafka):
    stream = next(f"bed-{n}" for n in range(99) if 0 not in usual_partitions(b"bed-%d" % n, 3))
    with worker(kafka, *ONE) as running, Client(kafka) as client:
        labels = client.labels()
        send(kafka, PIECES[:6], stream)
        take(labels, 1)
        assert client.correct(stream, Correction("sleep", "default", 0, "N1"), wait=30)
        for name in ("eeg", "eeg-state", "labels"):
            add_partitions(kafka, name, 3)
        running.wait_ready(2)
        names = (f"night-{n}" for n in range(999))

        def corrected():
            send(kafka, [chunk("sleep", NIGHT[:, :3000], recording=next(names), end=True)], stream)
            return take(labels, 1)[0].revision

        wait_until(corrected)


def test_an_aborted_transaction_is_not_labelled(kafka):
    with worker(kafka, *ONE), Client(kafka) as client:
        labels = client.labels()
        producer = Producer(kafka.config() | {"transactional.id": kafka.prefix})
        producer.init_transactions()
        for stream, end in (("aborted", "abort"), ("committed", "commit")):
            producer.begin_transaction()
            producer.produce(kafka.topic("eeg"), encode_binary(chunk("sleep", NIGHT)), stream)
            producer.flush()
            getattr(producer, f"{end}_transaction")()
        assert {one.stream for one in take(labels, 10)} == {"committed"}


def test_a_compressed_backlog_neither_fills_the_worker_nor_goes_before_other_partitions(kafka):
    good = next(f"bed-{n}" for n in range(99) if murmur2_partition(b"bed-%d" % n, 2) == 1)
    with worker(kafka, "--partitions", 2) as running, Client(kafka) as client:
        labels, process = client.labels(), psutil.Process(running.process.pid)
        before, sizes = process.memory_info().rss, []
        process.suspend()
        send_compressed(kafka, "hog", 0, zeros_backlog(seconds=1200))
        process.resume()
        got = take(labels, 1)
        send(kafka, PIECES[:6], good)
        while len(got) < 1198:
            got += take(labels, 1)
            sizes.append(process.memory_info().rss)
    assert max(sizes) - before < 200e6
    assert [one.stream for one in got].index(good) < 900


def test_topics_are_created_with_what_the_broker_allows(kafka, monkeypatch, caplog):
    refused = {"segment.ms": "-1", "retention.ms": "-7"}
    monkeypatch.setitem(topics.SETTINGS, "eeg", topics.SETTINGS["eeg"] | refused)
    monkeypatch.setitem(topics.SETTINGS, "labels", topics.SETTINGS["labels"] | {"segment.ms": "0"})
    topics.create_topics(kafka, topics.SETTINGS, 1)
    actual = dict(topics._described(kafka))
    assert actual["eeg"]["message.timestamp.type"] == "LogAppendTime"
    assert actual["labels"]["retention.ms"] == topics.SETTINGS["labels"]["retention.ms"]
    assert caplog.text.count("refused some settings") == 2


def test_each_role_works_with_the_acls_that_the_manual_lists(apache, kafka, tmp_path):
    np.savetxt(tmp_path / "night.csv", NIGHT[0, :9000], header="Fpz-Cz", comments="")
    words = "--task", "sleep", "--rate", 100, "--unit", "uV"
    topics.create_topics(kafka, topics.SETTINGS, 1)
    secret = {"MECHANISM": "PLAIN", "USERNAME": USERNAME, "PASSWORD_FILE": apache.password_file}
    env = os.environ | {f"PHYSIOSTREAM_SASL_{name}": str(value) for name, value in secret.items()}
    user = {"kafka": Kafka(apache.addresses["SASL"], kafka.prefix), "env": env}
    admin = AdminClient(kafka.config())
    with allow(admin, kafka, "Device"):
        run("replay", tmp_path / "night.csv", *words, "--speed", "max", **user)
    with allow(admin, kafka, "Worker"), worker(user["kafka"], env=env) as running:
        with Client(kafka) as client:
            first = take(client.labels(from_beginning=True), 3)[0]
            assert client.correct(
                first.stream, Correction("sleep", first.recording, 0, "W"), wait=30
            )
        assert running.stop() == 0 and "unknown" not in running.log
    with allow(admin, kafka, "Subscriber"):
        assert first.stream in run("labels", "--from-beginning", "--idle-exit", 2, **user).stdout
    with allow(admin, kafka, "Corrector"):
        run("feedback", first.id, "--undo", "--wait", 1, **user)
    with allow(admin, kafka, "Operator"):
        token = run("token", "phone", **user).stdout.strip()
    with allow(admin, kafka, "Gateway"), gateway(user["kafka"], "--tokens", env=env) as served:
        address = served.url("phone", "eeg")
        assert requests.post(address, encode_binary(PIECES[0]), params={"token": token}).ok
    with allow(admin, kafka, "Operator"):
        assert "in force" in run("status", first.stream, **user).stdout
        assert "within" in run("forget", first.stream, **user).stdout
