"""Quix Streams, with each stream's samples in its state store."""

import sys
import tempfile

from plain import Plain
from quixstreams import Application, State

broker, prefix, task = sys.argv[1:4]
plain = Plain(task)


def step(value: bytes, key: bytes, _time: int, _headers: object, state: State) -> list:
    held = state.get_bytes("held")
    state.set_bytes("held", bytes(plain.cut(key, held and bytearray(held), value)))
    return plain.labels()


with tempfile.TemporaryDirectory() as folder:
    app = Application(
        broker,
        consumer_group=f"{prefix}quix",
        auto_offset_reset="earliest",
        commit_interval=60,
        state_dir=folder,
        loglevel="ERROR",
    )
    producer, topic = app.get_producer(), f"{prefix}labels"
    frame = app.dataframe(app.topic(prefix + plain.task.topic, value_deserializer="bytes"))
    frame = frame.apply(step, stateful=True, metadata=True, expand=True)
    frame.update(lambda made: producer.produce(topic, made[1], made[0]))
    app.run()
