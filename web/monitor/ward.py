"""The latest label of every stream and task, and the overview made of them. Knows no Kafka."""

import re
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, TypeAlias

import msgspec

from physiostream.stream.kafka.repeats import Repeats
from physiostream.stream.messages.chunk import MAX_ID_BYTES
from physiostream.stream.messages.records import Label

MAX_ROWS = 100_000
FORGET_SECONDS = 12 * 3600
RECENT_WINDOWS = 40

Condition: TypeAlias = Literal["alarm", "signal", "stale", "ok"]
CONDITIONS: tuple[Condition, ...] = ("alarm", "signal", "stale", "ok")
"""Worst first."""

_NUMBER = re.compile(r"\d+")
# Rows then share one string a state, instead of holding forty of their own.
_shared = lru_cache(maxsize=1024)(str)


class Row(msgspec.Struct, gc=False):
    label: Label
    published: float
    """The Kafka record's timestamp. A label's own `time` is historic in a replay."""
    partition: int
    order: str
    recent: list[str]
    alarm: bool = False
    """Whether the label is an alarm class."""

    def condition(self, now: float) -> Condition:
        label = self.label
        if now - self.published > stale_after(label):
            return "stale"
        if label.status != "ok":
            return "signal"
        return "alarm" if self.alarm else "ok"

    def describe(self, now: float) -> dict[str, Any]:
        """A stale row names no label: the last one says nothing about the present."""
        label, condition = self.label, self.condition(now)
        live = condition != "stale"
        return {
            "stream": label.stream,
            "task": label.task,
            "recording": label.recording,
            "condition": condition,
            "status": label.status if live else "stale",
            "label": label.label if live else None,
            "confidence": confidence(label) if live else None,
            "age": now - self.published,
            "recent": self.recent[:] if live else [],
        }


class Ward:
    """One thread adds labels while others read."""

    def __init__(self, alarms: Collection[str], max_rows: int = MAX_ROWS) -> None:
        self._alarms, self._max_rows = alarms, max_rows
        self._rows: OrderedDict[tuple[str, str], Row] = OrderedDict()
        self._sorted: list[Row] = []
        self._resort = False
        self._repeats = Repeats()
        self._lock = threading.Lock()

    def add(self, records: Iterable[tuple[Label, float, int]]) -> None:
        """Take labels, each with its record's timestamp and partition."""
        with self._lock:
            for label, published, partition in records:
                self._add(label, published, partition)
            while len(self._rows) > self._max_rows:
                self._rows.popitem(last=False)

    def forget(self, now: float) -> None:
        """Drop the rows that have long been silent."""
        with self._lock:
            oldest = now - FORGET_SECONDS
            for key in [key for key, row in self._rows.items() if row.published < oldest]:
                del self._rows[key]
                self._resort = True

    def row(self, stream: str, task: str) -> Row | None:
        return self._rows.get((stream, task))

    def overview(
        self, now: float, *, search: str = "", show: str = "", offset: int = 0, limit: int = 100
    ) -> dict[str, Any]:
        """One screenful of the rows that match every word of `search`, trouble first."""
        groups: dict[str, list[Row]] = {condition: [] for condition in CONDITIONS}
        rows = self._in_order()
        for row in rows:
            groups[row.condition(now)].append(row)
        counts = {condition: len(group) for condition, group in groups.items()}
        shown = []
        for condition, group in groups.items():
            if show in ("", condition):
                for word in search.casefold().split():
                    group = [row for row in group if word in _searchable(row, condition)]
                shown += group
        return {
            "counts": {"all": len(rows), **counts},
            "matching": len(shown),
            "offset": offset,
            "rows": [row.describe(now) for row in shown[offset : offset + limit]],
        }

    def _add(self, label: Label, published: float, partition: int) -> None:
        key = label.stream, label.task
        if len(label.stream) > MAX_ID_BYTES or self._repeats.is_repeat(label):
            return
        # A row is small whatever the worker was asked to publish.
        label.evidence = label.embedding = None
        row = self._rows.get(key)
        if row is None:
            order = _NUMBER.sub(lambda digits: digits[0].zfill(12), label.stream.casefold())
            row = self._rows[key] = Row(label, published, partition, f"{order}\0{label.task}", [])
            self._resort = True
        elif not continues(label, row.label):
            row.recent.clear()
        row.label, row.published, row.partition = label, published, partition
        row.alarm = label.label in self._alarms
        row.recent.append(state(label))
        del row.recent[:-RECENT_WINDOWS]
        self._rows.move_to_end(key)

    def _in_order(self) -> list[Row]:
        with self._lock:
            if self._resort:
                self._sorted = sorted(self._rows.values(), key=attrgetter("order"))
                self._resort = False
            return self._sorted


def stale_after(label: Label) -> float:
    """Seconds without a label after which a stream is stale: two windows and some slack."""
    return max(10.0, 2 * (label.end - label.start) / max(label.windows, 1) + 5)


def continues(label: Label, last: Label) -> bool:
    return label.recording == last.recording and label.window > last.window


def state(label: Label) -> str:
    """The class, or else `!` and the status, so that no class name is mistaken for one."""
    return _shared(label.label or f"!{label.status}")


def confidence(label: Label) -> float | None:
    return label.probabilities.get(label.label or "") if label.probabilities else None


def _searchable(row: Row, condition: str) -> str:
    label = row.label
    current = condition if condition == "stale" else label.label or label.status
    return f"{label.stream} {label.task} {current}".casefold()
