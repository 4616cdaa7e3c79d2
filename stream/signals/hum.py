"""Finding mains hum in microvolts of signal, and subtracting it."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats
from physiostream.stream.signals.spectrum import Spectrum

MAINS_HZ = (50.0, 60.0)
_QUIET_BAND_HZ = (30.0, 38.0)
_HUM_RATIO = 6.0
_LONGEST_FIT = 2560
_FAINTEST_HUM_UV = 0.3


def remove_hum(samples: Floats, spectrum: Spectrum) -> NDArray[np.bool_]:
    """Subtract mains hum, in place, from the windows that have it; return which ones did."""
    rate = spectrum.rate
    # Below twice its frequency, mains shows as an alias. One that lands among the brain's own
    # rhythms cannot be removed without them, and is left in.
    folded = (abs(mains - rate * round(mains / rate)) for mains in MAINS_HZ)
    lines_hz = [hz for hz in folded if hz > _QUIET_BAND_HZ[1]]
    background = spectrum.band(*_QUIET_BAND_HZ).mean(1)
    humming = np.zeros(len(samples), bool)
    for hz in lines_hz:
        line = spectrum.band(hz - 0.6, hz + 0.6)
        humming |= (line.mean(1) > _HUM_RATIO * background) & (line.sum(1) > _FAINTEST_HUM_UV**2)
    if humming.any():
        cycles = tuple(hz / rate for hz in lines_hz)
        samples[humming] = _without_tones(samples[humming], cycles, round(rate))
    return humming


def _without_tones(samples: Floats, cycles_per_sample: tuple[float, ...], second: int) -> Floats:
    """Fit the tones anew every few seconds: long enough for a narrow notch, yet cheap."""
    size = samples.shape[-1]
    block = -(-size // max(1, size // max(second, min(10 * second, _LONGEST_FIT))))
    fit, tone = _tone_model(cycles_per_sample, block, 3 + block // (2 * second))
    rows = samples.reshape(-1, size).astype(np.float64)
    whole = size // block * block
    blocks = rows[:, :whole].reshape(-1, block)
    tail = rows[:, -block:] - rows[:, -block:] @ fit @ tone
    rows[:, :whole] = (blocks - blocks @ fit @ tone).reshape(-1, whole)
    rows[:, -block:] = tail
    return rows.astype(np.float32).reshape(samples.shape)


@lru_cache(maxsize=32)
def _tone_model(
    cycles_per_sample: tuple[float, ...], size: int, degree: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Least squares for tones that wander by 0.2 Hz, beside a slow trend that is left alone."""
    slow = np.polynomial.legendre.legvander(np.linspace(-1, 1, size), degree).T
    phases = 2 * np.pi * np.outer(cycles_per_sample, np.arange(size))
    tone = np.vstack([slow * wave for wave in (*np.sin(phases), *np.cos(phases))])
    return np.linalg.pinv(np.vstack([tone, slow]), rcond=1e-6)[:, : len(tone)], tone
