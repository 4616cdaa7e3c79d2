"""Checkpoints and history, as they lie in Kafka."""

import msgspec
import pytest

from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.topics import create_topics
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.labelling.state import LabellingState
from physiostream.stream.windowing.windower import WindowingState
from physiostream.stream.worker import history
from physiostream.stream.worker.checkpoint import Checkpoint, encode_checkpoint
from physiostream.stream.worker.store import Store


@pytest.fixture
def reader(kafka):
    if not kafka.check():
        create_topics(kafka, ["eeg-state", "history"], 1)
    with Reader(kafka) as reader:
        yield reader


@pytest.mark.broker
def test_a_stale_or_half_written_checkpoint_is_passed_over(kafka, reader):
    store = Store(kafka, 30)

    def write(offset, size=0):
        return store.write(
            "eeg",
            0,
            encode_checkpoint(
                Checkpoint(offset, WindowingState(), LabellingState(), [bytes(size)])
            ),
        )

    current, stale, torn = write(500, 1_000_000), [], write(900, 1_000_000)
    store.delete("eeg", 0, torn[1:])
    for offset in range(100, 110):
        stale += write(offset)
    store.flush()
    checkpoint, keys = store.load(reader, "eeg", 0, committed=500)
    assert (len(current), checkpoint.offset) == (2, 500)
    assert set(keys) >= {*current, *stale, torn[0]}


@pytest.mark.broker
def test_any_window_is_found_in_a_long_history(kafka, reader):
    writer, topic = Writer(kafka), kafka.topic("history")
    for step in range(20_000):
        # One track runs throughout, one ends early, and one is sparse.
        rare = [("rare", step // 6000)] * (step % 6000 == 0)
        for name, window in [("long", step), *[("short", step)] * (step < 50), *rare]:
            entry = history.PastWindow(1, name, "sleep", window, "m", 0, b"%d" % window)
            writer.send(topic, b"s", history.encode(entry))
    for unreadable in (b"\xc1", msgspec.msgpack.encode([2, {"later": "release"}]), None):
        writer.send(topic, b"s", unreadable)
    writer.flush()
    past = history.History(reader, topic, writer.partitions(topic), "s")
    for name, window in [
        ("long", 0),
        ("long", 7777),
        ("long", 19_999),
        ("short", 9),
        ("rare", 1),
        ("rare", 0),
    ]:
        assert past.find(name, "sleep", window).signature == b"%d" % window
    assert past.find("long", "sleep", 20_000) is None
    assert past.find("long", "seizure", 5) is None
