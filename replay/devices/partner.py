"""A gyroscope that has an LSL outlet of its own, joined to its device's accelerometer."""

import re
import time
from typing import Any

import numpy as np

from physiostream.model.task import Floats
from physiostream.replay.files.signal import Seconds
from physiostream.stream.signals.clock import longest_step

_PATIENCE_SECONDS, _KEPT_SECONDS = 1.0, 60.0
_SENSOR = re.compile(r"(?i)acc(el\w*)?|gyr(o|oscope)?|[\W_]")


def is_partner(accelerometer: Any, other: Any) -> bool:
    """One device's outlets differ only in the sensor's name."""

    def device(info: Any) -> tuple[str, ...]:
        return info.hostname(), _SENSOR.sub("", info.source_id() or info.name())

    return bool(other.type().lower().startswith("gyr") and device(other) == device(accelerometer))


class Joiner:
    """Holds acceleration back until the rotation of the same moments has come."""

    def __init__(self, width: int, rate: float) -> None:
        self._longest, self._heard = longest_step(1 / rate, 0), time.monotonic()
        # Each row begins with its stamp.
        self._held, self._turns = np.zeros((0, 1 + width)), np.zeros((0, 4))

    def turn(self, samples: Floats, stamps: Seconds) -> None:
        rows = np.vstack([self._turns, np.column_stack([stamps, samples[:, :3]])])
        self._turns = rows[rows[:, 0] > rows[-1, 0] - _KEPT_SECONDS]
        self._heard = time.monotonic()

    def push(self, samples: Floats, stamps: Seconds) -> tuple[Floats, Seconds]:
        """Return (n, channels + 3) samples and their stamps. Rotation that never came is NaN."""
        rows, known = np.vstack([self._held, np.column_stack([stamps, samples])]), self._turns[:, 0]
        waiting = time.monotonic() - self._heard < _PATIENCE_SECONDS
        latest = rows[:, 0].max(initial=-np.inf)
        reached = known.max(initial=latest - _KEPT_SECONDS * waiting)
        ready, self._held = rows[rows[:, 0] <= reached], rows[rows[:, 0] > reached]
        times, turns = ready[:, 0], np.full((len(ready), 3), np.nan)
        if len(known):
            after = np.searchsorted(known, times).clip(0, len(known) - 1)
            off = np.minimum(np.abs(known[after] - times), np.abs(known[after - 1] - times))
            near = off <= self._longest / 2
            turns[near] = np.transpose(
                [np.interp(times[near], known, a) for a in self._turns.T[1:]]
            )
        return np.hstack([ready[:, 1:], turns], dtype=np.float32), times
