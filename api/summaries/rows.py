"""Histories cut into nights or days, each with its statistics and its errors against scorers."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise
from typing import Any

from physiostream.api.summaries.histories import LabelHistory
from physiostream.replay.files.signal import DAY_SECONDS
from physiostream.replay.truth.comparison import compare
from physiostream.stream.labelling.bouts import Bout, between
from physiostream.stream.labelling.statistics import statistics

_BETWEEN_NIGHTS_SECONDS = 3 * 3600


def rows_of(history: LabelHistory, zone: tzinfo | None) -> Iterator[dict[str, Any]]:
    """`zone` is the user's choice. Without one it is the file's own, or else this machine's."""
    task, calendar = history.task, _Calendar(history, zone)
    if task.summary == "sleep":
        periods = [night for run in _sessions(history.bouts) for night in _nights(run, calendar)]
    else:
        periods = calendar.split(history.bouts, hour=0)
    for bouts in periods:
        row: dict[str, Any] = {
            "source": history.name,
            "task": task.name,
            "labelled_by": history.labelled_by,
            **calendar.describe(bouts[0].start, bouts[-1].end, night=task.summary == "sleep"),
            **statistics(task, bouts),
        }
        found = {name: compare(task, bouts, scored) for name, scored in history.scored.items()}
        if against := [{"scorer": name} | each for name, each in found.items() if each]:
            row["against"] = against
        yield row


class _Calendar:
    """Local time for seconds into a history. With no clock, days count from its start."""

    def __init__(self, history: LabelHistory, zone: tzinfo | None) -> None:
        self._dated, self._wall = history.time is not None, history.zone == "wall"
        self._origin = (history.clock or 0) if history.time is None else history.time
        own = None if isinstance(history.zone, str) else history.zone
        self._zone = UTC if self._wall or not self._dated else zone or own

    def moment(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(round(self._origin + seconds, 3), self._zone)

    def split(self, bouts: list[Bout], *, hour: int) -> list[list[Bout]]:
        """Cut at that hour of each day, and leave out days in which nothing arrived."""
        cut = self.moment(bouts[0].start).replace(hour=hour, minute=0, second=0, microsecond=0)
        edges = [-math.inf]
        while edges[-1] < bouts[-1].end:
            edges.append(cut.timestamp() - self._origin)
            cut += timedelta(days=1)
        days = (between(bouts, *span) for span in pairwise(edges))
        return [day for day in days if any(bout.status != "gap" for bout in day)]

    def describe(self, start: float, end: float, *, night: bool) -> dict[str, str | None]:
        if not self._dated:
            return dict.fromkeys(("date", "start", "end"))
        # A night belongs to the evening before it, also when it begins after midnight.
        day = self.moment(start) - timedelta(hours=6 * night)
        return {"date": day.date().isoformat(), "start": self._text(start), "end": self._text(end)}

    def _text(self, seconds: float) -> str:
        moment = self.moment(seconds).astimezone(self._zone)
        return (moment.replace(tzinfo=None) if self._wall else moment).isoformat(timespec="seconds")


def _sessions(bouts: list[Bout]) -> Iterator[list[Bout]]:
    """Part them where nothing arrived for hours."""
    present = [bout for bout in bouts if bout.status != "gap"]
    edges = [-math.inf, math.inf]
    for before, after in pairwise(present):
        if after.start - before.end > _BETWEEN_NIGHTS_SECONDS:
            edges[-1:-1] = before.end, after.start
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        yield between(bouts, start, end)


def _nights(bouts: list[Bout], calendar: _Calendar) -> list[list[Bout]]:
    if bouts[-1].end - bouts[0].start <= DAY_SECONDS:
        return [bouts]
    return calendar.split(bouts, hour=12)
