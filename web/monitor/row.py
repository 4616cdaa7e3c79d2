"""How one stream and task stands. Every time here is by the broker's clock."""

import re
from functools import lru_cache
from typing import Any, Literal, TypeAlias, get_args

import msgspec

from physiostream.stream.messages.records import (
    CHECKPOINT_SECONDS,
    Event,
    Label,
    RecordingState,
    Rejection,
)

RECENT_WINDOWS = 40

Condition: TypeAlias = Literal["alarm", "unseen", "rejected", "signal", "silent", "ok", "ended"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)
"""Worst first."""

_MOST_RECORDINGS = 256
# Labels whose chunks came within this time of each other came at once.
_AT_ONCE_SECONDS = 0.5
_LONGEST_PACE_SECONDS = 120
_ON_TIME_SECONDS = 120
_REPORT_SECONDS = CHECKPOINT_SECONDS + 5
_NUMBER = re.compile(r"\d+")
# Rows then share one string a state, instead of holding forty of their own.
_shared = lru_cache(maxsize=1024)(str)


class Row(msgspec.Struct, gc=False):
    stream: str
    task: str
    """Empty in the row of a stream's rejections."""
    alarm: str | None = None
    order: str = ""
    recordings: dict[str, RecordingState] = {}
    """The one that was reported last comes last."""
    recording: str | None = None
    """The one that says how the stream is now."""
    label: Label | None = None
    received: float = 0.0
    """When its latest window came, or before that its latest chunk."""
    published: float = 0.0
    partition: int = 0
    """Of its labels."""
    recent: list[str] = []
    silent_at: float = 0.0
    burst: tuple[float, float, float] = (0, 0, 0)
    """When labels last came at once, where they began, and how long the burst before was."""
    alarmed: Label | None = None
    """The latest alarm label, while it is in the latest burst or its event lasts."""
    in_event: bool = False
    raised: tuple[float, str, int] | None = None
    """When the latest alarm was published, and its recording and window."""
    seen: float = 0.0
    rejection: Rejection | None = None

    def __post_init__(self) -> None:
        name = _NUMBER.sub(lambda digits: digits[0].zfill(12), self.stream.casefold())
        self.order = f"{name}\0{self.task}"

    @property
    def phase(self) -> str:
        state = self.recordings.get(self.recording or "")
        # A recording that had ended may go on, and its labels tell before its state does.
        stale = state is None or (self.label and self.label.window >= state.windows)
        return "open" if stale or state is None else state.state or "open"

    def take_label(self, label: Label, received: float, published: float, partition: int) -> None:
        last = self.label
        if last and label.recording == self.recording:
            if label.window <= last.window:
                self._begin(label.recording)
        elif label.recording == self.recording or self._gives_way(label.time, received):
            self._begin(label.recording)
        else:
            return
        began, start, before = self.burst
        if received - began > _AT_ONCE_SECONDS:
            self.burst = began, start, before = (
                received,
                label.start,
                (last.end - start if last and self.label else 0),
            )
            self.alarmed = self.alarmed if self.in_event else None
        # A device that sends 15 s at a time is not silent in between.
        pace = min(max(before, label.end - start), _LONGEST_PACE_SECONDS)
        window = (label.end - label.start) / label.windows
        self.silent_at = received + max(10, 2 * (pace if label.windows == 1 else window) + 5)
        # A row is small whatever the worker was asked to publish.
        label.evidence = label.embedding = None
        self.label, self.received, self.published, self.partition = (
            label,
            received,
            published,
            partition,
        )
        if label.label and label.label == self.alarm:
            self.alarmed = label
        self.recent.append(_shared(label.label or f"!{label.status}"))
        del self.recent[:-RECENT_WINDOWS]

    def take_event(self, event: Event, published: float) -> None:
        if event.recording == self.recording:
            self.in_event = event.state == self.alarm
        if event.state == self.alarm and (self.raised or (0, "", 0))[1:] != (
            event.recording,
            event.window,
        ):
            self.raised = published, event.recording, event.window

    def take_state(self, state: RecordingState, window_seconds: float) -> None:
        name = state.recording or ""
        self.recordings.pop(name, None)
        self.recordings[name] = state
        if len(self.recordings) > _MOST_RECORDINGS:
            del self.recordings[next(iter(self.recordings))]
        newer = state.last_seen > self.received and self._gives_way(
            state.last_time, state.last_seen
        )
        if name != self.recording and (self.recording is None or newer):
            self._begin(name)
        if name == self.recording and self.label is None:
            self.received = state.last_seen
            self.silent_at = state.last_seen + _REPORT_SECONDS + window_seconds

    def condition(self, now: float) -> Condition:
        if self.rejection:
            return "rejected"
        live = now <= self.silent_at and self.phase != "ended"
        if live and self.alarmed:
            return "alarm"
        if (self.raised or self.alarmed) and self.unseen(live):
            return "unseen"
        if not live:
            return "ended" if self.phase == "ended" else "silent"
        return "signal" if self.label and self.label.status != "ok" else "ok"

    def unseen(self, live: bool) -> tuple[float, str, int] | None:
        """Return the latest alarm, like `raised`, if nobody has seen it."""
        label, raised = self.alarmed, self.raised
        # An event counts once while it lasts. Falling silent in it is news again.
        if label and not (live and raised and raised[1] == label.recording and self.in_event):
            raised = max(raised or (0, "", 0), (self.published, label.recording, label.window))
        return raised if raised and raised[0] > self.seen else None

    def shown(self, now: float) -> tuple[str, Label | None]:
        """Return its status, and its label. An old label says nothing about the present."""
        if self.rejection:
            return "rejected", None
        if self.phase == "ended":
            return "ended", None
        if now > self.silent_at:
            return "silent", None
        label = self.alarmed or self.label
        return (label.status, label) if label else ("starting", None)

    def describe(self, now: float) -> dict[str, Any]:
        status, label = self.shown(now)
        unseen = self.unseen(live=label is not None)
        name, time = label and label.label, self.label.time if self.label else None
        return {
            "stream": self.stream,
            "task": self.task,
            "recording": self.recording,
            "condition": self.condition(now),
            "status": status,
            "label": name,
            "confidence": (label.probabilities or {}).get(name) if label and name else None,
            "age": now - self.received,
            "recent": self.recent[:] if label else [],
            "recorded": None if _on_time(time, self.received) else time,
            "reason": self.rejection and self.rejection.reason,
            "unseen": unseen
            and {
                "alarm": self.alarm,
                "age": now - unseen[0],
                "time": unseen[0],
                "recording": unseen[1],
                "window": unseen[2],
            },
        }

    def listed(self) -> list[dict[str, Any]]:
        """Return its recordings, the latest first."""
        states = sorted(self.recordings.values(), key=lambda each: -(each.first_seen or 0))
        found = [
            {
                "name": each.recording,
                "state": each.state,
                "began": each.first_time or each.first_seen,
                "restart": bool(re.search(r"~\d+$", each.recording or "")),
            }
            for each in states
        ]
        unreported = {"name": self.recording, "state": "open", "began": None, "restart": False}
        return [unreported] * (self.recording not in self.recordings) + found

    def _begin(self, recording: str) -> None:
        self.raised = self.unseen(live=False) or self.raised
        self.recording, self.label, self.alarmed, self.in_event = recording, None, None, False
        self.recent, self.burst = [], (0, 0, 0)

    def _gives_way(self, time: float | None, received: float) -> bool:
        """Whether another recording says more about the present, as an upload does not."""
        state = self.recordings.get(self.recording or "")
        own = self.label.time if self.label else state.last_time if state else None
        if self.recording is None or self.phase != "open":
            return received >= self.received
        if _on_time(own, self.received):
            return _on_time(time, received) and received >= self.received
        return _on_time(time, received) or (time or 0) >= (own or 0) or received > self.silent_at


def _on_time(time: float | None, received: float) -> bool:
    return time is None or abs(received - time) < _ON_TIME_SECONDS
