"""Checkpoints of version 1, brought to the fields of today's."""

import math
from typing import Any

import msgspec

from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.messages.records import Phase
from physiostream.stream.windowing.fingerprints import mark, unmarked
from physiostream.stream.windowing.intake import Intake
from physiostream.stream.windowing.lineage import Lineage
from physiostream.stream.windowing.track import Track


class _TrackV1(msgspec.Struct, array_like=True):
    channels: tuple[str, ...]
    shape: tuple[float, int, int]
    window: int
    next: int
    due: int
    buffer: bytearray
    """Ends at `next`, with NaN for what never came."""
    labelling: list[Any] | None = None


class _RecordingV1(msgspec.Struct, array_like=True):
    stream: str
    name: str
    recording: str
    layout: Layout
    restarts: int
    base: int
    next: int
    last_index: int
    last_time: float | None
    superseded: tuple[float, float] | None
    began: float | None
    head: bytes
    """The first samples that the device sent."""
    seen: float
    weight: int
    tracks: dict[str, _TrackV1]


class _StateV1(msgspec.Struct):
    open: list[_RecordingV1]
    closed: list[_RecordingV1]
    corrections: list[list[Any]]
    next_sweep: float


class _CheckpointV1(msgspec.Struct):
    offset: int
    state: _StateV1
    replaces: list[bytes]


def migrate(body: memoryview) -> dict[str, Any]:
    old = msgspec.msgpack.decode(body, type=_CheckpointV1)
    return {
        "offset": old.offset,
        "replaces": old.replaces,
        "open": [_lineage(each, "open") for each in old.state.open],
        "closed": [_lineage(each, "idle") for each in old.state.closed],
        "next_sweep": old.state.next_sweep,
        "tracks": [
            [(each.stream, each.recording, task), *track.labelling]
            for each in old.state.open
            for task, track in each.tracks.items()
            if track.labelling
        ],
        "corrections": old.state.corrections,
        "corrected": {stream: 0.0 for stream, *_ in old.state.corrections},
        "accounts": {},
        "topic_id": "",
        "siblings": 0,
    }


def _lineage(old: _RecordingV1, phase: Phase) -> Lineage:
    stop, width = max(old.base, old.next), 4 * len(old.layout.channels)
    intake = Intake(old.stream, old.recording, old.layout, old.base, stop, phase)
    intake.last_index, intake.last_time, intake.began = old.last_index, old.last_time, old.began
    intake.first_seen = intake.seen = old.seen
    intake.marks, intake.taken = unmarked(stop), stop - old.base
    mark(intake.marks, Chunk(old.layout, old.head[: len(old.head) // width * width], 0))
    intake.tracks = {task: _track(each, old.layout.rate) for task, each in old.tracks.items()}
    return Lineage(old.stream, old.name, [intake], old.restarts, weight=old.weight)


def _track(old: _TrackV1, rate: float) -> Track:
    own_rate, length, hop = old.shape
    track = Track(old.channels, old.shape, old.window, old.next, old.due, old.buffer)
    track.begins = math.floor(old.window * hop * rate / own_rate)
    if old.window:
        track.done = math.floor(((old.window - 1) * hop + length) * rate / own_rate)
    return track
