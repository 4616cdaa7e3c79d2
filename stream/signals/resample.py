"""Resampling of whole batches of windows, as one sparse matrix product.

The filter's state is the lead: the samples carried over from before each window. At the window's
end it mirrors the signal instead of looking ahead, so resampling delays no label.
"""

from functools import lru_cache

import numpy as np
from scipy import sparse, special

from physiostream.model.task import Floats
from physiostream.stream.windowing.grid import FILTER_REACH

_KAISER_BETA = 6.0
_OVERSAMPLING = 8


def resample(samples: Floats, *, lead: int, length: int) -> Floats:
    """Turn (windows, channels, lead + n) into (windows, channels, length)."""
    *shape, size = samples.shape
    if (lead, size) == (0, length):
        return samples
    rows = samples.reshape(-1, size)
    # Plain averaging first keeps the filter short at rates of many kilohertz.
    pooled = max(1, (size - lead) // (length * _OVERSAMPLING))
    if pooled > 1:
        rows = rows[:, size % pooled :].reshape(len(rows), -1, pooled).mean(2)
    result: Floats = _filter(size, lead, length, pooled) @ np.ascontiguousarray(rows.T)
    return np.ascontiguousarray(result.T).reshape(*shape, length)


@lru_cache(maxsize=32)
def _filter(size: int, lead: int, length: int, pooled: int) -> sparse.csr_array:
    """A Kaiser-windowed sinc around each output sample, of unit gain at 0 Hz."""
    step = (size - lead) / length / pooled
    centres = (lead - size % pooled - (pooled - 1) / 2) / pooled + step * np.arange(length)
    stretch = max(1.0, step)
    reach = int(np.ceil(FILTER_REACH * stretch))
    taps = np.floor(centres).astype(np.int32)[:, None] + np.arange(1 - reach, reach + 1)
    distance = taps - centres[:, None]
    taper = special.i0(_KAISER_BETA * np.sqrt(np.clip(1 - (distance / reach) ** 2, 0, 1)))
    weights = np.sinc(distance / stretch) * taper
    weights /= weights.sum(1, keepdims=True)
    last = size // pooled - 1
    mirrored = np.clip(last - np.abs(last - taps), 0, last)
    where = np.repeat(np.arange(length), taps.shape[1]), mirrored.ravel()
    return sparse.csr_array((weights.ravel().astype(np.float32), where), shape=(length, last + 1))
