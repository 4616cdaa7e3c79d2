"""Spectra: band powers for the signal checks, and spectrograms for people to look at."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats

# A quarter of the bins of any noise have less than this share of its mean power.
_QUARTILE_OF_NOISE = 0.29
_LONGEST_FRAME = 8192
_MOST_FRAMES = 12


class Spectrum:
    """The power of (windows, channels, n) samples, summed over the channels."""

    def __init__(self, samples: Floats, rate: float) -> None:
        size = samples.shape[-1]
        self.rate = rate
        self.bin_hz = rate / size
        self._bins = np.fft.rfft(samples, norm="forward")
        self.power: Floats = _power(self._bins)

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
        power = _power(tapered) * (2 / 1.5)
        blocks = np.sort(power[:, : power.shape[1] // block * block].reshape(len(power), -1, block))
        spread = blocks[..., block // 4].sum(1) * (block / _QUARTILE_OF_NOISE)
        return np.sqrt(spread), np.sqrt(power.sum(1))


def _power(bins: NDArray[np.complexfloating]) -> Floats:
    power: Floats = np.abs(bins)
    power *= power
    return power.sum(1) if power.shape[1] > 1 else power[:, 0]


def spectrogram(
    read: Callable[[int, int], Floats],
    rate: float,
    edges_s: NDArray[np.float64],
    *,
    frame_s: float,
    top_hz: float,
) -> tuple[float, NDArray[np.float64]]:
    """Return a bin's width in Hz, and (columns, bins) power density in dB, from the first bin up.

    A column lies between two of `edges_s`, and is Welch's mean over a few frames from its middle,
    summed over the channels. `read(start, stop)` gives (channels, n) samples with NaN for those
    that are missing, and a column with no whole frame is NaN.
    """
    size = min(max(8, round(frame_s * rate)), _LONGEST_FRAME)
    bins = min(size // 2, round(top_hz * size / rate))
    frames = int(np.clip(2 * (edges_s[1] - edges_s[0]) * rate / size - 1, 1, _MOST_FRAMES))
    span, taper = size + (frames - 1) * (size // 2), np.hanning(size).astype(np.float32)
    power = np.empty((len(edges_s) - 1, bins))
    with np.errstate(all="ignore"):
        for column, middle in enumerate((edges_s[:-1] + edges_s[1:]) / 2 * rate):
            samples = read(start := round(middle) - span // 2, start + span)
            pieces = np.lib.stride_tricks.sliding_window_view(samples, size, 1)[:, :: size // 2]
            spectra = np.fft.rfft((pieces - pieces.mean(2, keepdims=True)) * taper)
            each = np.square(np.abs(spectra[..., 1 : bins + 1])).sum(0)
            whole = each[np.isfinite(each[:, 0])]
            power[column] = whole.sum(0) / len(whole)
        return rate / size, 10 * np.log10(2 * power / (rate * np.square(taper).sum()) + 1e-12)
