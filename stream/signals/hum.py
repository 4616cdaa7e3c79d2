"""Finding mains hum in microvolts of signal, and subtracting it."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats
from physiostream.stream.signals.spectrum import Spectrum
from physiostream.stream.signals.tiles import in_tiles

MAINS_HZ = (50.0, 60.0)
_QUIET_BAND_HZ = (30.0, 38.0)
_HUM_RATIO = 6.0
_LONGEST_FIT = 2560
_FAINTEST_HUM_UV = 0.3


def remove_hum(samples: Floats, spectrum: Spectrum, *, rounded: bool) -> NDArray[np.bool_]:
    """Subtract mains hum, in place, from the windows that have it; return which ones did.

    A `rounded` rate moves the hum by up to 0.3 Hz, so the notch is wider.
    """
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
        samples[humming] = _without_tones(samples[humming], cycles, round(rate), rounded)
    return humming


def _without_tones(samples: Floats, cycles: tuple[float, ...], second: int, wide: bool) -> Floats:
    """Fit the tones anew every few seconds: long enough for a narrow notch, yet cheap."""
    size = samples.shape[-1]
    block = -(-size // max(1, size // max(second, min(10 * second, _LONGEST_FIT))))
    fit, tone = _tone_model(cycles, block, 3 + (3 if wide else 1) * block // (2 * second))

    def cleaned(tiles: Floats) -> Floats:
        rest = np.empty_like(tiles)
        for start in (*range(0, size - block, block), size - block):
            part = tiles[..., start : start + block]
            np.subtract(part, part @ fit @ tone, out=rest[..., start : start + block])
        return rest

    return in_tiles(cleaned, samples)


@lru_cache(maxsize=32)
def _tone_model(cycles: tuple[float, ...], size: int, degree: int) -> tuple[Floats, Floats]:
    """Least squares for tones that wander by 0.2 Hz, beside a slow trend that is left alone.

    The tones have so many `cycles` a sample.
    """
    slow = np.polynomial.legendre.legvander(np.linspace(-1, 1, size), degree).T
    phases = 2 * np.pi * np.outer(cycles, np.arange(size))
    tone = np.vstack([slow * wave for wave in (*np.sin(phases), *np.cos(phases))])
    fit = np.linalg.pinv(np.vstack([tone, slow]), rcond=1e-6)[:, : len(tone)]
    # In an orthonormal basis no large terms cancel, so single precision is enough.
    basis = np.linalg.qr(tone.T).Q
    return (fit @ (tone @ basis)).astype(np.float32), basis.T.astype(np.float32, order="C")
