"""Times in any common spelling, as seconds."""

import re
from datetime import timedelta, timezone
from itertools import product
from typing import Literal

import numpy as np
import polars as pl

from physiostream.model.errors import UserError
from physiostream.replay.files.signal import DAY_SECONDS, Seconds, Zone
from physiostream.replay.files.table import TIME_UNITS

_PLAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y")
_TWO_WAY_DATES = [
    separator.join((*order, year))
    for year, separator in product(("%y", "%Y"), "/.-")
    for order in (("%d", "%m"), ("%m", "%d"))
    if separator != "." or order[0] == "%d"
]
_CLOCKS = (
    "%H:%M:%S%.f",
    "%H:%M:%S%.f%#z",
    "%H:%M:%S%.f %#z",
    "%H:%M:%S%.f UTC",
    "%I:%M:%S%.f %p",
    "%H:%M:%S:%3f",
    "%H:%M",
)


class TimeColumn:
    """Learns how a column is written from its first cells, and then reads it a part at a time."""

    def __init__(self, first: pl.Series, unit: float | None = None, min_rate: float = 1) -> None:
        self.origin: Literal["unix", "midnight"] | None = None
        self.zone: Zone = None
        self._unit, self._prefix, self._period, self._last = unit or 1.0, "", 0, np.zeros(0)
        self._spellings: list[str] = []
        if first.dtype != pl.String:
            self._learn_numbers(first.drop_nulls().drop_nans().to_numpy(), unit, min_rate)
        elif len(known := first.replace("", None).drop_nulls().head(1)):
            self._learn_text(_with_points(known)[0])
        self._unread = np.zeros(len(self._spellings) or 1)
        self._span = np.full((2, len(self._unread)), np.nan)

    def read(self, cells: pl.Series) -> Seconds:
        """Return (readings, n): two where dates could be day- or month-first. NaN is no time."""
        if not self._spellings:
            return np.array([cells.to_numpy() * self._unit], np.float64)
        text = self._prefix + _with_points(cells) if self._prefix else _with_points(cells)
        seconds = np.array([_parse(text, each) for each in self._spellings])
        if self._period and (known := np.isfinite(seconds[0])).any():
            joined = np.unwrap(np.append(self._last, seconds[0, known]), period=self._period)
            seconds[0, known], self._last = joined[len(self._last) :], joined[-1:]
        self._unread += np.isnan(seconds).sum(1)
        seen = np.hstack([self._span.T, seconds])
        self._span = np.array([np.fmin.reduce(seen, 1), np.fmax.reduce(seen, 1)])
        return seconds

    def settle(self) -> int:
        """Return the reading that takes more rows and makes days adjacent. A tie has no date."""
        merits = list(zip(self._unread, self._span[1] - self._span[0], strict=True))
        if len(merits) > 1 and merits[0] == merits[1] and self._span[0, 0] != self._span[0, 1]:
            self.origin = "midnight"
        return merits.index(min(merits))

    def _learn_numbers(self, known: Seconds, unit: float | None, min_rate: float) -> None:
        """Scale numbers by their stated unit, or else by their size, or else by their steps."""
        steps = np.abs(np.diff(known[:20_000]))
        step = (float(np.median(steps)) or float(steps.mean()) if len(steps) else 0) or 1.0
        for size in (unit,) if unit else (1.0, 1e-3, 1e-6, 1e-9):
            # A phone's nanoseconds since boot can be as large as Unix microseconds.
            steady = unit or step * size <= (1 if size == 1e-6 else 5)
            if steady and len(known) and is_unix(known[0] * size):
                self._unit, self.origin = size, "unix"
                return
        # Units are a thousand apart, so only one gives a rate from a fifth of the least upward.
        fitting = (size for size in (1.0, 1e-3, 1e-6) if step * size <= 5 / min_rate)
        self._unit = unit or (1.0 if step <= 1 else next(fitting, 1e-9))

    def _learn_text(self, first: str) -> None:
        joint, self.origin = re.search(r"(?<=\d)(T|_|, )", first), "unix"
        if ":" in first[:3]:
            # A spreadsheet shows a time with a fraction as minutes and seconds alone.
            no_hours = first.count(":") == 1 and "." in first
            self._prefix = "1970-01-01 " + "00:" * no_hours
            self._period, self.origin = (3600, None) if no_hours else (DAY_SECONDS, "midnight")
        sample = pl.Series([self._prefix + first])
        for clock, dates in product(_CLOCKS, (_PLAIN_DATES, _TWO_WAY_DATES)):
            spellings = (f"{date}{joint[0] if joint else ' '}{clock}" for date in dates)
            # Years of two digits also parse under %Y, as the first century.
            if fitting := [each for each in spellings if _parse(sample, each)[0] > -2e9]:
                self._spellings = fitting[:2]
                self.zone = zone_in(first) if clock.endswith(("z", "UTC")) else "wall"
                return
        raise UserError(f"{first[:40]!r} is not a time that can be read: write 2026-01-31 23:59:59")


def text_times(cells: list[str]) -> tuple[list[float], TimeColumn]:
    """Parse dates with times, or times of day. A clock with no zone is taken as UTC."""
    column = TimeColumn(series := pl.Series(cells))
    readings = column.read(series)
    return readings[column.settle()].tolist(), column


def is_unix(seconds: float) -> bool:
    """From 1998 to 2103."""
    return 9e8 < seconds < 4.2e9


def unit_in(name: str, unit: str) -> float | None:
    """Return the seconds in the unit that a heading names, as `time (ms)` and `t_ms` do."""
    words = [unit, *re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)]
    return next((TIME_UNITS[word.lower()] for word in words if word.lower() in TIME_UNITS), None)


def zone_in(text: str) -> timezone | None:
    """Return the offset that ends a text, as `+02:00` or `GMT -5`."""
    if not (found := re.search(r"([-+])(1[0-4]|0?\d)(?::?(\d\d))?$", text)):
        return None
    offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
    return timezone(offset if found[1] == "+" else -offset)


def _with_points(text: pl.Series) -> pl.Series:
    commas = text.head(1000).str.contains(r":\d\d,\d").any()
    return text.str.replace(r"(:\d\d),", "${1}.") if commas else text


def _parse(text: pl.Series, spelling: str) -> Seconds:
    parsed = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    return np.asarray(parsed.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6)
