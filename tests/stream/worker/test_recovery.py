"""Stopping, failing and starting again."""

import signal
import socket
import time

import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from physiostream.model.bundle import load_bundle
from physiostream.model.errors import UserError
from physiostream.stream.client import Client
from physiostream.stream.kafka.hashing import murmur2_partition
from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.settings import METADATA_MS, Kafka
from physiostream.stream.messages.records import Correction
from support.admin import delete_before, set_topic
from support.apache import ApacheKafka
from support.processes import Worker, run, take, wait_until, worker
from support.signals import assert_same, chunk, chunks, label, simulated

NIGHT = simulated("sleep", 300)
FIRST, REST = chunk("sleep", NIGHT[:, :10_000]), chunk("sleep", NIGHT[:, 10_000:], 10_000)
ONE = ("--partitions", 1)


@pytest.mark.broker
def test_buffers_context_and_corrections_survive_a_restart(kafka):
    with Client(kafka) as client:
        labels = client.labels("bed")
        with worker(kafka) as first:
            for stream in ("bed", "corrected"):
                client.send(stream, FIRST)
            got = take(labels, 3)
            assert client.correct("corrected", Correction("sleep", "default", 0, "N1"), wait=30)
            assert first.stop() == 0
        with worker(kafka):
            later = client.labels("corrected")
            for stream in ("bed", "corrected"):
                client.send(stream, REST)
            assert_same(got + take(labels, 7), label("sleep", [FIRST, REST]))
            assert all(one.revision for one in take(later, 7))


@pytest.mark.kafka
def test_a_model_upgrade_keeps_the_window_grid(kafka, tmp_path):
    bundle = load_bundle("sleep")
    bundle.changed(name="newer").save(tmp_path / "newer")
    with worker(kafka, *ONE) as old, Client(kafka) as client:
        labels = client.labels()
        client.send("bed", FIRST)
        got = take(labels, 3)
        assert old.stop() == 0
        with worker(kafka, "--model", tmp_path / "newer"):
            client.send("bed", REST)
            got += take(labels, 7)
    assert [(one.id, one.status) for one in got] == [
        (f"bed/default/sleep/{n}", "ok") for n in range(10)
    ]
    assert {one.model for one in got[3:]} == {load_bundle(tmp_path / "newer").id} != {got[0].model}


@pytest.mark.kafka
@pytest.mark.parametrize("refusing", ["labels", "eeg-state"])
def test_nothing_is_committed_that_the_broker_refused(kafka, refusing):
    with worker(kafka, *ONE) as running, Client(kafka) as client, Reader(kafka) as reader:
        set_topic(kafka, refusing, {"max.message.bytes": "1"})
        client.send("bed", FIRST)
        assert running.process.wait(60) == 1
        assert "did not take a record" in running.log
        assert reader.committed(kafka.topic("eeg"), 0) == 0


@pytest.mark.kafka
def test_what_the_broker_dropped_unread_shows_as_a_gap(kafka):
    with Client(kafka) as client:
        for piece in chunks("sleep", NIGHT, 1000):
            client.send("bed", piece)
        client.flush()
        delete_before(kafka, "eeg", murmur2_partition(b"bed", 12), 10)
        labels = client.labels()
        with worker(kafka, *ONE):
            got = take(labels, 8)
    assert [(one.window, one.windows, one.status) for one in got[:3]] == [
        (0, 3, "gap"),
        (3, 1, "gap"),
        (4, 1, "ok"),
    ]


@pytest.mark.kafka
def test_a_state_topic_that_would_lose_checkpoints_is_refused(kafka):
    admin = AdminClient(kafka.config())
    admin.create_topics([NewTopic(kafka.topic("eeg-state"), 1)])[kafka.topic("eeg-state")].result()
    done = run("worker", *ONE, kafka=kafka, check=False)
    assert done.returncode == 1
    assert "set cleanup.policy=compact" in done.stderr


@pytest.mark.kafka
def test_a_lost_state_topic_does_not_come_back_with_the_brokers_defaults(kafka):
    admin, topic = AdminClient(kafka.config()), kafka.topic("eeg-state")
    with Client(kafka) as client:
        with worker(kafka, *ONE, "--stall-seconds", 8) as first:
            admin.delete_topics([topic])[topic].result()
            wait_until(lambda: topic not in admin.list_topics(timeout=10).topics)
            client.send("bed", FIRST)
            assert first.process.wait(30) == 1
        assert topic not in admin.list_topics(timeout=10).topics
        labels = client.labels("bed", from_beginning=True)
        with worker(kafka, *ONE):
            client.send("bed", REST)
            assert_same(take(labels, 10), label("sleep", [FIRST, REST]))


@pytest.mark.kafka
def test_no_running_client_brings_a_lost_topic_back_with_the_brokers_defaults(kafka):
    admin = AdminClient(kafka.config())
    lost = {kafka.topic(name) for name in ("eeg", "rejected", "feedback", "workers")}

    def back():
        return lost & admin.list_topics(timeout=10).topics.keys()

    with worker(kafka, *ONE), Client(kafka) as client:
        rejections = client.rejections()
        client.send("bed", FIRST)
        client.flush()
        for deleted in admin.delete_topics(list(lost)).values():
            deleted.result()
        wait_until(lambda: not back())
        # Every client asks for its topics again within this time.
        deadline = time.monotonic() + METADATA_MS / 1000 + 2
        while time.monotonic() < deadline:
            rejections.poll(0.2)
            assert not back()
        labels = client.labels("cot")
        with Client(kafka) as another:
            another.send("cot", FIRST)
        assert_same(take(labels, 3), label("sleep", [FIRST], "cot"))


@pytest.mark.kafka
def test_a_sender_whose_topic_is_lost_gets_an_error(kafka):
    admin, topic = AdminClient(kafka.config()), kafka.topic("eeg")
    with pytest.raises(UserError, match="did not take a record"), Client(kafka) as client:
        client.send("bed", FIRST)
        client.flush()
        admin.delete_topics([topic])[topic].result()
        wait_until(lambda: topic not in admin.list_topics(timeout=10).topics)
        client.send("bed", REST)
    assert topic not in admin.list_topics(timeout=10).topics


@pytest.mark.kafka
def test_a_worker_without_its_broker_turns_unhealthy_and_exits(tmp_path):
    with ApacheKafka(tmp_path) as apache:
        running = Worker(Kafka(apache.address, ""), *ONE, "--stall-seconds", 8).wait_ready()
        try:
            wait_until(lambda: running.get("/healthz")[0] == 200)
            apache.process.send_signal(signal.SIGSTOP)
            wait_until(lambda: running.get("/healthz")[0] == 503)
            assert running.process.wait(30) == 1
        finally:
            running.kill()
            apache.kill()
    assert "no progress" in running.log


@pytest.mark.parametrize("command", ["worker", "labels"])
def test_an_unreachable_broker_is_one_line(command):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = run(command, "--broker", f"127.0.0.1:{unused.getsockname()[1]}", check=False)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "no Kafka broker answers" in line
