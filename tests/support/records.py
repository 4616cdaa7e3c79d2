"""Made-up labels and chunks for the monitor, and a way to put them on a topic."""

import time

import msgspec
import numpy as np
from confluent_kafka import Producer

from physiostream.model.manifest import load_task
from physiostream.stream.messages.chunk import Chunk, encode_binary
from physiostream.stream.messages.records import VERSION, Label, label_id

TASKS = {name: load_task(name) for name in ("sleep", "seizure", "activity")}


def label(stream="bed-1", window=0, state="N2", *, task="sleep", recording="night", **fields):
    """`state` is a class of the task, or a status."""
    shape = TASKS[task]
    known = state in shape.classes
    rest = 0.1 / (len(shape.classes) - 1)
    start = window * shape.hop_seconds
    usual = {
        "start": start,
        "end": start + shape.window_seconds,
        "time": None,
        "status": "ok" if known else state,
        "label": state if known else None,
        "probabilities": {c: 0.9 if c == state else rest for c in shape.classes} if known else None,
        "model": "made-up@000000",
        "coverage": 1.0,
        "version": VERSION,
    }
    name = label_id(stream, recording, task, window)
    return Label(name, stream, recording, task, window, **usual | fields)


def eeg(samples, index=0, **fields):
    usual = {"rate": 100, "unit": "uV", "channels": ["Fpz-Cz"], "recording": "night"}
    return Chunk.of(samples, index=index, **usual | fields)


def tone(hz, seconds, rate=100):
    return 50 * np.sin(2 * np.pi * hz * np.arange(seconds * rate) / rate)


class Publisher:
    """Writes records as any Kafka client might."""

    def __init__(self, kafka, **settings):
        self._kafka = kafka
        self._producer = Producer(kafka.config() | {"allow.auto.create.topics": True} | settings)

    def put(self, topic, key, *records, age=0.0, **options):
        for record in records:
            self._send(topic, key, record, age, options)
        assert self._producer.flush(30) == 0

    def labels(self, labels, age=0.0):
        for record in labels:
            self._send("labels", record.stream, record, age, {})
        assert self._producer.flush(30) == 0

    def _send(self, topic, key, record, age, options):
        if isinstance(record, Chunk):
            record = encode_binary(record)
        value = record if isinstance(record, bytes) else msgspec.json.encode(record)
        stamp = round(1000 * (time.time() - age))
        self._producer.produce(self._kafka.topic(topic), value, key, timestamp=stamp, **options)
