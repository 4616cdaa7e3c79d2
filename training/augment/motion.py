"""Simulated placements and surroundings of a motion sensor. Channels come in threes, x y z."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from physiostream.model.errors import UserError
from physiostream.training.augment.draws import (
    curve,
    filtered,
    frequencies,
    log_uniform,
    named,
    normal,
    sample_numbers,
    uniform,
)

_G = 9.8
_STEPS_HZ = (1.2, 2.5)


@named
def rotate(x: Tensor, degrees: float = 180) -> Tensor:
    """Turn the sensor, each three channels alike: by up to that angle, or any way at 180."""
    quaternion = normal(x, 4)[:, 0]
    anyhow = 2 * torch.atan2(quaternion[:, 1:].norm(dim=1), quaternion[:, 0])[:, None, None]
    angle = anyhow if degrees >= 180 else uniform(x, 0, math.radians(degrees))
    axis = functional.normalize(quaternion[:, 1:])[:, None].expand(-1, 3, 3)
    identity = torch.eye(3, device=x.device)
    cross = torch.linalg.cross(axis, identity.expand_as(axis))
    turn = identity + angle.sin() * cross + (1 - angle.cos()) * cross @ cross
    return torch.matmul(turn[:, None], _threes(x)).flatten(1, 2)


@named
def slow_sensor(x: Tensor, *, rate: float, low_hz: float = 6, high_hz: float = 14) -> Tensor:
    """Cut off between two frequencies, as a sensor with a low rate or a soft mount does."""
    return filtered(x, torch.rsqrt(1 + (frequencies(x, rate) / uniform(x, low_hz, high_hz)) ** 8))


@named
def mount(x: Tensor, *, rate: float, size: float = 0.6) -> Tensor:
    """Leak each axis's movement into the others, with a gain and delay that vary by frequency."""
    spectrum, pitch = torch.fft.rfft(_threes(x)), (frequencies(x, rate) + 0.5).log()
    parts = curve(x.new_zeros(18 * len(x)), 5, pitch).view(2, len(x), 1, 3, 3, -1)
    leaks = torch.complex(*parts * uniform(x, 0, size)[..., None, None] * (pitch > pitch[0]))
    result: Tensor = torch.fft.irfft(spectrum + (leaks * spectrum[:, :, None]).sum(3), x.shape[2])
    return result.flatten(1, 2)


@named
def swing(x: Tensor, *, rate: float, degrees: float = 20) -> Tensor:
    """Hang an accelerometer in g on a limb that swings once in two steps, by up to that angle."""
    g = _threes(x)
    up = functional.normalize(g.mean(3, keepdim=True), dim=2)
    forward = functional.normalize(torch.linalg.cross(up, normal(x, 3)[..., None], dim=2), dim=2)
    vertical, ahead = ((g * axis).sum(2, keepdim=True) for axis in (up, forward))
    bounce = (vertical - vertical.mean(3, keepdim=True)) * torch.hann_window(x.shape[2]).to(x)
    hz = torch.fft.rfftfreq(8 * x.shape[2], 1 / rate).to(x)
    power = torch.fft.rfft(bounce, 8 * x.shape[2]).abs() * (hz > _STEPS_HZ[0]) * (hz < _STEPS_HZ[1])
    pace = math.pi * hz[power.argmax(3, keepdim=True)]
    most, metres = (uniform(x, 0, top)[..., None] for top in (math.radians(degrees), 0.6))
    phase = pace * sample_numbers(x) / rate + uniform(x, 0, 7)[..., None]
    angle, speed = most * phase.sin(), most * pace * phase.cos()
    raised = vertical * angle.cos() - ahead * angle.sin() + metres / _G * speed**2
    pushed = vertical * angle.sin() + ahead * angle.cos() - metres / _G * pace**2 * angle
    return torch.flatten(g + up * (raised - vertical) + forward * (pushed - ahead), 1, 2)


@named
def vehicle(x: Tensor, *, rate: float, least: float = 0.015, most: float = 0.2) -> Tensor:
    """Add a ride, of that size in g: a bouncing suspension, the road, an engine and slow turns."""
    g, hz = _threes(x), frequencies(x, rate)
    up = functional.normalize(g.mean(3, keepdim=True), dim=2)

    def noise(response: Tensor) -> Tensor:
        # Twice as long, so that it does not come back to where it began.
        finer = functional.interpolate(response, x.shape[2] + 1, mode="linear", align_corners=True)
        made = filtered(torch.randn(*x.shape[:2], 2 * x.shape[2]).to(x), finer)[..., : x.shape[2]]
        return _threes(made * torch.rsqrt(finer.square().mean(2, keepdim=True) + 1e-12))

    def peak(low_hz: float, high_hz: float) -> Tensor:
        centre = uniform(x, low_hz, high_hz)
        return 1 / (1 + ((hz - centre) / (centre * uniform(x, 0.1, 0.8))) ** 2)

    ride = up * noise(peak(0.9, 3))[:, :, :1]
    for most_share, response in (
        (0.8, peak(0.5, 3)),
        (0.8, peak(4, 20)),
        (0.8, (hz + 0.5) ** -uniform(x, 0, 1)),
        (1.5, torch.exp(-hz / uniform(x, 0.05, 0.4))),
    ):
        ride = ride + most_share * uniform(x, -0.3, 1).relu()[..., None] * noise(response)
    engine = torch.sin(2 * math.pi * uniform(x, 4, rate / 2) * sample_numbers(x) / rate)
    ride = ride + 0.4 * (normal(x, 3).mT * engine)[:, None]
    return (g + log_uniform(x, least, most)[..., None] * ride).flatten(1, 2)


def _threes(x: Tensor) -> Tensor:
    if x.shape[1] % 3:
        raise UserError("this augmentation needs channels in threes, such as x y z")
    return x.reshape(len(x), -1, 3, x.shape[2])
