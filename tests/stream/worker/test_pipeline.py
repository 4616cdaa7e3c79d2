"""The commit order, with the real Faust agents and stand-ins for Kafka."""

import asyncio
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError, RequestTimedOutError

from physiostream.model.errors import UserError
from physiostream.stream.labelling.classifier import Classifier
from physiostream.stream.messages.chunk import encode_binary
from physiostream.stream.worker.checkpoint import decode_checkpoint
from physiostream.stream.worker.checkpointer import Checkpointer
from physiostream.stream.worker.fetching import Fetched
from physiostream.stream.worker.health import Metrics
from physiostream.stream.worker.pipeline import Pipeline
from physiostream.stream.worker.settings import Settings
from support.signals import chunk, chunks, engine, simulated

PLACE = TopicPartition("eeg", 0)


class Broker:
    """Stands in for the group, the producer and the state topic, and notes what is asked of it."""

    def __init__(self, **failures):
        self.calls, self.failures, self.checkpoints = [], failures, {b"old": None}
        self.generation, self.partitions, self.paused = 0, {}, nullcontext
        self.writer = SimpleNamespace(
            send=lambda topic, *_, **__: self.note(topic),
            check=lambda wait: None,
            flush=lambda: self.note("acknowledged"),
        )
        pieces = chunks("sleep", simulated("sleep", 70), 1000)
        self.unread = [
            SimpleNamespace(
                key=b"bed", value=encode_binary(each), offset=at, timestamp=0, timestamp_type=1
            )
            for at, each in enumerate(pieces)
        ]

    def note(self, call):
        if call in self.failures:
            raise self.failures[call]
        self.calls.append(call)

    async def join(self, hand_over):
        pass

    async def fetch(self, timeout):
        records, self.unread = self.unread, []
        await asyncio.sleep(0 if records else 3600)
        return Fetched(0, {PLACE: records})

    async def commit(self, offsets):
        self.note("commit")
        self.committed = offsets[PLACE]

    def partition_count(self, topic):
        return 1

    def report(self, states):
        self.note("recordings")

    def load(self, *_):
        return None, [b"old"]

    def write(self, name, partition, blob):
        self.note("checkpoint")
        self.checkpoints[b"new"] = decode_checkpoint(bytes(blob))
        return [b"new"]

    def delete(self, name, partition, keys):
        for key in keys:
            del self.checkpoints[key]

    def flush(self):
        self.note("stored")


def serve(broker):
    """Label the broker's records, and hand over. Return what stopped the pipeline, if anything."""

    async def scenario():
        kafka = SimpleNamespace(prefix="", topic=str, embedded=False)
        settings, classifier = Settings(kafka), Classifier([engine("sleep")])
        store = SimpleNamespace(partitions=lambda topic: 1)
        for name in ("load", "report", "write", "delete", "flush"):
            setattr(store, name, getattr(broker, name))
        checkpointer = Checkpointer(settings, classifier, store)
        broker.partitions = {PLACE: checkpointer._restore(None, PLACE, None)}
        failed = asyncio.Future()
        parts = {"group": broker, "checkpointer": checkpointer, "writer": broker.writer}
        pipeline = Pipeline(settings, classifier, Metrics(), **parts, fail=failed.set_result)
        await pipeline.start()
        fetching = asyncio.create_task(pipeline.fetch())
        while "labels" not in broker.calls:
            await asyncio.sleep(0.001)
        handing_over = asyncio.create_task(pipeline.hand_over())
        await asyncio.wait([handing_over, failed], return_when=asyncio.FIRST_COMPLETED)
        fetching.cancel()
        await pipeline.app.stop()
        return failed.result() if failed.done() else None

    return asyncio.run(scenario())


def test_labels_are_acknowledged_then_the_checkpoint_and_only_then_is_the_offset_committed():
    broker = Broker()
    assert serve(broker) is None
    steps = [call for call in broker.calls if call not in ("history", "events")]
    assert steps[:3] == ["labels", "labels", "acknowledged"]
    assert steps[3:8] == ["recordings", "stored", "checkpoint", "stored", "commit"]
    (checkpoint,) = broker.checkpoints.values()
    assert broker.committed == checkpoint.offset == 7
    assert checkpoint.labelling.tracks["bed", "default", "sleep"].context


@pytest.mark.parametrize("refused", ["acknowledged", "stored"])
def test_nothing_is_committed_or_deleted_after_a_refusal(refused):
    refusal = UserError("refused")
    broker = Broker(**{refused: refusal})
    assert serve(broker) is refusal
    assert "commit" not in broker.calls and b"old" in broker.checkpoints


@pytest.mark.parametrize(
    ("failure", "kept"),
    [(TimeoutError(), b"new"), (RequestTimedOutError(), b"new"), (CommitFailedError(), b"old")],
)
def test_a_commit_that_may_have_landed_keeps_the_checkpoint_that_reaches_it(failure, kept):
    broker = Broker(commit=failure)
    assert serve(broker) is None
    assert list(broker.checkpoints) == [kept]


def test_many_short_recordings_are_reported_without_waiting_for_a_checkpoint():
    broker, brief = Broker(), encode_binary(chunk("sleep", simulated("sleep", 1), end=True))
    broker.unread += [
        SimpleNamespace(key=b"%d" % at, value=brief, offset=at, timestamp=0, timestamp_type=1)
        for at in range(7, 607)
    ]
    assert serve(broker) is None
    assert broker.calls[: broker.calls.index("stored")].count("recordings") > 600


def test_an_end_is_reported_after_its_labels_and_before_the_next_checkpoint(monkeypatch):
    monkeypatch.setattr("physiostream.stream.worker.pipeline._REPORT_SECONDS", 0)
    broker, end = Broker(), encode_binary(chunk("sleep", np.zeros((1, 0)), 7000, end=True))
    broker.unread.append(SimpleNamespace(**vars(broker.unread[0]) | {"value": end, "offset": 7}))
    assert serve(broker) is None
    steps = [call for call in broker.calls if call not in ("history", "events")]
    assert steps[:5] == ["labels", "labels", "acknowledged", "recordings", "acknowledged"]
