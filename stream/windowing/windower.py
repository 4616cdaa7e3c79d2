"""Chunks in, windows out, for any number of streams. Pure: time is whatever the caller says."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import msgspec

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.windowing.intake import Intake
from physiostream.stream.windowing.quota import Limits, Quota
from physiostream.stream.windowing.routes import RATE_TOLERANCE, Route, find_routes
from physiostream.stream.windowing.track import Track, shape_of
from physiostream.stream.windowing.window import TrackEnd, Window


@dataclass(frozen=True)
class WindowingState:
    """All that a windower knows."""

    open: Sequence[Intake] = field(default_factory=list)
    closed: Sequence[Intake] = field(default_factory=list)
    next_sweep: float = 0.0


class _Open(msgspec.Struct, gc=False):
    """An open recording, with what each of its chunks needs at hand."""

    intake: Intake
    width: int
    tracks: tuple[tuple[Route, Track], ...]


class Windower:
    def __init__(
        self,
        tasks: Iterable[Task],
        default_task: str,
        limits: Limits | None = None,
        state: WindowingState | None = None,
    ) -> None:
        state = state or WindowingState()
        self._limits = limits or Limits()
        self._tasks = {task.name: task for task in tasks}
        self._routes = lru_cache(maxsize=256)(partial(find_routes, self._tasks, default_task))
        self._quota = Quota(self._limits, sum(intake.weight for intake in state.open))
        self._open: dict[tuple[str, str], _Open] = {}
        self._closed = OrderedDict(((each.stream, each.name), each) for each in state.closed)
        self._next_sweep = state.next_sweep
        self._output: list[Window | TrackEnd] = []
        for intake in (*state.open, *state.closed):
            self._follow_new_models(intake)
        for intake in state.open:
            try:
                self._hold_open(intake, self._routes(intake.layout))
            except UserError:
                # Today's models cannot serve it. Its next chunk is rejected with the reason.
                self._close(intake)

    def __len__(self) -> int:
        return len(self._open)

    def state(self) -> WindowingState:
        """The live state, not a copy."""
        intakes = [each.intake for each in self._open.values()]
        return WindowingState(intakes, list(self._closed.values()), self._next_sweep)

    def take(self) -> list[Window | TrackEnd]:
        """Return, in order, what the chunks pushed since the last call have given."""
        output, self._output = self._output, []
        return output

    def push(self, stream: str, chunk: Chunk, now: float = 0.0) -> None:
        """Cut the windows that a chunk completes. One that raises `UserError` adds no sample."""
        if now >= self._next_sweep:
            self._close_idle(now)
        opened = self._open.get((stream, chunk.recording))
        if (
            opened is None
            or chunk.index != (intake := opened.intake).next
            or (chunk.layout is not intake.layout and chunk.layout != intake.layout)
            or now - intake.seen > self._limits.idle_seconds
            or (intake.restarts and intake.predates_restart(chunk))
        ):
            opened = self._admit(stream, chunk, now)
            if opened is None:
                return
        intake = opened.intake
        intake.seen = now
        intake.note(chunk, opened.width)
        for route, track in opened.tracks:
            taken = chunk.data if route.as_sent else route.take(chunk)
            for span in track.push(route.grid, taken, chunk.index - intake.base):
                window = Window(
                    stream, intake.recording, route.grid, route.names, *span, intake.origin
                )
                self._output.append(window)
        if chunk.end:
            self._close(intake)

    def _admit(self, stream: str, chunk: Chunk, now: float) -> _Open | None:
        """Find or open the chunk's recording and fit it to the layout; None for a repeat."""
        key = stream, chunk.recording
        self._routes(chunk.layout)
        known = self._open[key].intake if key in self._open else self._closed.get(key)
        if known and key in self._open and now - known.seen > self._limits.idle_seconds:
            self._close(known)
        intake = known or Intake(stream, chunk.recording, chunk.recording, chunk.layout)
        verdict = intake.judge(chunk) if known else "continues"
        if verdict == "restarts":
            intake = intake.successor(chunk, base=0)
        elif verdict == "changes rate":
            intake = intake.successor(chunk, base=chunk.index)
        elif verdict == "stale":
            return None
        elif chunk.index + chunk.length <= intake.next:
            if key not in self._open or chunk.layout != intake.layout:
                return None
            # A repeat of an earlier last chunk must not close what has been reopened since.
            if chunk.end and chunk.index + chunk.length < intake.next:
                return None

        layout = _at_rate(chunk.layout, intake.layout.rate)
        routes, replaced = self._routes(layout), None if intake is known else known
        self._quota.reserve(intake, routes, freeing=replaced.weight if replaced else 0)
        if replaced:
            self._close(replaced)
        if intake.next < 0:
            intake.began = chunk.time
        intake.layout = layout
        self._closed.pop(key, None)
        return self._hold_open(intake, routes)

    def _hold_open(self, intake: Intake, routes: Sequence[Route]) -> _Open:
        """Give each route a track. No window may mix the samples of different channels."""
        for route in routes:
            track = intake.tracks.get(route.name)
            if track is None:
                intake.tracks[route.name] = Track(route.channels, shape_of(route.grid.task))
            elif track.channels != route.channels:
                track.channels = route.channels
                self._end_track(intake, route.name)
        tracks = tuple((route, intake.tracks[route.name]) for route in routes)
        opened = _Open(intake, 4 * len(intake.layout.channels), tracks)
        self._open[intake.stream, intake.name] = opened
        return opened

    def _end_track(self, intake: Intake, task: str) -> None:
        """Drop the track's samples, and keep its place on the grid."""
        intake.tracks[task].buffer = bytearray()
        self._output.append(TrackEnd(intake.stream, intake.recording, task))

    def _close(self, intake: Intake) -> None:
        key = intake.stream, intake.name
        self._open.pop(key, None)
        self._closed[key] = intake
        self._quota.release(intake)
        for task in intake.tracks:
            self._end_track(intake, task)
        if len(self._closed) > self._limits.closed:
            self._closed.popitem(last=False)

    def _close_idle(self, now: float) -> None:
        idle = self._limits.idle_seconds
        self._next_sweep = now + idle / 60
        for intake in [
            each.intake for each in self._open.values() if now - each.intake.seen > idle
        ]:
            self._close(intake)

    def _follow_new_models(self, intake: Intake) -> None:
        """Window numbers mean nothing under another window or hop: go on as a new recording."""
        served = intake.tracks.keys() & self._tasks
        if any(intake.tracks[name].shape != shape_of(self._tasks[name]) for name in served):
            for task in intake.tracks:
                self._end_track(intake, task)
            intake.restarts += 1
            intake.recording, intake.base = f"{intake.name}~{intake.restarts}", intake.next
            intake.tracks = {}


def _at_rate(layout: Layout, rate: float) -> Layout:
    """Hold a recording to its first rate when a device reports small changes in it."""
    if layout.rate != rate and abs(layout.rate / rate - 1) <= RATE_TOLERANCE:
        return msgspec.structs.replace(layout, rate=rate)
    return layout
