"""Band powers for the signal checks, and the removal of mains hum."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from physiostream.model.task import Floats

MAINS_HZ = (50.0, 60.0)
_QUIET_BAND_HZ = (30.0, 38.0)
_HUM_RATIO = 6.0
_LONGEST_FIT = 2560
_FAINTEST_HUM_UV = 0.3
# A quarter of the bins of any noise have less than this share of its mean power.
_QUARTILE_OF_NOISE = 0.29


class Spectrum:
    """The power of (windows, channels, n) samples, summed over the channels."""

    def __init__(self, samples: Floats, rate: float) -> None:
        size = samples.shape[-1]
        self.rate = rate
        self.bin_hz = rate / size
        self._bins = fft.rfft(samples, norm="forward")
        self.power: Floats = np.square(np.abs(self._bins)).sum(1)

    def band(self, low_hz: float, high_hz: float) -> Floats:
        """(windows, bins) from `low_hz` to `high_hz`: at least one bin, and never 0 Hz."""
        last = self.power.shape[1] - 1
        low = min(max(1, round(low_hz / self.bin_hz)), last)
        return self.power[:, low : max(low, round(high_hz / self.bin_hz)) + 1]

    def continuum(self, low_hz: float, high_hz: float, block: int) -> tuple[Floats, Floats]:
        """Return the RMS of what is spread over a band's bins, and the RMS of the whole band.

        The lower quartile of each `block` of bins passes over any tones among them.
        """
        bins = self._bins[..., max(1, int(low_hz / self.bin_hz)) : round(high_hz / self.bin_hz) + 2]
        # This is Hann's taper, without which a tone or a drift would leak into every bin.
        tapered = bins[..., 1:-1] - 0.5 * (bins[..., :-2] + bins[..., 2:])
        power = np.square(np.abs(tapered)).sum(1) * (2 / 1.5)
        blocks = np.sort(power[:, : power.shape[1] // block * block].reshape(len(power), -1, block))
        spread = blocks[..., block // 4].sum(1) * (block / _QUARTILE_OF_NOISE)
        return np.sqrt(spread), np.sqrt(power.sum(1))


def remove_hum(samples: Floats, spectrum: Spectrum) -> NDArray[np.bool_]:
    """Subtract mains hum, in place, from the windows that have it; return which ones did."""
    rate = spectrum.rate
    # Where each mains frequency shows at this rate. One that folds into the EEG itself stays.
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
