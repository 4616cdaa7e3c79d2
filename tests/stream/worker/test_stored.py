"""Checkpoints and history, as they lie in Kafka."""

from contextlib import closing
from pathlib import Path

import pytest

from physiostream.model.errors import UserError
from physiostream.model.task import load_task
from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.topics import create_topics
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.windowing.windower import State, Windower
from physiostream.stream.worker import history
from physiostream.stream.worker.checkpoints import (
    Checkpoint,
    Store,
    decode_checkpoint,
    encode_checkpoint,
)

VERSION_1 = Path(__file__).with_name("checkpoint-v1.bin").read_bytes()


@pytest.fixture
def reader(kafka):
    if not kafka.check():
        create_topics(kafka, ["eeg-state", "history"], 1)
    with closing(Reader(kafka)) as reader:
        yield reader


def test_a_version_1_checkpoint_resumes_with_its_samples_and_corrections():
    """It holds the samples 0 to 99 of one stream, whose x axis counts up, and one correction."""
    saved = decode_checkpoint(VERSION_1)
    windower = Windower([load_task("activity")], "activity", state=saved.state)
    rest = [range(100, 128), [0] * 28, [1] * 28]
    (window,) = windower.push(
        "s", Chunk.of(rest, index=100, rate=50, unit="g", channels=list("xyz"))
    )
    assert saved.offset == 42
    assert memoryview(window.raw).cast("f")[::3].tolist() == list(range(128))
    assert [(atom.window, atom.label) for atom in window.corrections.atoms] == [(3, "still")]


def test_a_checkpoint_from_a_later_release_is_refused():
    with pytest.raises(UserError, match="checkpoint format version 2"):
        decode_checkpoint(b"\x02" + VERSION_1[1:])


@pytest.mark.broker
def test_a_stale_or_half_written_checkpoint_is_passed_over(kafka, reader):
    store = Store(kafka, 30)

    def write(offset, size=0):
        return store.write("eeg", 0, encode_checkpoint(Checkpoint(offset, State(), [bytes(size)])))

    current, stale, torn = write(500, 1_000_000), [], write(900, 1_000_000)
    store.delete("eeg", 0, torn[1:])
    for offset in range(100, 110):
        stale += write(offset)
    store.flush()
    found = store.load(reader, "eeg", 0, committed=500)
    assert (len(current), found.checkpoint.offset) == (2, 500)
    assert set(found.keys) >= {*current, *stale, torn[0]}


@pytest.mark.broker
def test_any_window_is_found_in_a_long_history(kafka, reader):
    writer, topic = Writer(kafka), kafka.topic("history")
    for step in range(20_000):
        # One track runs throughout, one ends early, and one is sparse.
        rare = [("rare", step // 6000)] * (step % 6000 == 0)
        for name, window in [("long", step), *[("short", step)] * (step < 50), *rare]:
            entry = history.Entry(1, name, "sleep", window, "m", 0, b"%d" % window)
            writer.send(topic, b"s", history.encode_entry(entry))
    writer.flush()
    past = history.History(reader, topic, writer.partitions(topic))
    for name, window in [
        ("long", 0),
        ("long", 7777),
        ("long", 19_999),
        ("short", 9),
        ("rare", 1),
        ("rare", 0),
    ]:
        assert past.find("s", name, "sleep", window).embedding == b"%d" % window
    assert past.find("s", "long", "sleep", 20_000) is None
    assert past.find("s", "long", "seizure", 5) is None
