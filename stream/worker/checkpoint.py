"""A checkpoint's format: one version byte, then MessagePack.

The structs here are the stored schema, and nothing else uses them, so the stages' own classes can
change without changing what is stored. Most are written as arrays: add a field only at the end.
"""

from dataclasses import dataclass
from typing import TypeVar

import msgspec

from physiostream.stream.labelling.corrections import Corrections
from physiostream.stream.labelling.events import Debouncer
from physiostream.stream.labelling.state import LabellingState, TrackState
from physiostream.stream.messages.chunk import Layout, check_version
from physiostream.stream.messages.edits import PersonalAtom
from physiostream.stream.windowing.intake import Intake
from physiostream.stream.windowing.windower import WindowingState

T = TypeVar("T")

VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    offset: int
    """The first input record that the state does not include."""
    windowing: WindowingState
    labelling: LabellingState
    replaces: list[bytes]
    """The keys in the state topic that this one makes obsolete."""


class _SavedTrackState(msgspec.Struct, array_like=True, gc=False):
    model: str
    context: bytes
    state: str | None
    candidate: str | None
    streak: int
    since: float


class _SavedTrack(msgspec.Struct, array_like=True, gc=False):
    channels: tuple[str, ...]
    shape: tuple[float, int, int]
    window: int
    next: int
    due: int
    buffer: bytearray
    labelling: _SavedTrackState | None = None


class _SavedRecording(msgspec.Struct, array_like=True, gc=False):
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
    seen: float
    weight: int
    tracks: dict[str, _SavedTrack]


class _SavedCorrections(msgspec.Struct, array_like=True):
    stream: str
    task: str
    revision: str
    atoms: tuple[PersonalAtom, ...]


class _SavedState(msgspec.Struct):
    open: list[_SavedRecording]
    closed: list[_SavedRecording]
    corrections: list[_SavedCorrections]
    next_sweep: float


class _Saved(msgspec.Struct):
    offset: int
    state: _SavedState
    replaces: list[bytes]


def encode_checkpoint(checkpoint: Checkpoint) -> bytearray:
    windowing, labelling = checkpoint.windowing, checkpoint.labelling
    state = _SavedState(
        open=[_saved_recording(intake, labelling) for intake in windowing.open],
        closed=[_saved_recording(intake, labelling) for intake in windowing.closed],
        corrections=_copy(list(labelling.corrections.values()), list[_SavedCorrections]),
        next_sweep=windowing.next_sweep,
    )
    blob = bytearray([VERSION])
    msgspec.msgpack.Encoder().encode_into(
        _Saved(checkpoint.offset, state, checkpoint.replaces), blob, -1
    )
    return blob


def decode_checkpoint(blob: bytes) -> Checkpoint:
    check_version("checkpoint", blob[0], VERSION)
    saved = msgspec.msgpack.decode(memoryview(blob)[1:], type=_Saved)
    state, labelling = saved.state, LabellingState()
    for each in state.corrections:
        labelling.corrections[each.stream, each.task] = _copy(each, Corrections)
    for recording in state.open:
        for task, track in recording.tracks.items():
            if kept := track.labelling:
                key = recording.stream, recording.recording, task
                labelling.tracks[key] = TrackState(kept.model, kept.context, _copy(kept, Debouncer))
    intakes = _copy(state.open, list[Intake]), _copy(state.closed, list[Intake])
    windowing = WindowingState(*intakes, state.next_sweep)
    return Checkpoint(saved.offset, windowing, labelling, saved.replaces)


def _saved_recording(intake: Intake, labelling: LabellingState) -> _SavedRecording:
    saved = _copy(intake, _SavedRecording)
    for task, track in saved.tracks.items():
        if state := labelling.tracks.get((intake.stream, intake.recording, task)):
            held = state.debouncer
            debounced = held.state, held.candidate, held.streak, held.since
            track.labelling = _SavedTrackState(state.model, state.context, *debounced)
    return saved


def _copy(source: object, kind: type[T]) -> T:
    """Build a `kind` from the fields that have the same names in `source`."""
    return msgspec.convert(source, kind, from_attributes=True)
