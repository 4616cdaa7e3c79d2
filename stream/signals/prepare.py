"""From raw windows to what the model reads: bridge dropouts, check, clean and resample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from physiostream.model.task import Floats
from physiostream.stream.messages.records import Status
from physiostream.stream.signals.quality import Findings, check_basic, check_eeg, check_motion
from physiostream.stream.signals.resample import resample
from physiostream.stream.signals.spectrum import Spectrum, remove_hum
from physiostream.stream.windowing.grid import Grid

MIN_COVERAGE = 0.98
# Far beyond any signal, and small enough that sums of squares stay finite.
_LARGEST = 1e12
# More than this at once falls out of the CPU's cache.
_SLICE_BYTES = 800_000


@dataclass(frozen=True)
class Prepared:
    samples: Floats
    """(windows, channels, task.window), finite whatever the status."""
    statuses: list[Status]
    coverage: list[float]


def prepare(grid: Grid, raw: Sequence[bytes]) -> Prepared:
    """Prepare windows of one grid. No window affects another."""
    step = max(1, _SLICE_BYTES // (grid.length * grid.width))
    if len(raw) <= step:
        return _prepare(grid, raw)
    parts = [_prepare(grid, raw[at : at + step]) for at in range(0, len(raw), step)]
    return Prepared(
        np.concatenate([part.samples for part in parts]),
        [status for part in parts for status in part.statuses],
        [share for part in parts for share in part.coverage],
    )


def _prepare(grid: Grid, raw: Sequence[bytes]) -> Prepared:
    task, lead = grid.task, grid.lead
    interleaved = np.frombuffer(b"".join(raw), "<f4").reshape(len(raw), -1, len(task.channels))
    samples = interleaved.transpose(0, 2, 1).copy()
    coverage = np.ones(len(raw))
    for row in np.flatnonzero(~(np.abs(samples).max((1, 2)) < _LARGEST)):
        coverage[row] = _bridge(samples[row], lead)
    window = samples[..., lead:]

    findings: Findings = [("gap", coverage < MIN_COVERAGE - 1e-9)]
    findings += check_motion(window, grid.rate) if task.checks == "gravity" else check_basic(window)
    if task.remove_offset:
        samples -= window.mean(2, keepdims=True, dtype=np.float64).astype(np.float32)
    if task.checks == "eeg":
        spectrum = Spectrum(window, grid.rate)
        had_hum = remove_hum(samples, spectrum)
        if had_hum.any():
            spectrum = Spectrum(window, grid.rate)
        hum_alone, *others = check_eeg(window, spectrum, had_hum)
        # A pure tone sits at its own extremes, and is not to be called clipped for that.
        findings = [findings[0], hum_alone, *findings[1:], *others]

    statuses: list[Status] = ["ok"] * len(raw)
    for status, mask in reversed(findings):
        for row in mask.nonzero()[0]:
            statuses[row] = status
    resampled = resample(samples, lead=lead, length=task.window)
    return Prepared(resampled, statuses, coverage.round(4).tolist())


def _bridge(samples: Floats, lead: int) -> float:
    """Join missing samples of (channels, n) by straight lines, in place; return the coverage."""
    known = np.isfinite(samples)
    for channel, present in zip(samples, known, strict=True):
        there, missing = np.flatnonzero(present), np.flatnonzero(~present)
        channel[there] = channel[there].clip(-_LARGEST, _LARGEST)
        channel[missing] = np.interp(missing, there, channel[there]) if len(there) else 0
    return float(known[:, lead:].all(0).mean())
