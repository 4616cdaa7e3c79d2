"""Put time-stamped rows on an even grid. Pauses become gaps."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.stream.signals.clock import interpolate, longest_step

Seconds: TypeAlias = NDArray[np.float64]

_LONGEST_PACKET_SECONDS = 1.5


@dataclass(frozen=True)
class Regridded:
    rate: float
    start: float
    """The time of sample 0."""
    runs: tuple[tuple[int, int], ...]
    parts: list[Floats]
    interpolated: bool

    def read(self, start: int, stop: int) -> Floats:
        run = bisect_right(self.runs, start, key=lambda each: each[0]) - 1
        return self.parts[run][:, start - self.runs[run][0] : stop - self.runs[run][0]]


def regrid(times: Seconds, samples: Floats, *, jitter: float, prefer: float) -> Regridded:
    """Regrid (channels, n) samples. Times within `jitter` seconds of even leave them untouched.

    Others are interpolated, at the `prefer` rate if their own is near it.
    """
    times, samples = _in_order(times, samples)
    times = _spread_packets(times)
    if not (fresh := np.diff(times, prepend=-np.inf) > 0).all():
        times, samples = times[fresh], samples[:, fresh]
    steps = np.diff(times)
    usual = float(np.median(steps))
    pauses = steps > longest_step(usual, jitter)
    edges = [0, *(np.flatnonzero(pauses) + 1).tolist(), len(times)]
    even_rate = _even_rate(
        times, edges, 1 / steps[~pauses].mean(), max(jitter, 0.02 * usual), prefer
    )
    ordinary = steps[(steps >= 0.4 * usual) & (steps <= 1.6 * usual)]
    rate = even_rate or _round_rate(1 / ordinary.mean(), prefer)
    runs: list[tuple[int, int]] = []
    parts = []
    for first, stop in pairwise(edges):
        moments, part = (times[first:stop] - times[0]) * rate, samples[:, first:stop]
        index = max(round(moments[0]), runs[-1][1] if runs else 0)
        if not even_rate:
            part = interpolate(index, round(moments[-1]) + 1, moments, part)
        if part.shape[1]:
            runs.append((index, index + part.shape[1]))
            parts.append(part)
    return Regridded(rate, float(times[0]), tuple(runs), parts, not even_rate)


def _in_order(times: Seconds, samples: Floats) -> tuple[Seconds, Floats]:
    steps = np.diff(times)
    if not _short(np.abs(steps)).any():
        step = np.abs(steps).max()
        raise UserError(f"its times move in steps of {step:g} s, too coarse to use: give --rate")
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
        times, samples, steps = times[::-1], samples[:, ::-1], -steps[::-1]
    if steps.min() >= 0:
        return times, samples
    if steps.min() < -_LONGEST_PACKET_SECONDS:
        raise UserError(
            f"time runs back {-steps.min():g} s after data row {steps.argmin() + 1}: sort the rows "
            "by time, split the file there, or give --rate to take the rows as evenly spaced"
        )
    order = np.argsort(times, kind="stable")
    return times[order], samples[:, order]


def _short(steps: Seconds) -> Seconds:
    return steps[steps <= _LONGEST_PACKET_SECONDS]


def _spread_packets(times: Seconds) -> Seconds:
    """Space out rows that share a stamp, as with whole seconds or a radio's packets."""
    steps = np.diff(times)
    mean = _short(steps).mean()
    if np.median(steps) > mean / 4:
        return times
    firsts = np.flatnonzero(np.diff(times, prepend=-np.inf) > mean / 2)
    counts = np.diff(firsts, append=len(times))
    spacing = np.diff(times[firsts]) / counts[:-1]
    usual = np.median(spacing[1:] if len(spacing) > 1 else spacing)
    whole = np.append(spacing < 1.5 * usual, False)
    spacing = np.where(whole, np.append(spacing, 0), usual)
    starts = times[firsts]
    if not whole[0] or counts[0] < np.median(counts):
        # The recording began part of the way through its first stamp.
        spacing[0] = usual
        starts[0] += max(0, np.median(counts) - counts[0]) * usual
    within = np.arange(len(times)) - np.repeat(firsts, counts)
    return np.asarray(np.repeat(starts, counts) + within * np.repeat(spacing, counts))


def _even_rate(
    times: Seconds, edges: list[int], rate: float, jitter: float, prefer: float
) -> float | None:
    """Return the roundest rate that fits as well as the measured one, if the rows are even."""
    firsts = np.repeat(edges[:-1], np.diff(edges))
    rows, elapsed = np.arange(len(times)) - firsts, times - times[firsts]

    def misfit(candidate: float) -> float:
        return float(np.abs(elapsed - rows / candidate).max())

    allowed = min(jitter, 2 * misfit(rate) + 1e-6)
    rounded = (round(float(rate), digits) for digits in range(7))
    near = (each for each in dict.fromkeys((prefer, *rounded)) if abs(each / rate - 1) < 0.01)
    return next((each for each in near if misfit(each) <= allowed), None)


def _round_rate(rate: float, prefer: float) -> float:
    if abs(prefer / rate - 1) < 0.02:
        return prefer
    return float(round(rate) if abs(round(rate) / rate - 1) < 0.01 else round(rate, 2))
