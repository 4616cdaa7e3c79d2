"""A window takes over the resampled samples that it has in common with the one before.

They are the very bits that it would work out itself. So no checkpoint holds them, and no label
depends on whether there were any to take over.
"""

from collections.abc import Sequence
from typing import TypeAlias

import msgspec
import numpy as np

from physiostream.model.task import Floats
from physiostream.stream.signals.resample import Resampler

# Fewer multiplications than this take less time than handing their results on.
_LEAST_WORK = 100_000
_NOTHING = np.zeros(0, np.float32)


class Overlap(msgspec.Struct, eq=False, gc=False):
    """What a track's last window leaves to the next."""

    stop: int = -1
    """Where a window must end to take these samples over, counted in the device's samples."""
    offsets: Floats = _NOTHING
    samples: Floats = _NOTHING


Place: TypeAlias = tuple[Overlap, int]
"""The overlap of a window's track, and where the window ends."""


def is_worth_sharing(resampler: Resampler, channels: int) -> bool:
    return resampler.weights[: resampler.common].size * channels >= _LEAST_WORK


def resample_once(
    resampler: Resampler, samples: Floats, offsets: Floats, places: Sequence[Place]
) -> Floats:
    """Resample (windows, channels, n) samples, of which a track's come in time order.

    The (windows, channels) `offsets` were taken from the device's samples, and are NaN where
    those were changed in any other way.
    """
    earlier = np.full_like(offsets, np.nan)
    latest = {overlap: (overlap.stop, overlap.offsets) for overlap, _ in places}
    for row, (overlap, stop) in enumerate(places):
        due, taken = latest[overlap]
        if stop == due:
            earlier[row] = taken
        latest[overlap] = stop + resampler.step, offsets[row]
    known, common = earlier == offsets, resampler.common
    size = common * resampler.weights.shape[2]
    resampled = np.empty((*offsets.shape, resampler.length), np.float32)
    resampled[..., size:] = resampler(samples, slice(common, None))
    if not known.all():
        resampled[~known, :size] = resampler(samples[~known], slice(common))
    head, handed_on = resampled[..., :size], resampled[..., resampler.hop :][..., :size]
    for row, count in enumerate(known.sum(1).tolist()):
        overlap, stop = places[row]
        if count:
            channels = known[row] if count < known.shape[1] else slice(None)
            head[row, channels] = overlap.samples[channels]
        # They change together, so that an interrupted batch leaves no samples at a wrong place.
        overlap.samples, overlap.offsets = handed_on[row].copy(), offsets[row]
        overlap.stop = stop + resampler.step
    return resampled
