"""The broker's clock, and whether labels can be expected at all."""

import time
from collections import deque

from physiostream.stream.messages.records import Heartbeat

_MISSED_SECONDS = 6
_BEHIND_RECORDS = 5000


class Pulse:
    def __init__(self) -> None:
        self._leads: deque[float] = deque(maxlen=30)
        self._newest = time.monotonic()
        self._floor = -float("inf")
        self._workers: dict[str, tuple[float, int]] = {}

    def now(self) -> float:
        """By the records that come live. Until one has, by this machine, but after every record."""
        if self._leads:
            return time.monotonic() + max(self._leads)
        return max(time.time(), time.monotonic() + self._floor)

    def take_time(self, appended: float, *, live: bool) -> None:
        """Take the time that the broker itself put on a record."""
        if live:
            self._leads.append(appended - time.monotonic())
        self._floor = max(self._floor, appended - time.monotonic())

    def take_beat(self, beat: Heartbeat) -> None:
        now = time.monotonic()
        workers = self._workers | {beat.worker: (-float("inf") if beat.stopped else now, beat.lag)}
        self._workers = {
            name: each for name, each in workers.items() if now - each[0] < _MISSED_SECONDS
        }

    def take_label(self) -> None:
        self._newest = time.monotonic()

    def problem(self) -> str | None:
        now = time.monotonic()
        lags = [lag for heard, lag in self._workers.values() if now - heard < _MISSED_SECONDS]
        if not lags and now - self._newest > _MISSED_SECONDS:
            return "No labels are arriving: no worker is running."
        if sum(lags) > _BEHIND_RECORDS:
            return f"Labels are late: the workers are {sum(lags):,} chunks behind."
        return None
