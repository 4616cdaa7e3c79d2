"""What the topics say of the workers and the streams. It needs no worker to be running."""

import time

import msgspec

from physiostream.stream.kafka.hashing import murmur2_partition, usual_partitions
from physiostream.stream.kafka.reader import Reader, decoded, time_of
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages import edits
from physiostream.stream.messages.records import (
    Heartbeat,
    Label,
    Plain,
    RecordingState,
    stream_prefix,
)
from physiostream.stream.signals.kinds import kinds

SEARCHED_RECORDS = 100_000
"""How far back a stream's latest chunk and labels are sought in a partition."""
_SILENT_SECONDS = 10
_LATEST_BEATS = 4096
_states, _beats, _labels = map(msgspec.json.Decoder, (RecordingState, Heartbeat, Label))


class Survey(Plain, gc=True):
    workers: list[Heartbeat]
    recordings: list[RecordingState]
    """Oldest first."""
    last_chunk: float | None = None
    """For one stream: when the broker took its latest chunk."""
    labels: list[Label] = msgspec.field(default_factory=list)
    """For one stream: some of its latest."""


def survey(kafka: Kafka, stream: str | None) -> Survey:
    with Reader(kafka) as reader:
        states = recording_states(kafka, reader, stream).values()
        found = Survey(
            running_workers(kafka, reader), sorted(states, key=lambda each: each.last_seen)
        )
        if stream is not None:
            key = stream.encode()
            found.last_chunk = _last_chunk(kafka, reader, key)
            if count := len(reader.partitions(topic := kafka.topic("labels"))):
                latest = reader.latest(topic, murmur2_partition(key, count), key, SEARCHED_RECORDS)
                found.labels = [label for each in latest if (label := decoded(each, _labels))]
        return found


def recording_states(
    kafka: Kafka, reader: Reader, stream: str | None
) -> dict[tuple[bytes, int], RecordingState]:
    """Return the latest of each key, with the partition that it lies in."""
    prefix = b"" if stream is None else stream_prefix(stream).encode()
    latest = reader.compacted(kafka.topic("recordings"), prefix)
    return {place: state for place, each in latest.items() if (state := decoded(each, _states))}


def running_workers(kafka: Kafka, reader: Reader) -> list[Heartbeat]:
    topic, now = kafka.topic("workers"), time.time()
    if not reader.partitions(topic):
        return []
    messages = reader.read(topic, 0, reader.held(topic, 0)[-_LATEST_BEATS:])
    beats = {beat.worker: beat for each in messages if (beat := decoded(each, _beats))}
    return [b for b in beats.values() if not b.stopped and now - b.time < _SILENT_SECONDS]


def _last_chunk(kafka: Kafka, reader: Reader, key: bytes) -> float | None:
    times: list[float] = []
    for topic in map(kafka.topic, kinds()):
        if count := len(reader.partitions(topic)):
            for number in usual_partitions(key, count):
                latest = reader.latest(topic, number, key, SEARCHED_RECORDS)
                times += (time_of(m) for m in latest if (m.value() or b"")[:2] != edits.MAGIC)
    return max(times, default=None)
