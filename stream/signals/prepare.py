"""From raw windows to what the model reads: bridge dropouts, check, clean and resample."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats, Task
from physiostream.stream.messages.records import Status
from physiostream.stream.signals.kinds import BASIC_CHECKS, kind_of
from physiostream.stream.signals.overlap import Place, is_worth_sharing, resample_once
from physiostream.stream.signals.quality import inspect_basic
from physiostream.stream.signals.resample import Sampling, resampler_for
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


def prepare(
    task: Task, sampling: Sampling, raw: Sequence[bytes], places: Iterable[Place] = ()
) -> Prepared:
    """Prepare windows of interleaved float32 samples. No window affects another.

    With their `places`, which are read only if that pays, an overlap is resampled once.
    """
    step, places = max(1, _SLICE_BYTES // len(raw[0])), iter(places)
    with np.errstate():
        # NumPy would first copy rows that are shorter than this, where it broadcasts along them.
        np.setbufsize(512)
        slices = (raw[at : at + step] for at in range(0, len(raw), step))
        parts = [_inspect(task, sampling, part, places) for part in slices]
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
    task: Task, sampling: Sampling, raw: Sequence[bytes], places: Iterator[Place]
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
    coarse, fine = _take_coarse_offsets(samples, margin, task)
    inspect = inspect_basic if task.checks == BASIC_CHECKS else kind_of(task).inspect
    findings, cleaned = inspect(samples, sampling, task)
    faults = np.zeros(len(samples), np.intp)
    for status, mask in reversed(findings):
        faults[mask] = _PLACES[status]
    faults[coverage < MIN_COVERAGE - 1e-9] = _PLACES["gap"]
    coarse[cleaned | ~sound] = np.nan
    resampled = _resample(task, sampling, samples, coarse, places)
    if task.remove_offset:
        resampled -= fine
    if task.high_pass_hz:
        slow = slow_waves(task.window, task.high_pass_hz / task.rate)
        resampled -= in_tiles(lambda tiles: tiles @ slow @ slow.T, resampled)
    return resampled, faults, coverage


def _take_coarse_offsets(samples: Floats, margin: int, task: Task) -> tuple[Floats, Floats]:
    """Return the part of each mean that was taken out, in place, and the part that is left.

    The coarse part would cost the later steps their precision. It seldom changes from one window
    to the next, so the samples that they have in common stay the same.
    """
    coarse = np.zeros((*samples.shape[:2], 1), np.float32)
    if not task.remove_offset:
        return coarse, coarse.copy()
    means, step = samples[..., margin:].mean(2, keepdims=True), kind_of(task).offset_step
    if step and (coarse := (means / step).round() * step).any():
        samples -= coarse
        means = samples[..., margin:].mean(2, keepdims=True)
    return coarse, means


def _resample(
    task: Task, sampling: Sampling, samples: Floats, offsets: Floats, places: Iterator[Place]
) -> Floats:
    if sampling.length == task.window:
        return samples
    resampler = resampler_for(sampling.length, sampling.margin, task.window, task.hop)
    offsets = offsets.reshape(-1, sampling.channels)
    if is_worth_sharing(resampler, sampling.channels) and (own := [*islice(places, len(offsets))]):
        whole = resample_once(resampler, samples.reshape(*offsets.shape, -1), offsets, own)
        return whole.reshape(*samples.shape[:2], -1)
    return np.ascontiguousarray(resampler(samples))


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
