"""From raw windows to what the model reads: bridge dropouts, check, clean and resample."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats, Task
from physiostream.stream.messages.records import Status
from physiostream.stream.signals.kinds import BASIC_CHECKS, kind_of
from physiostream.stream.signals.quality import Findings, inspect_basic
from physiostream.stream.signals.resample import Sampling, resample
from physiostream.stream.signals.tiles import in_tiles

MIN_COVERAGE = 0.98
# Far beyond any signal, and small enough that sums of squares stay finite.
_LARGEST = 1e12
# More than this at once falls out of the CPU's cache.
_SLICE_BYTES = 800_000
_PLACES = {status: place for place, status in enumerate(get_args(Status))}
_STATUSES = np.array(list(_PLACES), object)


@dataclass(frozen=True)
class Prepared:
    samples: Floats
    """(windows, channels, task.window), finite whatever the status."""
    statuses: list[Status]
    coverage: list[float]
    dropped: dict[int, dict[int, Status]] = field(default_factory=dict)
    """By window, the channels that were left out of it, and why. Their samples are zeros."""


def prepare(task: Task, sampling: Sampling, raw: Sequence[bytes]) -> Prepared:
    """Prepare windows of interleaved float32 samples. No window affects another."""
    step = max(1, _SLICE_BYTES // len(raw[0]))
    with np.errstate():
        # NumPy would first copy rows that are shorter than this, where it broadcasts along them.
        np.setbufsize(512)
        parts = [_inspect(task, sampling, raw[at : at + step]) for at in range(0, len(raw), step)]
    samples, faults, coverage = (
        map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0]
    )
    if not task.every_channel:
        return Prepared(samples, _STATUSES[faults].tolist(), coverage.round(4).tolist())
    samples[faults > 0] = 0
    faults = faults.reshape(len(raw), -1)
    statuses: list[Status] = ["ok"] * len(raw)
    dropped = {}
    for row in np.flatnonzero(faults.any(1)).tolist():
        if faults[row].all():
            statuses[row] = _STATUSES[np.bincount(faults[row]).argmax()]
        else:
            dropped[row] = {at: _STATUSES[fault] for at, fault in enumerate(faults[row]) if fault}
    best = coverage.reshape(faults.shape).max(1).round(4).tolist()
    return Prepared(samples.reshape(*faults.shape, -1), statuses, best, dropped)


def _inspect(
    task: Task, sampling: Sampling, raw: Sequence[bytes]
) -> tuple[Floats, NDArray[np.intp], NDArray[np.float64]]:
    """Return samples, places in `_STATUSES` and coverage, a row for each thing judged alone."""
    margin, size = sampling.margin, sampling.margin + sampling.length
    interleaved = np.frombuffer(bytearray().join(raw), "<f4").reshape(-1, size, sampling.channels)
    samples = np.ascontiguousarray(interleaved.mT).reshape(-1, len(task.channels), size)
    coverage = np.ones(len(samples))
    with np.errstate(all="ignore"):
        sound = (np.vecdot(samples, samples) < _LARGEST**2).all(1)
    for row in np.flatnonzero(~sound):
        coverage[row] = _bridge(samples[row], margin)
    inspect = inspect_basic if task.checks == BASIC_CHECKS else kind_of(task).inspect
    findings: Findings = [("gap", coverage < MIN_COVERAGE - 1e-9)]
    findings += inspect(samples, sampling, task)
    faults = np.zeros(len(samples), np.intp)
    for status, mask in reversed(findings):
        faults[mask] = _PLACES[status]
    resampled = resample(samples, margin=margin, length=task.window)
    if task.high_pass_hz:
        slow = slow_waves(task.window, task.high_pass_hz / task.rate)
        resampled -= in_tiles(lambda tiles: tiles @ slow @ slow.T, resampled)
    return resampled, faults, coverage


@cache
def slow_waves(length: int, cycles_a_sample: float) -> Floats:
    """Return (length, n) orthonormal cosines up to that frequency. They fit drift with no edges."""
    half_cycles = np.arange(int(2 * cycles_a_sample * length) + 1)
    waves = np.cos(np.pi * np.outer(np.arange(length) + 0.5, half_cycles) / length)
    return np.asarray(waves / np.linalg.norm(waves, axis=0), np.float32)


def _bridge(samples: Floats, margin: int) -> float:
    """Join missing samples of (channels, n) by straight lines, in place; return the coverage."""
    known = np.isfinite(samples)
    for channel, present in zip(samples, known, strict=True):
        there, missing = np.flatnonzero(present), np.flatnonzero(~present)
        channel[there] = channel[there].clip(-_LARGEST, _LARGEST)
        channel[missing] = np.interp(missing, there, channel[there]) if len(there) else 0
    return float(known[:, margin:].all(0).mean())
