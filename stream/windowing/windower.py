"""Chunks in, windows out, for any number of streams. Pure: time is whatever the caller says."""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import msgspec
from msgspec.structs import replace

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.messages.chunk import Chunk, StampedChunk
from physiostream.stream.messages.records import Phase
from physiostream.stream.windowing import notices
from physiostream.stream.windowing.intake import Intake
from physiostream.stream.windowing.lineage import Lineage, News
from physiostream.stream.windowing.quota import Limits, Quota
from physiostream.stream.windowing.routes import Route, find_routes
from physiostream.stream.windowing.stamps import SILENCE_SECONDS, Numbering, check_stamped
from physiostream.stream.windowing.track import Track, shape_of
from physiostream.stream.windowing.window import TrackEnd, Window

# Of one name's recordings: a live one and its backlog may be open, and a few more are remembered.
_MOST_OPEN, _MOST_KNOWN = 2, 4
# A recording that a restart has superseded waits this long, in case a second device is sending it.
_SUPERSEDED_SECONDS = 60


@dataclass(frozen=True)
class WindowingState:
    """All that a windower knows."""

    open: Sequence[Lineage] = field(default_factory=list)
    closed: Sequence[Lineage] = field(default_factory=list)
    next_sweep: float = 0.0
    numberings: Sequence[Numbering] = field(default_factory=list)


class _Flow(msgspec.Struct, gc=False):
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
        self._quota = Quota(self._limits, sum(lineage.weight for lineage in state.open))
        self._streams: dict[str, dict[str, Lineage]] = {}
        self._open = {(each.stream, each.name): each for each in state.open}
        self._closed = OrderedDict(((each.stream, each.name), each) for each in state.closed)
        self._flows: dict[tuple[str, str], _Flow] = {}
        """The recordings whose next chunk needs no judging if it follows the last."""
        self.next_sweep = state.next_sweep
        self._output: list[Window | TrackEnd] = []
        self._news: News = []
        self._numberings: dict[str, dict[str, Numbering]] = {}
        for each in state.numberings:
            self._numberings.setdefault(each.stream, {})[each.recording] = each
        for lineage in (*state.open, *state.closed):
            self._streams.setdefault(lineage.stream, {})[lineage.name] = lineage
            self._follow_new_models(lineage)

    def __len__(self) -> int:
        return len(self._open)

    def state(self) -> WindowingState:
        """The live state, not a copy."""
        lineages = list(self._open.values()), list(self._closed.values())
        numberings = [each for own in self._numberings.values() for each in own.values()]
        return WindowingState(*lineages, self.next_sweep, numberings)

    def lineages(self, stream: str) -> Collection[Lineage]:
        return self._streams.get(stream, {}).values()

    def room(self, stream: str, recording: str, index: int) -> tuple[int, float] | None:
        """Return the index and time before which chunks from `index` on would only add samples."""
        flow = self._flows.get((stream, recording))
        if flow is None or flow.intake.next != index or stream in self._numberings:
            return None
        intake, due = flow.intake, flow.intake.due
        for _, track in flow.tracks:
            due = min(due, intake.base + track.due)
        return due, intake.seen + self._limits.idle_seconds

    def take(self) -> list[Window | TrackEnd]:
        """Return, in order, what the chunks pushed since the last call have given."""
        output, self._output = self._output, []
        return output

    def take_news(self) -> News:
        news, self._news = self._news, []
        return news

    def push(self, stream: str, chunk: Chunk, now: float = 0.0, offset: int = 0) -> None:
        """Cut the windows that a chunk completes. One that raises `UserError` adds no sample."""
        if now >= self.next_sweep:
            self.sweep(now)
        flow = self._flows.get((stream, chunk.recording))
        if (
            flow is None
            or chunk.index != (intake := flow.intake).next
            or (chunk.layout is not intake.layout and chunk.layout != intake.layout)
            or now - intake.seen > self._limits.idle_seconds
            or chunk.end
        ):
            if isinstance(chunk, StampedChunk):
                self._number(stream, chunk, now, offset)
            else:
                self._admit(stream, chunk, now, offset)
        else:
            intake.seen = now
            self._feed(flow, chunk, offset)

    def sweep(self, now: float) -> None:
        """Close what has been silent for too long. A later chunk would do the same for its own."""
        if now >= self.next_sweep:
            self.next_sweep = now + self._limits.idle_seconds / 60
            for numbering in self.state().numberings:
                self._stop_waiting(numbering, now)
            for lineage in list(self._open.values()):
                if self._expire(lineage, now):
                    self._shelve(lineage)

    def forget(self, stream: str) -> None:
        self._numberings.pop(stream, None)
        for lineage in list(self.lineages(stream)):
            self._close_all(lineage)
            self._drop(lineage)

    def _feed(self, flow: _Flow, chunk: Chunk, offset: int) -> None:
        """Take new samples: the next ones, or some that fill a hole."""
        intake = flow.intake
        if chunk.index == intake.next and (shown := intake.extend(chunk, flow.width)):
            self._news.append(notices.wrong_rate(intake, shown))
        for route, track in flow.tracks:
            taken = chunk.data if route.as_sent else route.take(chunk)
            for span in track.push(route.grid, taken, chunk.index - intake.base):
                self._output.append(
                    Window(
                        intake.stream,
                        intake.recording,
                        route.grid,
                        route.names,
                        *span,
                        intake.origin,
                        offset,
                        intake.seen,
                    )
                )

    def _number(self, stream: str, chunk: StampedChunk, now: float, offset: int) -> None:
        self._routes(chunk.layout)
        check_stamped(chunk)
        if known := self._numberings.get(stream, {}).get(chunk.recording):
            self._stop_waiting(known, now)
        if stream not in self._numberings and len(self._numberings) >= self._limits.streams:
            raise UserError(f"over {self._limits.streams} streams of this partition send `times`")
        own = self._numberings.setdefault(stream, {})
        numbering = own.pop(chunk.recording, None) or Numbering(
            stream, chunk.recording, chunk.layout, offset
        )
        own[chunk.recording] = numbering
        if len(own) > _MOST_KNOWN:
            self._stop_waiting(next(iter(own.values())), float("inf"))
        numbering.seen, numbering.offset = now, offset
        for numbered in numbering.push(chunk):
            self.push(stream, numbered, now, offset)

    def _stop_waiting(self, numbering: Numbering, now: float) -> None:
        stream, silent = numbering.stream, now - numbering.seen
        try:
            for numbered in numbering.flush() if silent > SILENCE_SECONDS else ():
                self.push(stream, numbered, numbering.seen, numbering.offset)
        except UserError as error:
            self._news.append(notices.Notice(stream, str(error), numbering.offset))
        if silent > self._limits.idle_seconds:
            del self._numberings[stream][numbering.recording]
            if not self._numberings[stream]:
                del self._numberings[stream]

    def _admit(self, stream: str, chunk: Chunk, now: float, offset: int) -> None:
        """Take any chunk: find its recording, or hold it until that can be told."""
        key, routes = (stream, chunk.recording), self._routes(chunk.layout)
        lineage = self._open.get(key) or self._closed.get(key) or Lineage(*key, [])
        self._expire(lineage, now)
        for crowded in self._quota.reserve(lineage, routes, self.lineages(stream)):
            self._close_all(crowded)
        self._streams.setdefault(stream, {})[lineage.name] = self._open[key] = lineage
        self._closed.pop(key, None)
        self._flows.pop(key, None)
        # Stamped chunks have waited to be numbered, so their recording begins earlier in the log.
        waited = self._numberings.get(stream, {}).get(chunk.recording)
        first = waited.first_offset if waited else offset
        blank = Intake(*key, chunk.layout, began=chunk.time, offset=first, first_seen=now, seen=now)
        window = min(route.grid.sampling.length for route in routes)
        try:
            for placed in lineage.place(chunk, blank, window, self._news):
                self._take(lineage, placed, now, offset)
        finally:
            for surplus in [each for each in lineage.intakes if each.phase == "open"][_MOST_OPEN:]:
                self._close(surplus, "idle")
            del lineage.intakes[_MOST_KNOWN:]
            self._shelve(lineage)

    def _take(self, lineage: Lineage, chunk: Chunk, now: float, offset: int) -> None:
        intake = lineage.intakes[0]
        was_late = intake.dropped.get("late", 0)
        fills, rest = intake.sift(chunk)
        # A recording keeps its first rate when a device reports small changes in it.
        if (layout := chunk.layout).rate != intake.layout.rate:
            layout = replace(layout, rate=intake.layout.rate)
        routes = self._routes(layout)
        intake.layout, intake.seen, intake.phase = layout, now, "open"
        tracks = tuple((route, self._track(intake, route)) for route in routes)
        flow = _Flow(intake, 4 * len(layout.channels), tracks)
        for part in filter(None, (*fills, rest)):
            self._feed(flow, part, offset)
        if late := intake.dropped.get("late", 0) - was_late:
            self._news.append(notices.late(intake, late))
        if rest and rest.end:
            self._close(intake, "ended")
        elif not (lineage.stray or intake.superseded):
            self._flows[lineage.stream, lineage.name] = flow

    def _track(self, intake: Intake, route: Route) -> Track:
        """No window may mix the samples of different channels."""
        track = intake.tracks.get(route.name)
        if track is None:
            track = intake.tracks[route.name] = Track(route.channels, shape_of(route.grid.task))
        elif track.channels != route.channels:
            self._end_track(intake, route.name)
            track.channels = route.channels
        return track

    def _end_track(self, intake: Intake, task: str) -> None:
        intake.tracks[task].clear()
        self._output.append(TrackEnd(intake.stream, intake.recording, task))

    def _close(self, intake: Intake, phase: Phase) -> None:
        if intake.phase == "open":
            intake.phase = "restarted" if intake.superseded else phase
            for task in intake.tracks:
                self._end_track(intake, task)
            self._news.append(intake)
            if intake.taken and not intake.has_windows:
                self._news.append(notices.too_short(intake))

    def _close_all(self, lineage: Lineage) -> None:
        self._expire(lineage, float("inf"))
        self._shelve(lineage)

    def _expire(self, lineage: Lineage, now: float) -> bool:
        """Return whether anything was closed."""
        idle, before = self._limits.idle_seconds, (lineage.stray, len(self._news))
        if lineage.stray and now - lineage.stray.intake.seen > idle:
            lineage.settle(None, self._news)
        for intake in lineage.intakes:
            if now - intake.seen > (min(idle, _SUPERSEDED_SECONDS) if intake.superseded else idle):
                self._close(intake, "idle")
        return before != (lineage.stray, len(self._news))

    def _shelve(self, lineage: Lineage) -> None:
        """Move a lineage among the closed ones, if nothing of it is open."""
        key = lineage.stream, lineage.name
        if lineage.intakes[0].phase != "open":
            self._flows.pop(key, None)
        if lineage.is_open or not self._open.pop(key, None):
            return
        self._quota.release(lineage)
        self._closed[key] = lineage
        names = self._streams[lineage.stream]
        names[lineage.name] = names.pop(lineage.name)
        if len(names) > self._limits.closed_a_stream:
            # A name that has given no window can be used again without harm, so those go first.
            closed = sorted((each for each in names.values() if not each.weight), key=_has_windows)
            for each in closed[: -self._limits.closed_a_stream]:
                self._drop(each)
        if len(self._closed) > self._limits.closed:
            self._drop(next(iter(self._closed.values())))

    def _drop(self, lineage: Lineage) -> None:
        if self._closed.pop((lineage.stream, lineage.name), None):
            del self._streams[lineage.stream][lineage.name]
            if not self._streams[lineage.stream]:
                del self._streams[lineage.stream]

    def _follow_new_models(self, lineage: Lineage) -> None:
        """Window numbers mean nothing under another window or hop: go on as a new recording."""
        for at, intake in enumerate(lineage.intakes):
            served = intake.tracks.keys() & self._tasks
            if any(intake.tracks[name].shape != shape_of(self._tasks[name]) for name in served):
                anew = replace(intake, base=intake.next, holes=(), taken=0, dropped={}, tracks={})
                anew.recording, lineage.intakes[at] = lineage.next_name(), anew
                self._close(intake, "restarted")
        if stray := lineage.stray:
            try:
                for chunk in stray.chunks:
                    self._routes(chunk.layout)
            except UserError:
                lineage.settle(None, self._news)


def _has_windows(lineage: Lineage) -> bool:
    return bool(lineage.restarts) or lineage.intakes[0].has_windows
