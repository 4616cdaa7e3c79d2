"""Seeded faults on Apache Kafka, while 200 streams run. `--faults 100` is the long version."""

import signal
import time
from collections import defaultdict

import numpy as np
import pytest

from physiostream.stream.client import Client
from physiostream.stream.core import Core
from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.chunk import decode_chunk
from physiostream.stream.messages.edits import MAGIC, decode_edit
from physiostream.stream.messages.records import Correction, Event, Label
from support.admin import set_topic
from support.apache import ApacheKafka
from support.processes import Worker, wait_until
from support.signals import agree, engine
from support.ward import PARTITIONS, Ward


class Cluster:
    """The broker and up to three workers. Each fault returns when it began."""

    def __init__(self, apache, rng):
        self.apache, self.kafka, self.rng = apache, Kafka(apache.address, ""), rng
        self.workers, self.ward = [], None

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

    def settle(self, moment):
        def answered():
            if not any(one.process.poll() is None for one in self.workers):
                self.keep(1)
            return time.monotonic() > moment and self.ward.answered(moment)

        wait_until(answered, 120, "labels to resume")


FAULTS = ["idle", "kill", "terminate", "join", "pause", "refuse", "restart_broker"]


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


def expected_outcomes(ward):
    """What the core gives with no broker: each recording whole, cut only where it was corrected."""
    edits, position = defaultdict(list), defaultdict(int)
    with Reader(ward.kafka) as reader:
        for place in {(ward.kafka.topic(d.topic), d.partition) for d in ward.devices}:
            mine = {
                d.name
                for d in ward.devices[:21]
                if (ward.kafka.topic(d.topic), d.partition) == place
            }
            for message in reader.read(*place, reader.held(*place)):
                if (name := message.key().decode()) in mine:
                    if message.value().startswith(MAGIC):
                        edits[name].append((position[name], decode_edit(message.value())))
                    else:
                        piece = decode_chunk(message.value())
                        position[name] = piece.index + piece.length
    for device in ward.devices:
        core, at = Core([engine(task) for task in device.tasks]), 0
        for stop, edit in [*edits[device.name], (device.sent, None)]:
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
    with ApacheKafka(tmp_path) as apache:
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
            expected = list(expected_outcomes(ward))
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
