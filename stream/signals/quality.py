"""Signal checks: which windows are fit to be labelled. docs/signals.md lists the thresholds."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats
from physiostream.stream.messages.records import Status
from physiostream.stream.signals.spectrum import Spectrum

Mask: TypeAlias = NDArray[np.bool_]
Findings: TypeAlias = list[tuple[Status, Mask]]
"""Statuses with the windows that earn them. The first that applies wins."""

EEG_RMS_UV = (1.0, 1500.0)
GRAVITY_G = (0.55, 1.7)
MAX_TURN_RAD_S = 10.0
_LEAST_SPREAD_UV = 0.5
_LONG_SECONDS = 20
_STRETCHES = 5
_BEAT_RATIO = 4.8
# Chi-squared with six degrees of freedom passes 19 once in 240.
_CHANCE = 19.0
_SLIGHT_TILT = 0.04


def check_basic(samples: Floats) -> Findings:
    """Any signal, (windows, channels, n)."""
    return [("clipped", _railed(samples, share=0.1)), ("flat", _stalled(samples))]


def check_eeg(samples: Floats, spectrum: Spectrum, had_hum: Mask) -> Findings:
    """EEG in microvolts, with its offset and its hum removed."""
    rms = np.sqrt(2 * spectrum.band(0.3, 38).sum(1))
    faint, tone = rms < EEG_RMS_UV[0], np.zeros(len(rms), bool)
    long = spectrum.bin_hz <= 1 / _LONG_SECONDS
    # In a second, a seizure is nearly a tone, and its spikes are as sharp as a heartbeat.
    block, least_spread = (16, 0.15) if long else (22, 0.025)
    if min(25, spectrum.rate / 2) - 0.5 >= (block + 2) * spectrum.bin_hz:
        spread, whole = spectrum.continuum(0.5, 25, block)
        tone = ~faint & (spread < least_spread * whole)
        faint |= spread < _LEAST_SPREAD_UV
    # A short window has too few bins below the mains to tell muscle activity from noise.
    top_hz = max(46, min(150 * spectrum.bin_hz, 0.45 * spectrum.rate))
    edges_hz = (0.3, 3, 7, 13, 20, 30, 46, top_hz)
    findings: Findings = [
        ("noisy", faint & had_hum),
        ("unfamiliar", tone),
        ("flat", faint),
        ("noisy", _white(spectrum, edges_hz)),
        ("unfamiliar", rms > EEG_RMS_UV[1]),
    ]
    if long:
        # An open input's noise is white only as far as the amplifier's low-pass filter.
        findings.append(("noisy", _white(spectrum, (1, 3, 7, 13, 20, 28))))
        findings.append(
            ("unfamiliar", _pulsed(samples[..., :: max(1, round(spectrum.rate / 100))]))
        )
    return findings


def check_motion(samples: Floats, rate: float) -> Findings:
    """Acceleration in g on the first three channels; any others are rotation in rad/s."""
    acceleration, rotation = samples[:, :3], samples[:, 3:]
    gravity = np.linalg.norm(acceleration.mean(2), axis=1)
    spectrum = Spectrum(acceleration, rate)
    # A sensor at rest shows only its own faint white noise, on a few levels.
    moving = 2 * spectrum.band(0, rate).sum(1) > 0.15**2
    # Running is broadband too, but it has a beat.
    beatless = spectrum.band(0, rate).max(1) < _BEAT_RATIO * spectrum.band(0, rate).mean(1)
    spinning = np.square(rotation).sum(1).mean(1) > MAX_TURN_RAD_S**2
    return [
        ("flat", _stalled(acceleration, stretches=1)),
        ("clipped", moving & _railed(acceleration, share=0.3, least_range=0.3)),
        ("noisy", moving & beatless & _white(spectrum, (0, 3, 6, 10, 15, 20, 25))),
        ("unfamiliar", (gravity < GRAVITY_G[0]) | (gravity > GRAVITY_G[1]) | spinning),
    ]


def _stalled(samples: Floats, stretches: int = _STRETCHES) -> Mask:
    """Every channel stands still for a whole stretch of the window."""
    stretches = min(stretches, samples.shape[2] // 2)
    size = samples.shape[2] // stretches
    parts = samples[..., : size * stretches].reshape(*samples.shape[:2], stretches, size)
    stalled: Mask = (parts == parts[..., :1]).all((1, 3)).any(1)
    return stalled


def _pulsed(samples: Floats) -> Mask:
    """Each stretch changes in a few sharp steps, as a heartbeat or a square wave does."""
    size = samples.shape[2] // _STRETCHES
    steps = np.abs(np.diff(samples[..., : size * _STRETCHES].reshape(len(samples), -1, size)))
    # The mean step of noise is 0.8 of its RMS, and that of EEG 0.6 or more.
    pulsed: Mask = (np.square(steps.sum(2)) < 0.5**2 * size * np.vecdot(steps, steps)).all(1)
    return pulsed


def _railed(samples: Floats, *, share: float, least_range: float = 0) -> Mask:
    """Some channel spends more than `share` of the window at its own extremes."""
    low, high = samples.min(2, keepdims=True), samples.max(2, keepdims=True)
    margin = 0.001 * (high - low)
    at_rail = np.count_nonzero((samples <= low + margin) | (samples >= high - margin), axis=2)
    railed: Mask = ((at_rail > share * samples.shape[2]) & (high - low > least_range)[..., 0]).any(
        1
    )
    return railed


def _white(spectrum: Spectrum, edges_hz: tuple[float, ...]) -> Mask:
    """The bands' powers differ no more than by chance: a likelihood-ratio test of flatness."""
    last = spectrum.power.shape[1] - 1
    edges = np.array(sorted({min(max(1, round(hz / spectrum.bin_hz)), last) for hz in edges_hz}))
    if len(edges) < 3:
        return np.zeros(len(spectrum.power), bool)
    bins = np.diff(edges)
    bands = np.add.reduceat(spectrum.power[:, : edges[-1]], edges[:-1], axis=1) + 1e-30
    overall = bands.sum(1, keepdims=True) / bins.sum()
    unevenness = 2 * (bins * (np.log(overall) - np.log(bands / bins))).sum(1)
    white: Mask = unevenness < _CHANCE + _SLIGHT_TILT * bins.sum()
    return white
