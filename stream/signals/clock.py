"""From time stamps to indices: even samples are counted, and uneven ones are interpolated."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats

LATE_SECONDS = 0.03
"""Stamps that stay this late for `CONFIRM_SECONDS` mean that samples were lost."""
CONFIRM_SECONDS = 1.0
DRIFT_SECONDS = 1.0
"""How quickly the grid follows the stamps. It keeps up with a clock that is 1% off."""
PAUSE_SECONDS = 0.1
"""A longer hole is a gap, unless it is only a few samples. A shorter one is interpolated."""
_PAUSE_SAMPLES = 3.5


def longest_step(usual: float, jitter: float) -> float:
    """Return the most seconds between two stamps that are no pause."""
    return max(PAUSE_SECONDS + jitter, _PAUSE_SAMPLES * usual)


def interpolate(first: int, stop: int, moments: NDArray[np.float64], samples: Floats) -> Floats:
    """Return that range of an even grid, given (channels, n) samples and their places on it."""
    grid = np.arange(first, stop)
    return np.array([np.interp(grid, moments, row) for row in samples], np.float32)


class Placed(NamedTuple):
    """Consecutive samples whose place in the recording is known."""

    first: int
    """The first sample's index."""
    time: float
    """Of the first sample, on the stamps' clock."""
    samples: Floats
    """(n, channels)"""


class SampleClock:
    """Samples are counted, never resampled: an amplifier's own spacing is truer than any stamp.

    A stall makes stamps late and then they catch up, while a dropout leaves them late. So late
    samples are held back until it is clear which it was.
    """

    def __init__(self, rate: float, channels: int, next: int = 0, due: float | None = None) -> None:
        """`due` is when the sample with index `next` should have been stamped."""
        self.next, self.due = next, due
        self._rate, self._late = rate, max(LATE_SECONDS, 1.5 / rate)
        self._span = max(1, round(CONFIRM_SECONDS * rate))
        self._samples: Floats = np.zeros((0, channels), np.float32)
        self._stamps: NDArray[np.float64] = np.zeros(0)

    def push(self, samples: Floats, stamps: NDArray[np.float64]) -> list[Placed]:
        """Add (n, channels) samples with their n stamps; return those whose place is known."""
        self._samples = np.vstack([self._samples, samples])
        self._stamps = np.append(self._stamps, stamps)
        return list(self._release(self._span))

    def flush(self) -> list[Placed]:
        """Return what is held back, because no more is coming for now."""
        return list(self._release(1))

    def _release(self, evidence: int) -> Iterator[Placed]:
        while count := min(len(self._stamps), self._span):
            due = float(self._stamps[0]) if self.due is None else self.due
            lateness = self._stamps[:count] - due - np.arange(count) / self._rate
            on_time = np.flatnonzero(lateness <= self._late)
            if len(on_time):
                count = int(on_time[-1]) + 1
                yield Placed(self.next, due, self._samples[:count])
                share = min(1, count / self._rate / DRIFT_SECONDS)
                self.due = due + count / self._rate + share * self._drift(lateness[:count])
                self.next += count
                self._samples, self._stamps = self._samples[count:], self._stamps[count:]
            elif count >= evidence:
                lost = round(float(np.percentile(lateness, 10)) * self._rate)
                self.next, self.due = self.next + lost, due + lost / self._rate
            else:
                return

    def _drift(self, lateness: NDArray[np.float64]) -> float:
        # A stall is no drift, and must not move the grid so far that it hides a later dropout.
        return float(np.minimum(lateness, self._late).mean())
