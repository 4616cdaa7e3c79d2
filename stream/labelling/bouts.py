"""A track's labels as bouts: what summaries, exports, plots and event scores are made from."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

from physiostream.model.task import Task
from physiostream.stream.labelling.events import Debouncer
from physiostream.stream.labelling.wear import UNWORN_SECONDS
from physiostream.stream.messages.records import Label, Status


@dataclass(slots=True)
class Bout:
    """Windows in a row with one status and label. Times are seconds into the file."""

    start: float
    end: float
    status: Status
    label: str | None
    windows: int = 0
    confidence: float | None = None
    """The label's mean probability."""
    raised: float | None = None
    """For an alarm: the end of the window that confirmed it."""
    channels: tuple[str, ...] = ()
    """For an alarm: those that its event names."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Bouts:
    """Grows with the changes of label, not with the windows.

    A bout of the task's alarm is exactly an event, as a worker publishes it: it takes in the lulls
    that do not end the event, and windows too few to begin one count as another class.
    """

    def __init__(self, task: Task, offset: float = 0) -> None:
        self._task, self._offset = task, offset
        self._overlap = lead_of(task)
        self._calm = next(name for name in task.classes if name != task.alarm)
        self._debouncer, self._labelled = Debouncer(), 0
        self._unsettled: list[Label] = []
        self._bouts: list[Bout] = []
        self.withheld: Counter[str] = Counter()
        """Windows by status."""

    def add(self, label: Label) -> None:
        if label.label is None:
            self.withheld[label.status] += label.windows
        alarm, debouncer = self._task.alarm, self._debouncer
        if alarm is None:
            self._extend(label, label.label)
            return
        was_alarmed, event = debouncer.state == alarm, debouncer.push(self._task, label)
        self._unsettled.append(label)
        while self._unsettled and not (
            debouncer.candidate and self._unsettled[0].start >= debouncer.since
        ):
            each = self._unsettled.pop(0)
            changed = event is not None and each.start >= event.start
            self._settle(each, alarmed=debouncer.state == alarm if changed else was_alarmed)
        if event and event.state == alarm:
            self._bouts[-1].raised = self._offset + label.end
            self._bouts[-1].channels = tuple(event.channels or ())

    def finish(self) -> list[Bout]:
        """Return them all, once the last label has been added."""
        for label in self._unsettled:
            self._settle(label, alarmed=self._debouncer.state == self._task.alarm)
        self._unsettled = []
        return self._bouts

    def so_far(self) -> list[Bout]:
        """Return what `finish` would, and go on taking labels."""
        twin = copy(self)
        twin._bouts = self._bouts[:-1] + [replace(bout) for bout in self._bouts[-1:]]
        return twin.finish()

    def _settle(self, label: Label, *, alarmed: bool) -> None:
        alarm = self._task.alarm
        self._extend(
            label, alarm if alarmed else self._calm if label.label == alarm else label.label
        )

    def _extend(self, label: Label, name: str | None) -> None:
        bouts, status = self._bouts, "ok" if name else label.status
        if not bouts or (bouts[-1].label, bouts[-1].status) != (name, status):
            start = self._offset + label.start
            if bouts:
                bouts[-1].end = start = start + self._overlap
            bouts.append(Bout(start, start, "ok" if name else label.status, name))
            self._labelled = 0
            if status == "unworn":
                self._backdate(start - UNWORN_SECONDS)
        bout = bouts[-1]
        bout.end = self._offset + label.end
        bout.windows += label.windows
        if name and label.probabilities:
            self._labelled += 1
            mean = bout.confidence or 0
            bout.confidence = mean + (label.probabilities[name] - mean) / self._labelled

    def _backdate(self, since: float) -> None:
        """The hour that showed a sensor to be unworn is part of the last bout too."""
        bouts, unworn = self._bouts, self._bouts.pop()
        while bouts and bouts[-1].start > since - self._task.window_seconds:
            unworn.start, unworn.windows = bouts[-1].start, unworn.windows + bouts.pop().windows
        if bouts and bouts[-1].end > since:
            moved = round((bouts[-1].end - since) / self._task.hop_seconds)
            bouts[-1].end = unworn.start = since
            bouts[-1].windows, unworn.windows = bouts[-1].windows - moved, unworn.windows + moved
        bouts.append(unworn)


def lead_of(task: Task) -> float:
    """Return how far into a window its part of a bout begins.

    Where windows overlap, a change lies midway through the overlap. Events keep their start.
    """
    return 0 if task.alarm else (task.window_seconds - task.hop_seconds) / 2


def alarms_of(task: Task, bouts: Sequence[Bout]) -> list[Bout]:
    return [bout for bout in bouts if task.alarm and bout.label == task.alarm]


def between(bouts: Sequence[Bout], start: float, end: float) -> list[Bout]:
    """Return the parts of these bouts, which are in order, that lie between two times."""
    first = bisect_right(bouts, start, key=lambda bout: bout.end)
    stop = bisect_left(bouts, end, key=lambda bout: bout.start)
    return [
        replace(bout, start=max(bout.start, start), end=min(bout.end, end))
        for bout in bouts[first:stop]
    ]
