"""Seeded faults on Apache Kafka, while 200 streams run. `--faults 100` is the long version."""

import signal
import time
from collections import Counter, defaultdict

import numpy as np
import pytest

from physiostream.stream.client import Client
from physiostream.stream.core import Core
from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.survey import survey
from physiostream.stream.messages.chunk import decode_chunk
from physiostream.stream.messages.edits import MAGIC, decode_edit
from physiostream.stream.messages.records import Correction, Event, Label
from support.admin import add_partitions, recreate, set_topic
from support.apache import ApacheKafka
from support.devices import FAULTS as HISTORIES
from support.devices import Sensor, far_steps, send_compressed, zeros_backlog
from support.processes import Worker, wait_until
from support.signals import agree, engine
from support.ward import PARTITIONS, Ward


class Cluster:
    """The broker and up to three workers. Each fault returns when it began."""

    def __init__(self, apache, rng):
        self.apache, self.kafka, self.rng = apache, Kafka(apache.address, ""), rng
        self.workers, self.ward, self.partitions = [], None, PARTITIONS
        self.misbehaved, self.edits, self.position = Counter(), defaultdict(list), defaultdict(int)

    def keep(self, count):
        """Do what a supervisor would: replace the workers that have exited."""
        self.workers = [one for one in self.workers if one.process.poll() is None]
        new = [
            Worker(self.kafka, "--partitions", PARTITIONS) for _ in range(count - len(self.workers))
        ]
        self.workers += new
        return new

    def victim(self):
        return self.workers[self.rng.integers(len(self.workers))]

    def kill(self):
        began = time.monotonic()
        self.victim().kill()
        return began

    def terminate(self):
        began, victim = time.monotonic(), self.victim()
        assert victim.stop() == 0, victim.log
        return began

    def join(self):
        if len(self.workers) == 3:
            self.terminate()
        began = time.monotonic()
        for new in self.keep(3):
            new.wait_ready()
        return began

    def pause(self):
        """Stop a worker until the others have taken its partitions and moved on."""
        began, victim = time.monotonic(), self.victim()
        victim.process.send_signal(signal.SIGSTOP)
        try:
            self.settle(began + 3)
        finally:
            victim.process.send_signal(signal.SIGCONT)
        return began

    def restart_broker(self):
        began = time.monotonic()
        (self.apache.kill if self.rng.random() < 0.5 else self.apache.stop)()
        self.apache.start()
        return began

    def refuse(self):
        began, topic = time.monotonic(), self.rng.choice(["labels", "eeg-state", "history"])
        set_topic(self.kafka, topic, {"max.message.bytes": "1"})
        wait_until(lambda: any(one.process.poll() for one in self.workers), what="a failed worker")
        set_topic(self.kafka, topic, {"max.message.bytes": "1048588"})
        return began

    def idle(self):
        """Silence some streams in mid-window until this fault comes round again."""
        for device in self.ward.devices:
            device.idle = not device.idle and self.rng.random() < 0.15
        return time.monotonic()

    def bad_devices(self):
        """Beside the good streams: every kind of broken history, huge steps, and a backlog."""
        began, number = time.monotonic(), len(self.misbehaved)
        histories = [fault(Sensor(self.rng, timed=self.rng.random() < 0.5)) for fault in HISTORIES]
        for at, history in enumerate([*histories, far_steps(), zeros_backlog(20)], number):
            send_compressed(self.kafka, f"bad-{at}", at % PARTITIONS, pieces := list(history))
            self.misbehaved[f"bad-{at}"] = sum(piece.length for piece in pieces)
        return began

    def recreate_topic(self):
        """What is deleted unread is lost, so the devices keep their samples meanwhile."""
        with self.ward.paused():
            self.settle(time.monotonic() + 1)
            wait_until(lambda: not self.unreported(), what="the bad devices' counts")
            self.read_edits("eeg")
            recreate(self.kafka, "eeg", self.partitions)
            return time.monotonic()

    def add_partition(self):
        self.partitions += 1
        began, readies = time.monotonic(), [(one, one.log.count("Ready:")) for one in self.workers]
        add_partitions(self.kafka, "eeg", self.partitions)
        wait_until(lambda: any(one.log.count("Ready:") > count for one, count in readies))
        return began

    def unreported(self):
        """The samples of each bad device that `recordings` does not account for."""
        left = Counter(self.misbehaved)
        for state in survey(self.kafka, None).recordings:
            left[state.stream] -= state.taken + state.held + sum(state.dropped.values())
        return {stream: left[stream] for stream in self.misbehaved if left[stream]}

    def read_edits(self, topic):
        """Note where in its recording each correction of the first streams applies."""
        devices = [device for device in self.ward.devices[:21] if device.topic == topic]
        with Reader(self.kafka) as reader:
            for partition in {device.partition for device in devices}:
                mine = {device.name for device in devices if device.partition == partition}
                for message in reader.read(topic, partition, reader.held(topic, partition)):
                    if (name := message.key().decode()) not in mine:
                        continue
                    if message.value().startswith(MAGIC):
                        self.edits[name].append((self.position[name], decode_edit(message.value())))
                    else:
                        piece = decode_chunk(message.value())
                        self.position[name] = piece.index + piece.length

    def settle(self, moment):
        def answered():
            if not any(one.process.poll() is None for one in self.workers):
                self.keep(1)
            return time.monotonic() > moment and self.ward.answered(moment)

        wait_until(answered, 120, "labels to resume")


FAULTS = ["idle", "kill", "terminate", "join", "pause", "refuse", "restart_broker"]
FAULTS += ["bad_devices", "recreate_topic", "add_partition"]


def correct_some(client, ward, rng):
    """Correct a recent window of a few of the first streams, or take that back."""
    for device in rng.choice(ward.devices[:21], 3):
        task = device.tasks[0]
        if recent := [one for _, one in ward.arrivals[device.name, task][-9:] if one.label]:
            action = rng.choice(["correct", "undo", "erase"], p=[0.8, 0.15, 0.05])
            name = rng.choice(engine(task).task.classes)
            client.correct(
                device.name, Correction(task, "default", recent[0].window, str(name), str(action))
            )


def expected_outcomes(cluster):
    """What the core gives with no broker: each recording whole, cut only where it was corrected."""
    for topic in ("eeg", "accel"):
        cluster.read_edits(topic)
    for device in cluster.ward.devices:
        core, at = Core([engine(task) for task in device.tasks]), 0
        for stop, edit in [*cluster.edits[device.name], (device.sent, None)]:
            yield from core.classifier.label(core.cut(device.piece(at, stop), device.name))
            at = stop
            if edit:
                core.edit(device.name, edit)


@pytest.mark.kafka
@pytest.mark.timeout(5400)
def test_no_window_is_lost_and_no_label_changes(request, tmp_path):
    count, seed = request.config.getoption("--faults"), request.config.getoption("--chaos-seed")
    rng, waits = np.random.default_rng(seed), defaultdict(list)
    plan = [str(f) for _ in range(-(-count // len(FAULTS))) for f in rng.permutation(FAULTS)][
        :count
    ]
    with ApacheKafka(tmp_path, settings={"auto.create.topics.enable": "false"}) as apache:
        cluster = Cluster(apache, rng)
        ward = cluster.ward = Ward(cluster.kafka, seed)
        try:
            cluster.keep(1)[0].wait_ready()
            ward.start()
            with Client(cluster.kafka) as client:
                for number, fault in enumerate(plan):
                    # Workers that were refused may exit a moment after the first one did.
                    while new := cluster.keep(max(2, len(cluster.workers) - 1)):
                        wait_until(lambda: all(w.process.poll() or "Ready" in w.log for w in new))
                    cluster.settle(time.monotonic() + rng.uniform(0.5, 2))
                    correct_some(client, ward, rng)
                    began = getattr(cluster, fault)()
                    cluster.settle(until := time.monotonic() + 1.5)
                    waits[fault].append(ward.longest_wait(began, until))
                    print(
                        f"{number + 1} {fault}: longest wait {waits[fault][-1]:.1f} s", flush=True
                    )
            for device in ward.devices:
                device.idle = False
            cluster.settle(time.monotonic() + 4)
            ward.stop_feeding()
            cluster.settle(time.monotonic())
            expected = list(expected_outcomes(cluster))
            wait_until(lambda: not cluster.unreported(), what="every sample to be accounted for")
            ward.stop()
        finally:
            for one in cluster.workers:
                one.kill()
                print(one.log)

    labels, events = ward.copies[Label], ward.copies[Event]
    lost = [done.label.id for done in expected if done.label.id not in labels]
    changed = [
        (copy, done.label)
        for done in expected
        for copy in labels.get(done.label.id, ())
        if not agree(copy, done.label)
    ]
    repeats = sum(map(len, labels.values())) - len(labels)
    corrected = sum(bool(done.label.revision) for done in expected)
    print(f"{count} faults, {len(expected)} windows, {corrected} corrected, {repeats} repeats")
    print(f"{len(lost)} lost, {len(changed)} changed, {len(events)} events")
    for copy, wanted in changed[:20]:
        print(f"published {copy}\n expected {wanted}")
    for fault, seconds in waits.items():
        print(f"{fault} x{len(seconds)}: median {np.median(seconds):.1f}, most {max(seconds):.1f}")
    assert (lost[:3], changed[:3]) == ([], [])
    assert len(labels) == len(expected)
    for _, got in ward.tracks():
        assert [one.window for _, one in got] == list(range(len(got)))
    wanted = {done.event.id: done.event for done in expected if done.event}
    assert events.keys() == wanted.keys()
    assert all(copy == wanted[id] for id, copies in events.items() for copy in copies)
    assert repeats and corrected, "the faults and corrections had no effect to check"
