"""Resampling of whole batches of windows, as matrix products.

The filter's state is the margin: the samples carried over from before each window. At the window's
end it mirrors the signal instead of looking ahead, so resampling delays no label.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats, Task
from physiostream.stream.signals.tiles import in_tiles

ROUNDING = 0.005
_KAISER_BETA = 6.0
_OVERSAMPLING = 8
# Zero crossings on each side of the filter.
_REACH = 10
# Output samples that share one small dense matrix.
_BLOCK = 16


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


def resample(samples: Floats, *, margin: int, length: int) -> Floats:
    """Turn (windows, channels, margin + n) into (windows, channels, length)."""
    size = samples.shape[2]
    if (margin, size) == (0, length):
        return samples
    # Plain averaging first keeps the filter short at rates of many kilohertz.
    pooled = max(1, (size - margin) // (length * _OVERSAMPLING))
    if pooled > 1:
        samples = samples[..., size % pooled :].reshape(*samples.shape[:2], -1, pooled).mean(3)
    firsts, weights = _filter(size, margin, length, pooled)

    def filtered(tiles: Floats) -> Floats:
        spans = np.lib.stride_tricks.sliding_window_view(tiles, weights.shape[1], 2)[:, :, firsts]
        blocks = np.empty((*spans.shape[:3], _BLOCK), np.float32)
        np.matmul(spans.swapaxes(1, 2), weights, out=blocks.swapaxes(1, 2))
        return blocks

    return np.asarray(in_tiles(filtered, samples)[..., :length], order="C")


@lru_cache(maxsize=32)
def _filter(size: int, margin: int, length: int, pooled: int) -> tuple[NDArray[np.intp], Floats]:
    """A Kaiser-windowed sinc around each output sample, of unit gain at 0 Hz.

    Return the first input sample of each block of outputs, and (blocks, span, outputs) weights.
    """
    step = (size - margin) / length / pooled
    centres = (margin - size % pooled - (pooled - 1) / 2) / pooled + step * np.arange(length)
    stretch = max(1.0, step)
    reach = int(np.ceil(_REACH * stretch))
    taps = np.floor(centres).astype(np.int32)[:, None] + np.arange(1 - reach, reach + 1)
    distance = taps - centres[:, None]
    taper = np.i0(_KAISER_BETA * np.sqrt(np.clip(1 - (distance / reach) ** 2, 0, 1)))
    weights = np.sinc(distance / stretch) * taper
    weights /= weights.sum(1, keepdims=True)
    last = size // pooled - 1
    mirrored = np.clip(last - np.abs(last - taps), 0, last)
    block, place = np.divmod(np.arange(length)[:, None], _BLOCK)
    firsts = np.minimum.reduceat(mirrored.min(1), np.arange(0, length, _BLOCK))
    span = int((mirrored - firsts[block]).max()) + 1
    firsts = np.minimum(firsts, last + 1 - span)
    dense = np.zeros((len(firsts), span, _BLOCK), np.float32)
    np.add.at(dense, (block, mirrored - firsts[block], place), weights.astype(np.float32))
    return firsts, dense
