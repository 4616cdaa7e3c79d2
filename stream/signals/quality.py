"""Checks that suit any signal. docs/signals.md lists the thresholds."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats, Task
from physiostream.stream.messages.records import Status
from physiostream.stream.signals.resample import Sampling
from physiostream.stream.signals.spectrum import Spectrum

Mask: TypeAlias = NDArray[np.bool_]
Findings: TypeAlias = list[tuple[Status, Mask]]
"""Statuses with the windows that earn them. The first that applies wins."""

_STRETCHES = 5
# A glance at samples this far apart clears nearly every window.
_GLANCE = 64
# For white noise the test in `white` is chi-squared with six degrees of freedom, which exceeds
# this once in 240 windows.
_CHANCE = 19.0
_SLIGHT_TILT = 0.04


class Inspection(NamedTuple):
    findings: Findings
    cleaned: Mask | bool = False
    """The windows whose samples were changed."""


def inspect_basic(samples: Floats, sampling: Sampling, task: Task) -> Inspection:
    """`Kind.inspect` for a task that asks for no more than `check_basic`."""
    return Inspection(check_basic(samples[..., sampling.margin :]))


def check_basic(samples: Floats, railed_share: float = 0.1) -> Findings:
    """Any signal, (windows, channels, n)."""
    return [("clipped", railed(samples, share=railed_share)), ("flat", stalled(samples))]


def stalled(samples: Floats, stretches: int = _STRETCHES) -> Mask:
    """Every channel stands still for a whole stretch of the window."""
    stretches = min(stretches, samples.shape[2] // 2)
    size = samples.shape[2] // stretches
    parts = samples[..., : size * stretches].reshape(*samples.shape[:2], stretches, size)
    still: Mask = (parts[..., 1::_GLANCE] == parts[..., :1]).all((1, 3)).any(1)
    still[still] = (parts[still] == parts[still][..., :1]).all((1, 3)).any(1)
    return still


def railed(samples: Floats, *, share: float, least_range: float = 0) -> Mask:
    """Some channel spends more than `share` of the window at its own extremes."""
    low, high = samples.min(2, keepdims=True), samples.max(2, keepdims=True)
    margin = 0.001 * (high - low)
    railing = (samples <= low + margin) | (samples >= high - margin)
    at_rail = np.bitwise_count(np.packbits(railing, 2)).sum(2)
    stuck = (at_rail > share * samples.shape[2]) & (high - low > least_range)[..., 0]
    return np.asarray(stuck.any(1))


def white(spectrum: Spectrum, edges_hz: tuple[float, ...]) -> Mask:
    """The bands' powers differ no more than by chance: a likelihood-ratio test of flatness."""
    last = spectrum.power.shape[1] - 1
    edges = np.array(sorted({min(max(1, round(hz / spectrum.bin_hz)), last) for hz in edges_hz}))
    if len(edges) < 3:
        return np.zeros(len(spectrum.power), bool)
    bins = np.diff(edges)
    bands = np.add.reduceat(spectrum.power[:, : edges[-1]], edges[:-1], axis=1) + 1e-30
    overall = bands.sum(1, keepdims=True) / bins.sum()
    unevenness = 2 * (bins * (np.log(overall) - np.log(bands / bins))).sum(1)
    return np.asarray(unevenness < _CHANCE + _SLIGHT_TILT * bins.sum())
