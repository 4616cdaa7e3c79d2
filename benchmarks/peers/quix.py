"""Quix Streams, with its state store (durable, like the worker) or with buffers in memory."""

import sys
import tempfile

from plain import Plain
from quixstreams import Application, State

broker, prefix, task, keep = sys.argv[1:5]
plain = Plain(task)
states: dict[bytes, bytes] = {}


def durable(value: bytes, state: State) -> list[bytes]:
    held, labels = plain.step(state.get_bytes("held"), value)
    state.set_bytes("held", held)
    return labels


def in_memory(value: bytes, key: bytes, *_: object) -> list[bytes]:
    states[key], labels = plain.step(states.get(key), value)
    return labels


with tempfile.TemporaryDirectory() as folder:
    app = Application(
        broker,
        consumer_group=f"{prefix}quix-{keep}",
        auto_offset_reset="earliest",
        state_dir=folder,
        loglevel="ERROR",
    )
    frame = app.dataframe(app.topic(prefix + plain.task.topic, value_deserializer="bytes"))
    if keep == "store":
        frame = frame.apply(durable, stateful=True, expand=True)
    else:
        frame = frame.apply(in_memory, metadata=True, expand=True)
    frame.to_topic(app.topic(f"{prefix}labels", value_serializer="bytes"))
    app.run()
