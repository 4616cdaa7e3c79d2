"""Chunks in, windows out, for any number of streams. Pure: time is whatever the caller says."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import msgspec

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.messages.edits import Corrections, Edit, apply_edit
from physiostream.stream.windowing.feed import HEAD_BYTES, Feed
from physiostream.stream.windowing.grid import Grid
from physiostream.stream.windowing.routes import RATE_TOLERANCE, Route, find_routes
from physiostream.stream.windowing.track import Memory, Track, shape_of

_BYTES_A_STREAM = 16_384


@dataclass(frozen=True)
class Limits:
    """For one windower, and so for one partition."""

    idle_seconds: float = 3600
    streams: int = 32_768
    """Open recordings. One whose windows hold over 16 KB of samples counts as several."""
    closed: int = 4096
    """Closed recordings remembered, so that their repeats and restarts are recognised."""


class Window(msgspec.Struct, gc=False):
    """A window's raw samples; or, with none, a run of `count` wholly missing windows."""

    stream: str
    recording: str
    grid: Grid
    number: int
    count: int
    raw: bytes
    origin: float | None
    memory: Memory
    corrections: Corrections | None


class State(msgspec.Struct):
    """All that a windower knows, as a checkpoint stores it."""

    open: list[Feed] = []
    closed: list[Feed] = []
    corrections: list[Corrections] = []
    next_sweep: float = 0.0


class _Open(msgspec.Struct, gc=False):
    """An open feed, with what each of its chunks needs at hand."""

    feed: Feed
    width: int
    lanes: tuple[tuple[Route, Track], ...]

    @classmethod
    def of(cls, feed: Feed, routes: Sequence[Route]) -> "_Open":
        feed.fit_tracks(routes)
        lanes = tuple((route, feed.tracks[route.name]) for route in routes)
        return cls(feed, 4 * len(feed.layout.channels), lanes)


class Windower:
    def __init__(
        self,
        tasks: Iterable[Task],
        default_task: str,
        limits: Limits | None = None,
        state: State | None = None,
    ) -> None:
        state = state or State()
        self._limits = limits or Limits()
        self._tasks = {task.name: task for task in tasks}
        self._routes = lru_cache(maxsize=256)(partial(find_routes, self._tasks, default_task))
        self._open: dict[tuple[str, str], _Open] = {}
        self._closed = OrderedDict(((feed.stream, feed.name), feed) for feed in state.closed)
        self._corrections = {(held.stream, held.task): held for held in state.corrections}
        self._next_sweep = state.next_sweep
        self._weight = sum(feed.weight for feed in state.open)
        for feed in (*state.open, *state.closed):
            self._follow_new_models(feed)
        for feed in state.open:
            key = feed.stream, feed.name
            try:
                self._open[key] = _Open.of(feed, self._routes(feed.layout))
            except UserError:
                # Today's models cannot serve it. Its next chunk is rejected with the reason.
                self._open[key] = _Open.of(feed, ())
                self._close(feed)

    def __len__(self) -> int:
        return len(self._open)

    def state(self) -> State:
        """The live state, not a copy. It is whole only once every window cut has been labelled."""
        feeds = [entry.feed for entry in self._open.values()], list(self._closed.values())
        return State(*feeds, list(self._corrections.values()), self._next_sweep)

    def push(self, stream: str, chunk: Chunk, now: float = 0.0) -> Sequence[Window]:
        """Return the windows that a chunk completes. One that raises `UserError` adds nothing."""
        if now >= self._next_sweep:
            self._close_idle(now)
        index, data = chunk.index, chunk.data
        entry = self._open.get((stream, chunk.recording))
        if (
            entry is None
            or index != (feed := entry.feed).next
            or (chunk.layout is not feed.layout and chunk.layout != feed.layout)
            or now - feed.seen > self._limits.idle_seconds
            or (feed.restarts and feed.predates_restart(chunk))
        ):
            entry = self._admit(stream, chunk, now)
            if entry is None:
                return ()
        feed = entry.feed
        feed.seen, stop = now, index + len(data) // entry.width
        if index < HEAD_BYTES and len(feed.head) == index * entry.width:
            feed.head += data[: HEAD_BYTES - len(feed.head)]
        if stop > feed.next:
            feed.next = stop
            if chunk.time is not None or feed.last_time is None:
                feed.last_index, feed.last_time = index, chunk.time

        windows: Sequence[Window] = ()
        for route, track in entry.lanes:
            taken = data if route.as_sent else route.take(chunk)
            if spans := track.push(route.grid, taken, index - feed.base):
                where = stream, feed.recording, route.grid
                shared = feed.origin, track.memory, self._corrections.get((stream, route.name))
                windows = [*windows, *(Window(*where, *span, *shared) for span in spans)]
        if chunk.end:
            self._close(feed)
        return windows

    def edit(self, stream: str, edit: Edit) -> None:
        """Change a stream's corrections, for every window cut from now on."""
        key = stream, edit.task
        if corrections := apply_edit(self._corrections.pop(key, None), stream, edit):
            self._corrections[key] = corrections

    def _admit(self, stream: str, chunk: Chunk, now: float) -> _Open | None:
        """Find or open the chunk's feed and fit it to the chunk's layout; None for a repeat."""
        key = stream, chunk.recording
        self._routes(chunk.layout)
        known = self._open[key].feed if key in self._open else self._closed.get(key)
        if known and key in self._open and now - known.seen > self._limits.idle_seconds:
            self._close(known)
        feed = known or Feed(stream, chunk.recording, chunk.recording, chunk.layout)
        verdict = feed.judge(chunk) if known else "continues"
        if verdict == "restarts":
            feed = feed.successor(chunk, base=0)
        elif verdict == "changes rate":
            feed = feed.successor(chunk, base=chunk.index)
        elif verdict == "stale":
            return None
        elif chunk.index + chunk.length <= feed.next:
            if key not in self._open or chunk.layout != feed.layout:
                return None
            # A repeat of an earlier last chunk must not close what has been reopened since.
            if chunk.end and chunk.index + chunk.length < feed.next:
                return None

        layout = _at_rate(chunk.layout, feed.layout.rate)
        routes = self._routes(layout)
        self._reserve(key, feed, routes)
        if feed.next < 0:
            feed.began = chunk.time
        feed.layout = layout
        self._closed.pop(key, None)
        entry = self._open[key] = _Open.of(feed, routes)
        return entry

    def _reserve(self, key: tuple[str, str], feed: Feed, routes: Sequence[Route]) -> None:
        size = sum(route.grid.length * route.grid.width for route in routes)
        weight = max(feed.weight, -(-size // _BYTES_A_STREAM))
        extra = weight - (self._open[key].feed.weight if key in self._open else 0)
        if extra > 0 and self._weight + extra > self._limits.streams:
            raise UserError(
                f"too many streams: this partition is at its limit of {self._limits.streams}; "
                "end finished recordings, or raise --max-streams"
            )
        self._weight += extra
        feed.weight = weight

    def _close(self, feed: Feed) -> None:
        key = feed.stream, feed.name
        self._closed[key] = self._open.pop(key).feed
        self._weight -= feed.weight
        feed.weight = 0
        for track in feed.tracks.values():
            track.forget()
        if len(self._closed) > self._limits.closed:
            self._closed.popitem(last=False)

    def _close_idle(self, now: float) -> None:
        idle = self._limits.idle_seconds
        self._next_sweep = now + idle / 60
        for feed in [entry.feed for entry in self._open.values() if now - entry.feed.seen > idle]:
            self._close(feed)

    def _follow_new_models(self, feed: Feed) -> None:
        """Window numbers mean nothing under another window or hop: go on as a new recording."""
        served = feed.tracks.keys() & self._tasks
        if any(feed.tracks[name].shape != shape_of(self._tasks[name]) for name in served):
            feed.restarts += 1
            feed.recording, feed.base = f"{feed.name}~{feed.restarts}", feed.next
            feed.tracks = {}


def _at_rate(layout: Layout, rate: float) -> Layout:
    """Hold a recording to its first rate when a device reports small changes in it."""
    if layout.rate != rate and abs(layout.rate / rate - 1) <= RATE_TOLERANCE:
        return msgspec.structs.replace(layout, rate=rate)
    return layout
