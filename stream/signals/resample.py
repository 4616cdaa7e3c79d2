"""Resampling of whole batches of windows, as matrix products.

The filter's state is the margin: the samples carried over from before each window. At the window's
end it mirrors the signal instead of looking ahead, so resampling delays no label.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from physiostream.model.task import Floats, Task
from physiostream.stream.signals.tiles import in_tiles

ROUNDING = 0.005
_KAISER_BETA = 6.0
_OVERSAMPLING = 8
# Zero crossings on each side of the filter.
_REACH = 10
# Output samples that share one small dense matrix: the first of these that divides the hop.
_BLOCKS = (16, 20)


class Sampling(NamedTuple):
    """How one window comes from a device. Every count is in the device's own samples."""

    rate: float
    """The round rate nearest to the device's, so that devices of one make share a batch."""
    channels: int
    length: int
    margin: int
    """Earlier samples that come with each window, for the resampling filter."""
    rounded: bool
    """Whether the device's rate is another, by `ROUNDING` at most."""

    @classmethod
    def of(cls, task: Task, rate: float, channels: int) -> "Sampling":
        choices = task.rate, 2.0 ** round(math.log2(rate)), float(f"{rate:.2g}")
        near = next((c for c in choices if abs(c / rate - 1) <= ROUNDING), float(f"{rate:.3g}"))
        # The slack keeps a length that is a whole number on paper from rounding down.
        length = max(2, math.floor(task.window * near / task.rate + 1e-4))
        reach = math.ceil(_REACH * max(1, length / task.window))
        return cls(near, channels, length, 0 if length == task.window else reach, near != rate)


@dataclass(frozen=True, eq=False)
class Resampler:
    """Each block of output samples is one small matrix product, over a span of the input."""

    length: int
    hop: int
    step: int
    """The hop, in input samples."""
    pooled: int
    """So many input samples are summed first, which keeps the filter short at many kilohertz."""
    firsts: NDArray[np.intp]
    """The input sample at which each block's span begins."""
    weights: Floats
    """(blocks, span, outputs)"""

    def __call__(self, samples: Floats, blocks: slice = slice(None)) -> Floats:
        """Turn (..., margin + n) samples into (..., length), or into those blocks of that."""
        firsts, weights, pooled = self.firsts[blocks], self.weights[blocks], self.pooled
        _, span, outputs = weights.shape
        samples = samples[..., firsts[0] : firsts[-1] + span * pooled]
        sums = reduce(np.add, (samples[..., at::pooled] for at in range(pooled)))

        def filtered(tiles: Floats) -> Floats:
            spans = sliding_window_view(tiles, span, 2)[:, :, (firsts - firsts[0]) // pooled]
            results = np.empty((*spans.shape[:3], outputs), np.float32)
            np.matmul(spans.swapaxes(1, 2), weights, out=results.swapaxes(1, 2))
            return results

        return in_tiles(filtered, sums)[..., : self.length - (blocks.start or 0) * outputs]

    @cached_property
    def common(self) -> int:
        """How many of a window's first blocks are the same products as some of the one before."""
        later, rest = divmod(self.hop, self.weights.shape[2])
        if rest:
            return 0
        same = self.firsts[later:] - self.firsts[:-later] == self.step
        same &= (self.weights[later:] == self.weights[:-later]).all((1, 2))
        return int(same.cumprod().sum())


@lru_cache(maxsize=32)
def resampler_for(count: int, margin: int, length: int, hop: int) -> Resampler:
    """A Kaiser-windowed sinc around each output sample, of unit gain at 0 Hz."""
    pooled = max(1, count // (length * _OVERSAMPLING))
    size, skipped = divmod(margin + count, pooled)
    # Counted in whole numbers, places that are a hop apart get the very same weights.
    parts, lead = 2 * length * pooled, length * (2 * (margin - skipped) - pooled + 1)
    centres, past = np.divmod(lead + 2 * count * np.arange(length)[:, None], parts)
    stretch = max(1.0, count / length / pooled)
    reach = math.ceil(_REACH * stretch)
    taps = np.arange(1 - reach, reach + 1)
    distance = taps - past / parts
    taper = np.i0(_KAISER_BETA * np.sqrt(np.clip(1 - (distance / reach) ** 2, 0, 1)))
    weights = np.sinc(distance / stretch) * taper
    weights /= pooled * weights.sum(1, keepdims=True)
    mirrored = np.clip(size - 1 - np.abs(size - 1 - centres - taps), 0, size - 1)
    outputs = next((each for each in _BLOCKS if not hop % each), _BLOCKS[0])
    block, place = np.divmod(np.arange(length)[:, None], outputs)
    firsts = np.minimum.reduceat(mirrored.min(1), np.arange(0, length, outputs))
    span = int((mirrored - firsts[block]).max()) + 1
    firsts = np.minimum(firsts, size - span)
    dense = np.zeros((len(firsts), span, outputs), np.float32)
    np.add.at(dense, (block, mirrored - firsts[block], place), weights.astype(np.float32))
    return Resampler(length, hop, hop * count // length, pooled, skipped + firsts * pooled, dense)
