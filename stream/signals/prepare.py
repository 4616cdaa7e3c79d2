"""From raw windows to what the model reads: bridge dropouts, check, clean and resample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from physiostream.model.task import Floats, Task
from physiostream.stream.messages.records import Status
from physiostream.stream.signals.kinds import BASIC_CHECKS, kind_of
from physiostream.stream.signals.quality import Findings, inspect_basic
from physiostream.stream.signals.resample import Sampling, resample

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


def prepare(task: Task, sampling: Sampling, raw: Sequence[bytes]) -> Prepared:
    """Prepare windows of interleaved float32 samples. No window affects another."""
    step = max(1, _SLICE_BYTES // len(raw[0]))
    if len(raw) <= step:
        return _prepare(task, sampling, raw)
    parts = [_prepare(task, sampling, raw[at : at + step]) for at in range(0, len(raw), step)]
    return Prepared(
        np.concatenate([part.samples for part in parts]),
        [status for part in parts for status in part.statuses],
        [share for part in parts for share in part.coverage],
    )


def _prepare(task: Task, sampling: Sampling, raw: Sequence[bytes]) -> Prepared:
    margin = sampling.margin
    interleaved = np.frombuffer(b"".join(raw), "<f4").reshape(len(raw), -1, sampling.channels)
    samples = interleaved.transpose(0, 2, 1).copy()
    coverage = np.ones(len(raw))
    for row in np.flatnonzero(~(np.abs(samples).max((1, 2)) < _LARGEST)):
        coverage[row] = _bridge(samples[row], margin)
    inspect = inspect_basic if task.checks == BASIC_CHECKS else kind_of(task).inspect
    findings: Findings = [("gap", coverage < MIN_COVERAGE - 1e-9)]
    findings += inspect(samples, margin, sampling.rate, task)
    statuses: list[Status] = ["ok"] * len(raw)
    for status, mask in reversed(findings):
        for row in mask.nonzero()[0]:
            statuses[row] = status
    resampled = resample(samples, margin=margin, length=task.window)
    return Prepared(resampled, statuses, coverage.round(4).tolist())


def _bridge(samples: Floats, margin: int) -> float:
    """Join missing samples of (channels, n) by straight lines, in place; return the coverage."""
    known = np.isfinite(samples)
    for channel, present in zip(samples, known, strict=True):
        there, missing = np.flatnonzero(present), np.flatnonzero(~present)
        channel[there] = channel[there].clip(-_LARGEST, _LARGEST)
        channel[missing] = np.interp(missing, there, channel[there]) if len(there) else 0
    return float(known[:, margin:].all(0).mean())
