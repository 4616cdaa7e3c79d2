"""A column of times in any common spelling, as seconds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from physiostream.model.errors import UserError
from physiostream.replay.files.signal import DAY_SECONDS, Zone

TIME_UNITS = {
    spelling: size
    for size, spellings in {
        1.0: "s sec secs second seconds",
        1e-3: "ms msec millis millisecond milliseconds",
        1e-6: "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s micros microsecond microseconds",
        1e-9: "ns nanos nanosecond nanoseconds",
        60.0: "min mins minute minutes",
    }.items()
    for spelling in spellings.split()
}

_UNIX_SECONDS = (3e8, 4.2e9)
"""From 1979 to 2103."""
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


@dataclass(frozen=True)
class Times:
    seconds: NDArray[np.float64]
    """NaN where a cell is empty or is no time."""
    unix: float | None = None
    """The Unix time at which `seconds` is 0, if the column tells."""
    of_day: bool = False
    """`seconds` count from a midnight whose date is unknown."""
    zone: Zone = None


def unit_in(name: str, unit: str) -> float | None:
    """Return the seconds in the unit that a heading names, as `time (ms)` and `t_ms` do."""
    words = [unit, *re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)]
    return next((TIME_UNITS[word.lower()] for word in words if word.lower() in TIME_UNITS), None)


def numeric_times(values: NDArray[np.float64], unit: float | None, min_rate: float) -> Times:
    """Scale numbers by their stated unit, or else by their size, or else by their steps."""
    known = values[np.isfinite(values)]
    if len(known) < 2:
        return Times(values)
    steps = np.abs(np.diff(known[:20_000]))
    step = float(np.median(steps)) or float(steps.mean()) or 1.0
    for size in (unit,) if unit else (1.0, 1e-3, 1e-6, 1e-9):
        # A phone's nanoseconds since boot can be as large as Unix milliseconds.
        if _UNIX_SECONDS[0] < known[0] * size < _UNIX_SECONDS[1] and (unit or step * size <= 5):
            return Times((values - known[0]) * size, float(known[0] * size))
    if unit is None:
        # Units are a thousand apart, so only one gives a rate from a fifth of the least upward.
        fitting = (size for size in (1.0, 1e-3, 1e-6) if step * size <= 5 / min_rate)
        unit = 1.0 if step <= 1 else next(fitting, 1e-9)
    return Times((values - known[0]) * unit)


def text_times(cells: pl.Series | Sequence[str]) -> Times:
    """Parse dates with times, or times of day. A clock with no zone is taken as UTC."""
    text = pl.Series(cells)
    if not len(sample := text.head(10_000).replace("", None).drop_nulls().head(100)):
        return Times(np.full(len(text), np.nan))
    if sample.str.contains(r":\d\d,\d").any():
        text, sample = (each.str.replace(r"(:\d\d),", "${1}.") for each in (text, sample))
    first: str = sample[0]
    if ":" in first[:3]:
        return _times_of_day(text, first)
    joint = re.search(r"(?<=\d)(T|_|, )", first)
    for clock in _CLOCKS:
        for dates in (_PLAIN_DATES, _TWO_WAY_DATES):
            formats = (f"{date}{joint[0] if joint else ' '}{clock}" for date in dates)
            fitting = [each for each in formats if _fits(sample, each)]
            if fitting:
                times = _agreed([_parse(text, each) for each in fitting[:2]])
                return replace(times, zone=_zone(first, clock))
    raise UserError(f"{first[:40]!r} is not a time that can be read: write 2026-01-31 23:59:59.5")


def _zone(moment: str, clock: str) -> Zone:
    if not clock.endswith(("z", "UTC")):
        return "wall"
    offset = re.search(r"([-+]\d\d):?(\d\d)?$", moment)
    return offset and datetime.strptime(offset[1] + (offset[2] or "00"), "%z").tzinfo


def _fits(sample: pl.Series, spelling: str) -> bool:
    # Years of two digits also parse under %Y, as the first century.
    return bool(_parse(sample.head(1), spelling)[0] > -2e15)


def _parse(text: pl.Series, spelling: str) -> NDArray[np.float64]:
    parsed = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    return parsed.dt.epoch("us").cast(pl.Float64).to_numpy()


def _agreed(readings: list[NDArray[np.float64]]) -> Times:
    """Of day-first and month-first, take the one that reads more rows and makes days adjacent."""
    merits = [(np.isnan(each).sum(), np.nanmax(each) - np.nanmin(each)) for each in readings]
    best = readings[merits.index(min(merits))]
    start = np.nanmin(best)
    if len(readings) > 1 and merits[0] == merits[1] and np.nanmin(readings[1]) != start:
        return Times((best - start + start % (DAY_SECONDS * 1e6)) / 1e6, of_day=True)
    return Times((best - start) / 1e6, float(start / 1e6))


def _times_of_day(text: pl.Series, first: str) -> Times:
    # A spreadsheet shows a time with a fraction as minutes and seconds alone.
    no_hours = first.count(":") == 1 and "." in first.replace(",", ".")
    dated = ("1970-01-01 00:" if no_hours else "1970-01-01 ") + text
    for clock in _CLOCKS:
        if _fits(dated.filter(text == first), f"%Y-%m-%d {clock}"):
            seconds = _parse(dated, f"%Y-%m-%d {clock}") / 1e6
            known = np.isfinite(seconds)
            seconds[known] = np.unwrap(seconds[known], period=3600 if no_hours else DAY_SECONDS)
            return Times(seconds, of_day=not no_hours)
    raise UserError(f"{first[:40]!r} is not a time that can be read: write 23:59:59.5")
