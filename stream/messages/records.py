"""The JSON records besides chunks."""

import hashlib
import re
from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import quote

import msgspec

VERSION = 1
CHECKPOINT_SECONDS = 70
"""A worker saves a partition's state, and reports its recordings, at least this often."""
_PLAIN = re.compile(r"[A-Za-z0-9_.~-]*").fullmatch

Status: TypeAlias = Literal["ok", "gap", "flat", "clipped", "noisy", "unfamiliar", "unworn"]
Phase: TypeAlias = Literal["open", "ended", "idle", "restarted"]
Loss: TypeAlias = Literal["repeated", "late", "unplaced", "unfinished", "refused"]
"""Why samples are in no window. docs/messages.md says what each means."""


class Plain(msgspec.Struct, gc=False):
    def to_dict(self) -> dict[str, Any]:
        """Return the record's JSON as dictionaries, lists, strings and numbers."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields


class Atom(msgspec.Struct, frozen=True):
    """A reference window that ANCR mixed in."""

    weight: float
    label: str
    source: str


class Evidence(msgspec.Struct, frozen=True):
    """Why a window got its label: what each class left unexplained, and the heaviest atoms."""

    residuals: dict[str, float]
    atoms: list[Atom]


class Label(Plain, omit_defaults=True, gc=False):
    """The record of one window, or of a run of wholly missing ones."""

    id: str
    stream: str
    recording: str
    task: str
    window: int
    start: float
    """Seconds into the recording, like `end`."""
    end: float
    time: float | None
    """Unix time of `end`; None when the chunks carry no time."""
    status: Status
    label: str | None
    probabilities: dict[str, float] | None
    model: str
    coverage: float
    """The share of the window's samples that arrived."""
    version: int
    windows: int = 1
    """More than one only for a run of wholly missing windows."""
    channels: list[str] | None = None
    """On an alarm of a task that reads every channel: those that show it, strongest first."""
    dropped: dict[str, Status] | None = None
    """For such a task: the channels that were left out of this window, and why."""
    revision: str | None = None
    """Names the stream's corrections, when it has any."""
    evidence: Evidence | None = None
    embedding: list[float] | None = None


class Event(Plain, omit_defaults=True):
    """A debounced change of state. A state is a class, or `unknown` while no label is `ok`."""

    id: str
    stream: str
    recording: str
    task: str
    window: int
    """The window that confirmed the change."""
    state: str
    previous: str | None
    start: float
    """Seconds into the recording at which the new state began."""
    time: float | None
    """Unix time of the end of the confirming window."""
    version: int
    channels: list[str] | None = None
    """Those of the confirming window's label."""


class Correction(Plain, omit_defaults=True, forbid_unknown_fields=True):
    """A record on `feedback`. `undo` needs no label; `erase` needs only the task."""

    task: str
    recording: str = "default"
    window: Annotated[int, msgspec.Meta(ge=0, le=2**62)] | None = None
    label: str | None = None
    action: Literal["correct", "undo", "erase"] = "correct"
    version: int = VERSION


class Rejection(Plain):
    """A message that could not be used, and where it lies."""

    reason: str
    stream: str | None
    topic: str
    partition: int
    offset: int
    version: int = VERSION
    time: float | None = None
    """When the broker took the message."""
    skipped: int = 0
    """How many of the stream's rejections before this one were only counted."""


class Bookmark(msgspec.Struct, frozen=True):
    """Where to start reading a topic: at an offset, or else at a time."""

    topic: str
    partition: int
    offset: int | None
    time: float


class CorrectionsHeld(msgspec.Struct, frozen=True):
    revision: str
    models: dict[str, int]
    """How many were made under each model. They apply under that model alone."""
    windows: list[tuple[str, int, str, str]] = []
    """The recording, window, label and model of each, oldest first."""


class RecordingState(Plain, kw_only=True, gc=False):
    """A record on `recordings`. One with no recording and task tells of a stream's rejections."""

    stream: str
    recording: str | None = None
    task: str | None = None
    state: Phase | None = None
    rate: float | None = None
    first_index: int = 0
    """The device's index of sample 0."""
    counter: int = 0
    """The index at which the device's counter has wrapped, if it has."""
    first_time: float | None = None
    last_time: float | None = None
    """By the device's clock, like `first_time`."""
    first_seen: float | None = None
    last_seen: float
    """By the broker's clock, like `first_seen`."""
    windows: int = 0
    taken: int = 0
    waiting: int = 0
    """Those of `taken` that are not in a window yet."""
    held: int = 0
    """Samples under this name that fit no recording so far."""
    dropped: dict[Loss, int]
    rejections: int = 0
    last_rejection: Rejection | None = None
    model: str | None = None
    corrections: CorrectionsHeld | None = None
    samples: Bookmark | None = None
    labels: Bookmark | None = None
    version: int = VERSION


class Heartbeat(Plain):
    """A record on `workers`."""

    worker: str
    time: float
    stopped: bool
    partitions: int
    lag: int
    models: dict[str, str]
    version: int = VERSION


class Seen(msgspec.Struct):
    """A record on `seen`: someone has seen a stream's alarms that were published up to `time`."""

    stream: str
    task: str
    time: float
    version: int


class Grant(msgspec.Struct):
    """A record on `tokens`, under the token's hash: what it opens, and until when."""

    stream: str
    expires: float | None
    version: int


def token_key(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest().encode()


def stream_prefix(stream: str) -> str:
    """How the stream's ids begin."""
    return f"{_escape(stream)}/"


def track_id(stream: str, recording: str, task: str) -> str:
    return f"{_escape(stream)}/{_escape(recording)}/{_escape(task)}"


def label_id(stream: str, recording: str, task: str, window: int) -> str:
    return f"{track_id(stream, recording, task)}/{window}"


def _escape(part: str) -> str:
    return part if _PLAIN(part) else quote(part, safe="")
