"""What reading a file gives: its samples, and any intervals that it marks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats

DAY_SECONDS = 86_400
Seconds: TypeAlias = NDArray[np.float64]


class Interval(NamedTuple):
    """Seconds into the recording, and the label in its scorer's own words."""

    start: float
    end: float
    label: str


Zone: TypeAlias = Literal["wall"] | tzinfo | None
"""What a file says of its zone. `wall` is a clock with none, and None is Unix time."""


def utc_offset(zone: Zone, moment: float) -> float:
    if zone is None or isinstance(zone, str):
        return 0
    return (datetime.fromtimestamp(moment, zone).utcoffset() or timedelta()).total_seconds()


@dataclass(frozen=True)
class Signal:
    """The channels of a file that one task reads, on an even grid."""

    rate: float
    channels: tuple[str, ...]
    units: tuple[str, ...]
    runs: tuple[tuple[int, int], ...]
    """The ranges of sample indices that were recorded, in order. Between them are gaps."""
    read: Callable[[int, int], Floats]
    """Returns (channels, stop - start) samples from within one run."""
    time: float | None = None
    """Unix seconds of sample 0. A clock with no zone is taken as UTC."""
    clock: float | None = None
    """Its seconds after local midnight, which a file may give though it withholds the date."""
    surrogate: bool = False
    notes: tuple[str, ...] = ()
    """What a user should know: which channel was chosen, and what was lost."""
    block: int = 1 << 16
    """How many samples are worth reading at once."""
    zone: Zone = "wall"
    marks: Callable[[], list[Interval]] = list
    """Returns the file's own annotations."""

    @classmethod
    def of(
        cls,
        samples: Floats,
        rate: float,
        channels: Sequence[str],
        units: Sequence[str],
        time: float | None = None,
    ) -> "Signal":
        """Wrap (channels, n) samples that are already in memory."""
        runs = ((0, samples.shape[1]),)
        return cls(rate, tuple(channels), tuple(units), runs, lambda a, b: samples[:, a:b], time)

    def starting(self, time: float, zone: Zone) -> "Signal":
        clock = (time + utc_offset(zone, time)) % DAY_SECONDS
        return replace(self, time=time, clock=clock, zone=zone)

    @property
    def length(self) -> int:
        return self.runs[-1][1] if self.runs else 0

    def padded(self, start: int, stop: int) -> Floats:
        """Return any range of (channels, n) samples, with NaN where nothing was recorded."""
        samples = np.full((len(self.channels), stop - start), np.nan, np.float32)
        for first, last in self.runs:
            if (low := max(first, start)) < (high := min(last, stop)):
                samples[:, low - start : high - start] = self.read(low, high)
        return samples
