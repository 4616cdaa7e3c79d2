"""Every stream's row, and the overview made of them. Knows no Kafka."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Mapping
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from physiostream.model.task import Task
from physiostream.stream.kafka.repeats import Repeats
from physiostream.stream.messages.chunk import MAX_ID_BYTES
from physiostream.stream.messages.records import Event, Label, RecordingState, Seen
from physiostream.web.monitor.row import CONDITIONS, Row
from physiostream.web.monitor.search import matching

MAX_ROWS = 100_000
LISTED_SECONDS = 24 * 3600
_MOST_ORDERS = 64
_MOST_NAMED = 12


class Screen(msgspec.Struct):
    """What a page asks for."""

    search: Annotated[str, msgspec.Meta(max_length=300)] = ""
    show: str = ""
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    limit: Annotated[int, msgspec.Meta(ge=0, le=500)] = 100
    order: str = ""
    """That of an earlier answer, to keep the rows where they were."""
    stream: str | None = None
    task: str = ""
    """With `stream`, a row to give wherever it is."""


class Ward:
    """Whoever uses it holds `lock`."""

    def __init__(self, tasks: Mapping[str, Task], max_rows: int = MAX_ROWS) -> None:
        self.lock = threading.Lock()
        self._tasks, self._max_rows = tasks, max_rows
        self._classes = {name for task in tasks.values() for name in task.classes}
        self._rows: OrderedDict[tuple[str, str], Row] = OrderedDict()
        self._streams: dict[str, dict[str, Row]] = {}
        self._forgotten: dict[str, float] = {}
        self._sorted: list[Row] | None = None
        self._orders: OrderedDict[str, list[Row]] = OrderedDict()
        self._repeats = Repeats()

    def begin_anew(self) -> None:
        """The broker has lost its records, so windows that seem to repeat are new."""
        self._repeats = Repeats()

    def add_label(self, label: Label, received: float, published: float, partition: int) -> None:
        if len(label.stream) <= MAX_ID_BYTES and not self._repeats.is_repeat(label):
            self._touch(label.stream, label.task).take_label(label, received, published, partition)
            if label.label and label.task not in self._tasks and len(self._classes) < 1000:
                self._classes.add(label.label)

    def add_event(self, event: Event, published: float) -> None:
        self._touch(event.stream, event.task).take_event(event, published)

    def add_seen(self, seen: Seen) -> None:
        row = self._touch(seen.stream, seen.task)
        row.seen = max(row.seen, seen.time)

    def add_state(self, state: RecordingState) -> None:
        if state.recording and state.task:
            task = self._tasks.get(state.task)
            self._touch(state.stream, state.task).take_state(
                state, task.window_seconds if task else 30
            )
        elif state.last_rejection:
            row = self._touch(state.stream, "")
            row.rejection, row.received = state.last_rejection, state.last_seen

    def forget(self, stream: str, time: float) -> None:
        """Drop what came of a stream up to that time. Topics are read in no common order."""
        self._forgotten[stream] = time
        if all(row.received <= time for row in self._streams.get(stream, {}).values()):
            self._drop(stream)

    def is_forgotten(self, stream: str, time: float) -> bool:
        return time <= self._forgotten.get(stream, 0)

    def _drop(self, stream: str) -> None:
        for row in self._streams.pop(stream, {}).values():
            del self._rows[stream, row.task]
            self._sorted = None

    def row(self, stream: str, task: str) -> Row | None:
        return self._rows.get((stream, task))

    def overview(self, now: float, screen: Screen) -> dict[str, Any]:
        """One screenful of the rows that match, trouble first."""
        groups: dict[str, list[Row]] = {condition: [] for condition in CONDITIONS}
        if self._sorted is None:
            self._sorted = sorted(self._rows.values(), key=attrgetter("order"))
        for row in self._sorted:
            condition = row.condition(now)
            if condition == "unseen" or (
                now - row.received < LISTED_SECONDS and (row.task or self._still_refused(row, now))
            ):
                groups[condition].append(row)
        counts = {condition: len(group) for condition, group in groups.items()}
        order = screen.order
        if order not in self._orders:
            chosen = [
                row for name, each in groups.items() if screen.show in ("", name) for row in each
            ]
            order = secrets.token_hex(4)
            self._orders[order] = matching(chosen, screen.search, now, self._classes)
        self._orders.move_to_end(order)
        if len(self._orders) > _MOST_ORDERS:
            self._orders.popitem(last=False)
        shown = self._orders[order]
        places = {*range(len(shown))[screen.offset : screen.offset + screen.limit]}
        if wanted := self.row(screen.stream or "", screen.task):
            places |= {at for at, row in enumerate(shown) if row is wanted}
        return {
            "counts": {"all": sum(counts.values()), **counts},
            "alarms": [(row.stream, row.task) for row in groups["alarm"][:_MOST_NAMED]],
            "matching": len(shown),
            "order": order,
            "rows": [shown[at].describe(now) | {"at": at} for at in sorted(places)],
        }

    def _still_refused(self, row: Row, now: float) -> bool:
        """Whether nothing of that signal is being labelled, nor has been since."""
        topic = row.rejection.topic if row.rejection else ""
        for other in self._streams[row.stream].values():
            task = self._tasks.get(other.task)
            same = other.task and (task is None or topic.endswith(task.topic))
            if same and (other.received > row.received or (other.label and now <= other.silent_at)):
                return False
        return True

    def _touch(self, stream: str, name: str) -> Row:
        if (row := self._rows.get((stream, name))) is None:
            task = self._tasks.get(name)
            row = self._rows[stream, name] = Row(stream, name, task.alarm if task else None)
            self._streams.setdefault(stream, {})[name] = row
            self._sorted = None
            if len(self._rows) > self._max_rows:
                self._drop(next(iter(self._rows))[0])
        else:
            self._rows.move_to_end((stream, name))
        return row
