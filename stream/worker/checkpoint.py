"""A checkpoint's format: one version byte, then MessagePack.

The structs here are the stored schema, and nothing else uses them, so the stages' own classes can
change without changing what is stored. Most are written as arrays: add a field only at the end.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from physiostream.stream.labelling.corrections import Corrections
from physiostream.stream.labelling.events import Debouncer
from physiostream.stream.labelling.state import LabellingState, TrackState
from physiostream.stream.labelling.wear import Wear
from physiostream.stream.messages.chunk import Layout, check_version
from physiostream.stream.messages.edits import PersonalAtom
from physiostream.stream.messages.records import Loss, Phase, Rejection
from physiostream.stream.windowing.lineage import Lineage
from physiostream.stream.windowing.stamps import Numbering
from physiostream.stream.windowing.windower import WindowingState
from physiostream.stream.worker.checkpoint_v1 import migrate
from physiostream.stream.worker.ledger import Account, Ledger

T = TypeVar("T")

VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    offset: int
    """The first input record that the state does not include."""
    windowing: WindowingState = field(default_factory=WindowingState)
    labelling: LabellingState = field(default_factory=LabellingState)
    replaces: list[bytes] = field(default_factory=list)
    """The keys in the state topic that this one makes obsolete."""
    ledger: Ledger = field(default_factory=Ledger)
    topic_id: str = ""
    siblings: int = 0


class _SavedArray(msgspec.Struct, array_like=True, gc=False):
    pass


class _SavedTrack(_SavedArray):
    channels: tuple[str, ...]
    shape: tuple[float, int, int]
    window: int
    next: int
    due: int
    buffer: bytearray
    pieces: tuple[tuple[int, bytes], ...]
    begins: int
    done: int
    unfinished: int


class _SavedIntake(_SavedArray):
    stream: str
    recording: str
    layout: Layout
    base: int
    next: int
    phase: Phase
    superseded: bool
    period: int
    last_index: int
    last_time: float | None
    began: float | None
    offset: int
    first_seen: float
    seen: float
    marks: bytearray
    tail: bytes
    holes: tuple[tuple[int, int], ...]
    pace: tuple[int, float, float] | None
    due: int
    taken: int
    dropped: dict[Loss, int]
    tracks: dict[str, _SavedTrack]


class _SavedChunk(_SavedArray):
    layout: Layout
    data: bytes
    index: int
    recording: str
    time: float | None
    end: bool


class _SavedStray(_SavedArray):
    intake: _SavedIntake
    like: list[str]
    chunks: list[_SavedChunk]
    held: int
    let_go: int
    unseen: int
    proof: int
    passed: int


class _SavedLineage(_SavedArray):
    stream: str
    name: str
    intakes: list[_SavedIntake]
    restarts: int
    stray: _SavedStray | None
    weight: int


class _SavedBatch(_SavedArray):
    first: float
    last: float
    stamps: bytes
    data: bytes


class _SavedNumbering(_SavedArray):
    stream: str
    recording: str
    layout: Layout
    first_offset: int
    seen: float
    offset: int
    next: int
    due: float | None
    tail: _SavedBatch | None
    held: list[_SavedBatch]
    recent: list[tuple[float, float]]


class _SavedTrackState(_SavedArray):
    key: tuple[str, str, str]
    model: str
    context: bytes
    state: str | None
    candidate: str | None
    streak: int
    since: float
    resting: int = 0
    stirring: int = 0


class _SavedCorrections(_SavedArray):
    stream: str
    task: str
    revision: str
    atoms: tuple[PersonalAtom, ...]


class _SavedAccount(_SavedArray):
    last: Rejection
    count: int
    refused: int
    skipped: int
    clear_at: float


class _Saved(msgspec.Struct):
    offset: int
    replaces: list[bytes]
    open: list[_SavedLineage]
    closed: list[_SavedLineage]
    next_sweep: float
    tracks: list[_SavedTrackState]
    corrections: list[_SavedCorrections]
    corrected: dict[str, float]
    accounts: dict[str, _SavedAccount]
    topic_id: str
    siblings: int
    numberings: list[_SavedNumbering] = []


def encode_checkpoint(checkpoint: Checkpoint) -> bytearray:
    windowing, labelling, ledger = checkpoint.windowing, checkpoint.labelling, checkpoint.ledger
    saved = _Saved(
        offset=checkpoint.offset,
        replaces=checkpoint.replaces,
        open=_copy(windowing.open, list[_SavedLineage]),
        closed=_copy(windowing.closed, list[_SavedLineage]),
        next_sweep=windowing.next_sweep,
        tracks=[_saved_track(key, track) for key, track in labelling.tracks.items()],
        corrections=_copy(list(labelling.corrections.values()), list[_SavedCorrections]),
        corrected=ledger.corrected,
        accounts=_copy(ledger.accounts, dict[str, _SavedAccount]),
        topic_id=checkpoint.topic_id,
        siblings=checkpoint.siblings,
        numberings=_copy(windowing.numberings, list[_SavedNumbering]),
    )
    blob = bytearray([VERSION])
    msgspec.msgpack.Encoder().encode_into(saved, blob, -1)
    return blob


def decode_checkpoint(blob: bytes) -> Checkpoint:
    body = memoryview(blob)[1:]
    if blob[0] == 1:
        saved = _copy(migrate(body), _Saved)
    else:
        check_version("checkpoint", blob[0], VERSION)
        saved = msgspec.msgpack.decode(body, type=_Saved)
    lineages = _copy(saved.open, list[Lineage]), _copy(saved.closed, list[Lineage])
    labelling = LabellingState(
        {
            t.key: TrackState(t.model, t.context, _copy(t, Debouncer), _copy(t, Wear))
            for t in saved.tracks
        },
        {(each.stream, each.task): _copy(each, Corrections) for each in saved.corrections},
    )
    ledger = Ledger(OrderedDict(_copy(saved.accounts, dict[str, Account])), saved.corrected)
    windowing = WindowingState(
        *lineages, saved.next_sweep, _copy(saved.numberings, list[Numbering])
    )
    state = windowing, labelling, saved.replaces, ledger
    return Checkpoint(saved.offset, *state, saved.topic_id, saved.siblings)


def _saved_track(key: tuple[str, str, str], track: TrackState) -> _SavedTrackState:
    held = track.debouncer
    debounced = held.state, held.candidate, held.streak, held.since
    worn = track.wear.resting, track.wear.stirring
    return _SavedTrackState(key, track.model, track.context, *debounced, *worn)


def _copy(source: object, kind: type[T]) -> T:
    """Build a `kind` from the fields that have the same names in `source`."""
    return msgspec.convert(source, kind, from_attributes=True)
