"""Augmentations. Each maps (batch, channels, samples) to the same shape, drawing for each window.

A recipe names them, with their keyword arguments and a chance `p`. Those of the review by Liu,
Alavi, Li and Zhang (2023) come first, then those that imitate other devices.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from physiostream.model.errors import UserError
from physiostream.stream.signals.prepare import slow_waves
from physiostream.training.data.artefacts import ARTEFACTS

AUGMENTATIONS: dict[str, Callable[..., Tensor]] = {}


def _named(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    AUGMENTATIONS[function.__name__] = function
    return function


@_named
def jitter(x: Tensor, sigma: float = 0.1) -> Tensor:
    """Add white noise of `sigma` times the channel's standard deviation."""
    return x + sigma * x.std(2, keepdim=True) * torch.randn_like(x)


@_named
def scale(x: Tensor, sigma: float = 0.1, about_mean: bool = False) -> Tensor:
    """Multiply by one log-normal gain. `about_mean` leaves the mean, such as gravity, alone."""
    fixed = x.mean(2, keepdim=True) * about_mean
    return fixed + (x - fixed) * (sigma * _normal(x)).exp()


@_named
def scale_steps(x: Tensor, sigma: float = 0.55) -> Tensor:
    """Multiply each time step by its own factor: MBMVCRL's N(2, 2 sigma), halved."""
    return x * (1 + sigma * _normal(x, x.shape[2]))


@_named
def flip(x: Tensor) -> Tensor:
    return x.flip(2)


@_named
def permute(x: Tensor, pieces: int = 8) -> Tensor:
    """Cut into up to `pieces` pieces and shuffle them, all channels alike."""
    cuts = _uniform(x, 0, 1, pieces - 1)[:, 0]
    cuts = cuts.masked_fill(
        torch.arange(pieces - 1, device=x.device) > _uniform(x, 0, pieces - 1)[:, 0], 1
    )
    edges = (functional.pad(cuts.sort().values, (1, 1), value=1.0) * x.shape[2]).long()
    edges[:, 0] = 0
    order = _uniform(x, 0, 1, pieces)[:, 0].argsort()
    starts, lengths = edges.gather(1, order), edges.diff().gather(1, order)
    moves = (starts - lengths.cumsum(1) + lengths).flatten().repeat_interleave(lengths.flatten())
    return x.gather(2, (_steps(x) + moves.view(len(x), 1, -1)).expand_as(x))


@_named
def time_warp(x: Tensor, sigma: float = 0.2, knots: int = 4) -> Tensor:
    """Speed up and slow down smoothly, keeping both ends."""
    clock = (sigma * _curve(x, knots, _steps(x))).exp().cumsum(2)
    clock = clock - clock[..., :1]
    return _read_at(x, clock / clock[..., -1:] * (x.shape[2] - 1))


@_named
def magnitude_warp(x: Tensor, sigma: float = 0.2, knots: int = 4) -> Tensor:
    """Vary the gain about the mean smoothly over the window."""
    mean = x.mean(2, keepdim=True)
    return mean + (x - mean) * (sigma * _curve(x, knots, _steps(x))).exp()


@_named
def time_shift(x: Tensor, most: float = 0.5) -> Tensor:
    """Move by up to that share of the window. What leaves at one end enters at the other."""
    moved = _steps(x) + (_uniform(x, -most, most) * x.shape[2]).long()
    return x.gather(2, (moved % x.shape[2]).expand_as(x))


@_named
def resize(x: Tensor, most: float = 1.2) -> Tensor:
    """Stretch or squeeze time about the middle by up to that factor, mirroring at the ends."""
    middle = (x.shape[2] - 1) / 2
    return _read_at(x, middle + (_steps(x) - middle) * most ** _uniform(x, -1, 1))


@_named
def crop(x: Tensor, keep: float = 0.8) -> Tensor:
    """The review's slicing: keep one stretch, and zero the rest so that the shape stays."""
    return x * _stretch(x, keep, x.shape[2])


@_named
def crop_resize(x: Tensor, keep: float = 0.8) -> Tensor:
    return _read_at(x, _uniform(x, 0, 1 - keep) * (x.shape[2] - 1) + keep * _steps(x))


@_named
def negate(x: Tensor) -> Tensor:
    """The review's rotation: swap the polarity."""
    return -x


@_named
def time_mask(x: Tensor, share: float = 0.1, scattered: bool = False, gain: float = 0) -> Tensor:
    """Multiply one stretch, or scattered steps, by `gain`."""
    steps = x.shape[2]
    masked = _uniform(x, 0, 1, steps) < share if scattered else _stretch(x, share, steps)
    return torch.where(masked, gain * x, x)


@_named
def frequency_mask(x: Tensor, share: float = 0.1) -> Tensor:
    return _filtered(x, ~_stretch(x, share, x.shape[2] // 2 + 1))


@_named
def band_pass(x: Tensor, *, rate: float, low_hz: float = 0, high_hz: float = math.inf) -> Tensor:
    """The review's filtering: high-pass, low-pass or both."""
    hz = _hz(x, rate)
    return _filtered(x, (hz >= low_hz) & (hz <= high_hz))


@_named
def peak_mask(x: Tensor, above: float = 0.7, reach: int = 3) -> Tensor:
    """The review's R-peak masking: zero near samples above that share of the highest one."""
    height = x - x.mean(2, keepdim=True)
    peaks = (height > above * height.amax(2, keepdim=True)).float()
    return x * (1 - functional.max_pool1d(peaks, 2 * reach + 1, 1, reach))


@_named
def time_neighbour(x: Tensor, *, neighbours: Callable[[], Tensor]) -> Tensor:
    """Take the next window of the same recording instead."""
    return neighbours()


@_named
def channel_neighbour(x: Tensor) -> Tensor:
    """Let each channel stand in for the next."""
    if x.shape[1] < 2:
        raise UserError("channel_neighbour needs a task with two or more channels")
    return x.roll(1, 1)


@_named
def rotate(x: Tensor, degrees: float = 180) -> Tensor:
    """Turn the sensor, each three channels alike: by up to that angle, or any way at 180."""
    if x.shape[1] % 3:
        raise UserError("rotate needs channels in threes, such as x y z")
    quaternion = _normal(x, 4)[:, 0]
    anyhow = 2 * torch.atan2(quaternion[:, 1:].norm(dim=1), quaternion[:, 0])[:, None, None]
    angle = anyhow if degrees >= 180 else _uniform(x, 0, math.radians(degrees))
    axis = functional.normalize(quaternion[:, 1:])[:, None].expand(-1, 3, 3)
    identity = torch.eye(3, device=x.device)
    cross = torch.linalg.cross(axis, identity.expand_as(axis))
    turn = identity + angle.sin() * cross + (1 - angle.cos()) * cross @ cross
    return torch.matmul(turn[:, None], x.reshape(len(x), -1, 3, x.shape[2])).flatten(1, 2)


@_named
def amplifier(
    x: Tensor,
    *,
    rate: float,
    gain: float = 0.3,
    tilt: float = 0.15,
    ripple: float = 0.1,
    lift: float = 0,
    high_pass_hz: float = 0.5,
    low_pass_hz: float = 30,
) -> Tensor:
    """Record through another amplifier and montage: a smooth random response, either polarity.

    Half get a high-pass of up to `high_pass_hz`, and half a low-pass of `low_pass_hz` or more.
    `lift` raises 2 to 25 Hz by up to that many nepers, as central leads do over frontal ones.
    """
    hz = _hz(x, rate)
    pitch = ((hz + 0.5) / 7).log()
    level = gain * _normal(x) + tilt * _normal(x) * pitch + ripple * _curve(x, 8, pitch)
    level = level + _uniform(x, 0, lift) * torch.exp(-((pitch / 1.6).square().square()))
    below = _uniform(x, -high_pass_hz, high_pass_hz).clamp(min=1e-3)
    above = low_pass_hz * torch.where(_normal(x) > 0, _uniform(x, 1, 1.6), 1e3)
    steep = (16 * (hz / above).clamp(min=0.1).log()).exp()
    passed = hz * torch.rsqrt((hz.square() + below.square()) * (1 + steep))
    return _filtered(x, level.exp() * passed * _normal(x).sign())


@_named
def tone(x: Tensor, *, rate: float, size: float = 0.1, low_hz: float = 17) -> Tensor:
    """Add a steady tone of up to `size` times the mean level, as aliased mains harmonics are."""
    turn = _uniform(x, low_hz, rate / 2) * (2 * math.pi / rate)
    typical = x.abs().mean((1, 2), keepdim=True)
    return x + _uniform(x, 0, size) * typical * torch.sin(turn * _steps(x) + _uniform(x, 0, 7))


@_named
def rereference(x: Tensor) -> Tensor:
    """Record through another montage: against another channel, or their mean, or added to one."""
    if x.shape[1] < 2:
        return x
    way, other = _uniform(x, 0, 1), x.roll(1, 1)
    changed = torch.where(
        way < 0.5, x - other, torch.where(way < 0.8, x - x.mean(1, True), 0.7 * (x + other))
    )
    # A channel that was drawn twice would be set against itself.
    return torch.where(changed.std(2, keepdim=True) > 0.05 * x.std(2, keepdim=True), changed, x)


@_named
def artefact(x: Tensor, *, rate: float, least: float = 40, most: float = 1200) -> Tensor:
    """Add a heartbeat, a square wave, muscle or electrode pops to some channels, at such a size."""
    t, kinds = _steps(x) / rate, torch.randint(len(ARTEFACTS), (len(x),))
    added = torch.empty_like(x)
    for kind in kinds.unique().tolist():
        added[kinds == kind] = ARTEFACTS[kind](x[kinds == kind].shape, t)
    chosen = _uniform(x, 0, 1, x.shape[1]).mT < _uniform(x, 0.1, 1.5)
    chosen[:, 0] = True
    sizes = _uniform(x, math.log(least), math.log(most)).exp() * _uniform(x, 0.3, 1, x.shape[1]).mT
    # A loose lead has the artefact with next to no signal under it.
    under = torch.where(_uniform(x, 0, 1) < 0.3, 0.1, 1.0)
    return x * under + added * chosen * sizes * _normal(x, x.shape[1]).mT.sign()


@_named
def drift_filter(x: Tensor, *, rate: float, hz: float = 0.7) -> Tensor:
    """Take out drift as a task's `high_pass_hz` does, after augmentations that bring some in."""
    slow = torch.from_numpy(slow_waves(x.shape[2], hz / rate)).to(x)
    return x - x @ slow @ slow.T


@_named
def overlay(
    x: Tensor, *, backdrop: Callable[[], Tensor], least: float = 0.1, most: float = 0.5
) -> Tensor:
    """Weaken the window and lay it on one of the `backdrop` class, as a far source is seen."""
    return x * _uniform(x, math.log(least), math.log(most)).exp() + backdrop()


_NEEDS: dict[Callable[..., Tensor], tuple[str, str]] = {
    time_neighbour: ("neighbours", "makes pairs, so it is only for [pretrain]"),
    overlay: ("backdrop", "is for [tune] and [context], and needs a `backdrop` class in [tune]"),
}


class Augment:
    """A recipe's list of augmentations, applied in order."""

    def __init__(self, steps: Sequence[dict[str, Any]], rate: float) -> None:
        self.steps = [_bound(dict(step), rate) for step in steps]

    def only(self, place: int) -> "Augment":
        """Return the one at that place, always applied; at -1, none."""
        chosen = Augment([], 0)
        chosen.steps = [(step, 1.0) for at, (step, _) in enumerate(self.steps) if at == place]
        return chosen

    def __call__(self, x: Tensor, **others: Callable[[], Tensor]) -> Tensor:
        """`others` fetch the `neighbours` or `backdrop` windows that some augmentations take."""
        for step, chance in self.steps:
            if need := _NEEDS.get(step.func):
                if need[0] not in others:
                    raise UserError(f"{step.func.__name__} {need[1]}")
                step = partial(step, **{need[0]: others[need[0]]})
            x = step(x) if chance >= 1 else torch.where(_uniform(x, 0, 1) < chance, step(x), x)
        return x


def _bound(fields: dict[str, Any], rate: float) -> tuple["partial[Tensor]", float]:
    name = fields.pop("name", None)
    if not isinstance(name, str) or name not in AUGMENTATIONS:
        raise UserError(f"no augmentation {name!r}: there are {', '.join(AUGMENTATIONS)}")
    parameters = inspect.signature(AUGMENTATIONS[name]).parameters
    kinds = {
        key: each.annotation for key, each in parameters.items() if each.default is not each.empty
    }
    kinds["p"] = float
    for key, value in fields.items():
        if key not in kinds:
            raise UserError(f"augmentation {name} takes {', '.join(kinds)}; not {key!r}")
        if not isinstance(value, (kinds[key], int)) or value < (kinds[key] is int):
            raise UserError(f"augmentation {name}: {key} must be a positive {kinds[key].__name__}")
    chance = fields.pop("p", 1.0)
    return partial(
        AUGMENTATIONS[name], **fields, **{"rate": rate} if "rate" in parameters else {}
    ), chance


def _normal(x: Tensor, count: int = 1) -> Tensor:
    return torch.randn(len(x), 1, count, device=x.device)


def _uniform(x: Tensor, low: float, high: float, count: int = 1) -> Tensor:
    return low + (high - low) * torch.rand(len(x), 1, count, device=x.device)


def _curve(x: Tensor, knots: int, axis: Tensor) -> Tensor:
    """Join normal values at even places along a rising `axis` with straight lines."""
    places = (axis - axis[0]) / (axis[-1] - axis[0]) * (knots - 1)
    tents = 1 - (places - torch.arange(knots, device=x.device)[:, None]).abs()
    return _normal(x, knots) @ tents.relu()


def _steps(x: Tensor) -> Tensor:
    return torch.arange(x.shape[2], device=x.device)


def _hz(x: Tensor, rate: float) -> Tensor:
    hz: Tensor = torch.fft.rfftfreq(x.shape[2], 1 / rate, device=x.device)
    return hz


def _stretch(x: Tensor, share: float, length: int) -> Tensor:
    size = round(share * length)
    since = torch.arange(length, device=x.device) - _uniform(x, 0, length - size + 1).long()
    return (since >= 0) & (since < size)


def _read_at(x: Tensor, places: Tensor) -> Tensor:
    """Interpolate at fractional (batch, 1, samples) places, mirrored at the ends."""
    last = x.shape[2] - 1
    places = last - (places.remainder(2 * last) - last).abs()
    before = places.long().clamp(max=last - 1)
    left, right = (x.gather(2, at.expand_as(x)) for at in (before, before + 1))
    return torch.lerp(left, right, places - before)


def _filtered(x: Tensor, response: Tensor) -> Tensor:
    result: Tensor = torch.fft.irfft(torch.fft.rfft(x) * response, x.shape[2])
    return result
