"""Simulated amplifiers, montages, waves and artefacts of EEG, in microvolts."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from physiostream.model.nn.views import band_weights
from physiostream.stream.signals.prepare import slow_waves
from physiostream.training.augment.artefacts import ARTEFACTS, NOT_EEG, heartbeat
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


@named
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
    hz = frequencies(x, rate)
    pitch = ((hz + 0.5) / 7).log()
    level = gain * normal(x) + tilt * normal(x) * pitch + ripple * curve(x, 8, pitch)
    level = level + uniform(x, 0, lift) * torch.exp(-((pitch / 1.6).square().square()))
    below = uniform(x, -high_pass_hz, high_pass_hz).clamp(min=1e-3)
    above = low_pass_hz * torch.where(normal(x) > 0, uniform(x, 1, 1.6), 1e3)
    steep = (16 * (hz / above).clamp(min=0.1).log()).exp()
    passed = hz * torch.rsqrt((hz.square() + below.square()) * (1 + steep))
    return filtered(x, level.exp() * passed * normal(x).sign())


@named
def tone(x: Tensor, *, rate: float, size: float = 0.1, low_hz: float = 17) -> Tensor:
    """Add a steady tone of up to `size` times the mean level, as aliased mains harmonics are."""
    turn = uniform(x, low_hz, rate / 2) * (2 * math.pi / rate)
    typical = x.abs().mean((1, 2), keepdim=True)
    return x + uniform(x, 0, size) * typical * torch.sin(
        turn * sample_numbers(x) + uniform(x, 0, 7)
    )


@named
def rereference(x: Tensor) -> Tensor:
    """Record through another montage: against another channel, or their mean, or added to one."""
    if x.shape[1] < 2:
        return x
    way, other = uniform(x, 0, 1), x.roll(1, 1)
    changed = torch.where(
        way < 0.5, x - other, torch.where(way < 0.8, x - x.mean(1, True), 0.7 * (x + other))
    )
    # A channel that was drawn twice would be set against itself.
    return torch.where(changed.std(2, keepdim=True) > 0.05 * x.std(2, keepdim=True), changed, x)


@named
def artefact(x: Tensor, *, rate: float, least: float = 40, most: float = 1200) -> Tensor:
    """Add a heartbeat, a square wave, muscle or electrode pops to some channels, at such a size."""
    added = _one_of(ARTEFACTS, x, rate)
    chosen = uniform(x, 0, 1, x.shape[1]).mT < uniform(x, 0.1, 1.5)
    chosen[:, 0] = True
    sizes = log_uniform(x, least, most) * uniform(x, 0.3, 1, x.shape[1]).mT
    # A loose lead has the artefact with next to no signal under it.
    under = torch.where(uniform(x, 0, 1) < 0.3, 0.1, 1.0)
    return x * under + added * chosen * sizes * normal(x, x.shape[1]).mT.sign()


@named
def drift_filter(x: Tensor, *, rate: float, hz: float = 0.7) -> Tensor:
    """Take out drift as a task's `high_pass_hz` does, after augmentations that bring some in."""
    slow = torch.from_numpy(slow_waves(x.shape[2], hz / rate)).to(x)
    return x - x @ slow @ slow.T


@named
def overlay(
    x: Tensor, *, backdrop: Callable[[], Tensor], least: float = 0.1, most: float = 0.5
) -> Tensor:
    """Weaken the window and lay it on one of the `backdrop` class, as a far source is seen."""
    return x * log_uniform(x, least, most) + backdrop()


@named
def retexture(x: Tensor, *, backdrop: Callable[[], Tensor], bins: int = 19) -> Tensor:
    """Keep the window's smoothed spectrum, and take the waves from one of the `backdrop` class."""
    own, other = torch.fft.rfft(x), torch.fft.rfft(backdrop().to(x))
    wanted, present = (
        functional.avg_pool1d(each.abs().square(), bins | 1, 1, bins // 2) for each in (own, other)
    )
    result: Tensor = torch.fft.irfft(other * (wanted / (present + 1e-9)).sqrt(), x.shape[2])
    return result


@named
def not_eeg(x: Tensor, *, rate: float) -> Tensor:
    """Put in its place what a lead picks up off the head: a heart, breathing, or nothing at all."""
    return _one_of(NOT_EEG, x, rate)


@named
def pulse(x: Tensor, *, rate: float, size: float = 3) -> Tensor:
    """Add a heartbeat of up to `size` times the mean level, as a reference on the neck has."""
    typical = x.abs().mean((1, 2), keepdim=True)
    return x + uniform(x, -size, size) * typical * heartbeat(x.shape, sample_numbers(x) / rate)


@named
def band_gain(
    x: Tensor,
    *,
    rate: float,
    low_hz: float = 0,
    high_hz: float = math.inf,
    least: float = 0.5,
    most: float = 1,
) -> Tensor:
    """Multiply a band with soft edges by a gain between `least` and `most`."""
    hz = frequencies(x, rate) + 0.01
    inside = 1 / ((1 + (low_hz / hz) ** 4) * (1 + (hz / high_hz) ** 4))
    return filtered(x, log_uniform(x, least, most) ** inside)


@named
def straighten(x: Tensor, *, rate: float, low_hz: float = 1.2, high_hz: float = 5.5) -> Tensor:
    """Make the spectrum a power law between two frequencies, where a surrogate's has ripples."""
    spectrum, hz = torch.fft.rfft(x), frequencies(x, rate)
    bands = band_weights(len(hz), min(len(hz), 24)).to(x)
    tents, pitch = bands / bands.amax(0), (hz @ bands + 0.01).log()
    level = (spectrum.abs().square() @ bands + 1e-12).log()
    first, last = ((pitch - math.log(edge)).abs().argmin() for edge in (low_hz, high_hz))
    along = (pitch - pitch[first]) / (pitch[last] - pitch[first] + 1e-9)
    line = torch.lerp(level[..., first, None], level[..., last, None], along)
    change = (line - level) * ((along > 0) & (along < 1))
    result: Tensor = torch.fft.irfft(spectrum * (change @ tents.T / 2).exp(), x.shape[2])
    return result


@named
def bursts(
    x: Tensor,
    *,
    rate: float,
    low_hz: float = 11.5,
    high_hz: float = 14.5,
    cycles: float = 12,
    a_minute: float = 3,
    size: float = 12,
    within: bool = False,
) -> Tensor:
    """Add waves that swell and fade at random times: spindles by default, or K-complexes, or alpha.

    People differ in their frequency, and about twofold in their number and size. With `within`,
    they take their power from the window's own at those frequencies.
    """
    centre = uniform(x, low_hz, high_hz) * (1 + 0.03 * normal(x, x.shape[1]).mT)
    chance = a_minute / 60 / rate * (0.5 * normal(x)).exp()
    peaks = size * (0.35 * normal(x)).exp()
    width_s = cycles / centre / 4
    off = 2 * math.pi * width_s * (frequencies(x, rate) - centre)
    response = torch.exp(-0.5 * off.square().clamp(max=60)) * width_s * rate * (math.pi / 2) ** 0.5
    draws = torch.rand_like(x) / chance
    impulses = torch.where(draws < 1, 0.5 + draws, 0)
    changed = x + peaks * filtered(impulses, 1j * response)
    if not within:
        return changed
    near = torch.exp(-0.125 * off.square().clamp(max=200))
    before, after = (
        (torch.fft.rfft(each).abs().square() * near).sum(2, True) for each in (x, changed)
    )
    return filtered(changed, (before / (after + 1e-9)) ** (near / 2))


def _one_of(
    kinds: tuple[Callable[[torch.Size, Tensor], Tensor], ...], x: Tensor, rate: float
) -> Tensor:
    t, chosen = sample_numbers(x) / rate, torch.randint(len(kinds), (len(x),))
    made = torch.empty_like(x)
    for kind in chosen.unique().tolist():
        made[chosen == kind] = kinds[kind](x[chosen == kind].shape, t)
    return made
