"""For any signal: the augmentations in the review by Liu, Alavi, Li and Zhang (2023)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from physiostream.model.errors import UserError
from physiostream.training.augment.draws import (
    curve,
    filtered,
    frequencies,
    named,
    normal,
    sample_numbers,
    uniform,
)


@named
def jitter(x: Tensor, sigma: float = 0.1) -> Tensor:
    """Add white noise of `sigma` times the channel's standard deviation."""
    return x + sigma * x.std(2, keepdim=True) * torch.randn_like(x)


@named
def scale(x: Tensor, sigma: float = 0.1, about_mean: bool = False) -> Tensor:
    """Multiply by one log-normal gain. `about_mean` leaves the mean, such as gravity, alone."""
    fixed = x.mean(2, keepdim=True) * about_mean
    return fixed + (x - fixed) * (sigma * normal(x)).exp()


@named
def scale_steps(x: Tensor, sigma: float = 0.55) -> Tensor:
    """Multiply each time step by its own factor: MBMVCRL's N(2, 2 sigma), halved."""
    return x * (1 + sigma * normal(x, x.shape[2]))


@named
def flip(x: Tensor) -> Tensor:
    return x.flip(2)


@named
def permute(x: Tensor, pieces: int = 8) -> Tensor:
    """Cut into up to `pieces` pieces and shuffle them, all channels alike."""
    cuts = uniform(x, 0, 1, pieces - 1)[:, 0]
    cuts = cuts.masked_fill(
        torch.arange(pieces - 1, device=x.device) > uniform(x, 0, pieces - 1)[:, 0], 1
    )
    edges = (functional.pad(cuts.sort().values, (1, 1), value=1.0) * x.shape[2]).long()
    edges[:, 0] = 0
    order = uniform(x, 0, 1, pieces)[:, 0].argsort()
    starts, lengths = edges.gather(1, order), edges.diff().gather(1, order)
    moves = (starts - lengths.cumsum(1) + lengths).flatten().repeat_interleave(lengths.flatten())
    return x.gather(2, (sample_numbers(x) + moves.view(len(x), 1, -1)).expand_as(x))


@named
def time_warp(x: Tensor, sigma: float = 0.2, knots: int = 4) -> Tensor:
    """Speed up and slow down smoothly, keeping both ends."""
    clock = (sigma * curve(x, knots, sample_numbers(x))).exp().cumsum(2)
    clock = clock - clock[..., :1]
    return _read_at(x, clock / clock[..., -1:] * (x.shape[2] - 1))


@named
def magnitude_warp(x: Tensor, sigma: float = 0.2, knots: int = 4) -> Tensor:
    """Vary the gain about the mean smoothly over the window."""
    mean = x.mean(2, keepdim=True)
    return mean + (x - mean) * (sigma * curve(x, knots, sample_numbers(x))).exp()


@named
def time_shift(x: Tensor, most: float = 0.5) -> Tensor:
    """Move by up to that share of the window. What leaves at one end enters at the other."""
    moved = sample_numbers(x) + (uniform(x, -most, most) * x.shape[2]).long()
    return x.gather(2, (moved % x.shape[2]).expand_as(x))


@named
def resize(x: Tensor, most: float = 1.2) -> Tensor:
    """Stretch or squeeze time about the middle by up to that factor, mirroring at the ends."""
    middle = (x.shape[2] - 1) / 2
    return _read_at(x, middle + (sample_numbers(x) - middle) * most ** uniform(x, -1, 1))


@named
def crop(x: Tensor, keep: float = 0.8) -> Tensor:
    """The review's slicing: keep one stretch, and zero the rest so that the shape stays."""
    return x * _stretch(x, keep, x.shape[2])


@named
def crop_resize(x: Tensor, keep: float = 0.8) -> Tensor:
    return _read_at(x, uniform(x, 0, 1 - keep) * (x.shape[2] - 1) + keep * sample_numbers(x))


@named
def negate(x: Tensor) -> Tensor:
    """The review's rotation: swap the polarity."""
    return -x


@named
def time_mask(x: Tensor, share: float = 0.1, scattered: bool = False, gain: float = 0) -> Tensor:
    """Multiply one stretch, or scattered steps, by `gain`."""
    steps = x.shape[2]
    masked = uniform(x, 0, 1, steps) < share if scattered else _stretch(x, share, steps)
    return torch.where(masked, gain * x, x)


@named
def frequency_mask(x: Tensor, share: float = 0.1) -> Tensor:
    return filtered(x, ~_stretch(x, share, x.shape[2] // 2 + 1))


@named
def band_pass(x: Tensor, *, rate: float, low_hz: float = 0, high_hz: float = math.inf) -> Tensor:
    """The review's filtering: high-pass, low-pass or both."""
    hz = frequencies(x, rate)
    return filtered(x, (hz >= low_hz) & (hz <= high_hz))


@named
def peak_mask(x: Tensor, above: float = 0.7, reach: int = 3) -> Tensor:
    """The review's R-peak masking: zero near samples above that share of the highest one."""
    height = x - x.mean(2, keepdim=True)
    peaks = (height > above * height.amax(2, keepdim=True)).float()
    return x * (1 - functional.max_pool1d(peaks, 2 * reach + 1, 1, reach))


@named
def time_neighbour(x: Tensor, *, neighbours: Callable[[], Tensor]) -> Tensor:
    """Take the next window of the same recording instead."""
    return neighbours()


@named
def channel_neighbour(x: Tensor) -> Tensor:
    """Let each channel stand in for the next."""
    if x.shape[1] < 2:
        raise UserError("channel_neighbour needs a task with two or more channels")
    return x.roll(1, 1)


def _stretch(x: Tensor, share: float, length: int) -> Tensor:
    size = round(share * length)
    since = torch.arange(length, device=x.device) - uniform(x, 0, length - size + 1).long()
    return (since >= 0) & (since < size)


def _read_at(x: Tensor, places: Tensor) -> Tensor:
    """Interpolate at fractional (batch, 1, samples) places, mirrored at the ends."""
    last = x.shape[2] - 1
    places = last - (places.remainder(2 * last) - last).abs()
    before = places.long().clamp(max=last - 1)
    left, right = (x.gather(2, at.expand_as(x)) for at in (before, before + 1))
    return torch.lerp(left, right, places - before)
