"""Simulated signals that an EEG model must not take for the brain; of unit size, unless stated."""

import math

import torch
from torch import Tensor


def heartbeat(shape: torch.Size, t: Tensor) -> Tensor:
    """An R wave, an S wave and a T wave, 50 to 160 times a minute."""
    each, whole = _draws(shape, t)
    hz, width = whole(0.8, 2.7), whole(0.008, 0.03)
    since = ((t * hz + whole(0, 1)) % 1 - 0.3) / hz
    s_wave = each(0, 0.6) * _bump(since, 1.5 * width, width)
    t_wave = each(-0.2, 0.5) * _bump(since, whole(0.15, 0.28), whole(0.03, 0.07))
    return _bump(since, 0, width) - s_wave + t_wave


def square_wave(shape: torch.Size, t: Tensor) -> Tensor:
    """A calibration signal of 0.5 to 12 Hz, without the harmonics that a filter would take out."""
    _, whole = _draws(shape, t)
    hz = whole(math.log(0.5), math.log(12)).exp()
    turn = 2 * math.pi * (t * hz + whole(0, 1))
    harmonics = [torch.sin(n * turn) / n * (n * hz < 0.5 / t[1]) for n in range(1, 40, 2)]
    return 0.5 * torch.stack(harmonics).sum(0).expand(shape)


def muscle(shape: torch.Size, t: Tensor) -> Tensor:
    """Fast noise, steady or in bursts as in chewing."""
    _, whole = _draws(shape, t)
    passed = (torch.fft.rfftfreq(len(t), float(t[1])).to(t) / whole(8, 25)).square().clamp(max=1)
    noise = torch.fft.irfft(torch.fft.rfft(torch.randn(shape).to(t)) * passed, len(t))
    bursts = 1 + whole(0, 1) * torch.sin(2 * math.pi * (t * whole(0.3, 3) + whole(0, 1)))
    result: Tensor = noise * bursts.square() / 8
    return result


def pops(shape: torch.Size, t: Tensor) -> Tensor:
    """An electrode's sudden steps that decay, at random or at a steady pace."""
    _, whole = _draws(shape, t)
    hz = whole(math.log(0.3), math.log(5)).exp()
    random = (torch.rand(shape).to(t) < hz * t[1]) * (0.4 + 0.6 * torch.rand(shape).to(t))
    beats = (t * hz + whole(0, 1)).floor()
    steps = torch.where(whole(0, 1) < 0.4, beats.diff(prepend=beats[..., :1]), random)
    decay = torch.exp(-t / whole(math.log(0.03), math.log(0.6)).exp())
    spectra = torch.fft.rfft(steps, 2 * len(t)) * torch.fft.rfft(decay, 2 * len(t))
    result: Tensor = torch.fft.irfft(spectra)[..., : len(t)]
    return result


def noisy_heart(shape: torch.Size, t: Tensor) -> Tensor:
    """An ECG in microvolts, with noise and a wandering baseline."""
    _, whole = _draws(shape, t)
    slope = whole(-0.5, 1.2).relu()
    noise = whole(-4.6, -1.2).exp() * _coloured(shape, t, slope) / (1 + slope)
    wander = whole(-0.2, 0.4).relu() * _breath(shape, t)
    return (heartbeat(shape, t) + noise + wander) * whole(4.5, 7.6).exp()


def floating_lead(shape: torch.Size, t: Tensor) -> Tensor:
    """A random walk in microvolts, with noise and sudden steps."""
    _, whole = _draws(shape, t)
    walk = _coloured(shape, t, whole(1.9, 2.4))
    noise = whole(-6, -1.5).exp() * torch.randn(shape).to(t)
    return (walk + noise + whole(-2, 2).relu() * pops(shape, t)) * whole(3.7, 7).exp()


def breathing(shape: torch.Size, t: Tensor) -> Tensor:
    """A breathing belt, or sweat on a loose lead, over white noise; in microvolts."""
    _, whole = _draws(shape, t)
    noise = whole(-5.5, -1.5).exp() * torch.randn(shape).to(t)
    return (_breath(shape, t) + noise) * whole(3.5, 7).exp()


ARTEFACTS = (heartbeat, square_wave, muscle, pops)
NOT_EEG = (noisy_heart, noisy_heart, floating_lead, floating_lead, breathing)


def _breath(shape: torch.Size, t: Tensor) -> Tensor:
    each, whole = _draws(shape, t)
    turn = 2 * math.pi * (whole(0.05, 0.45) * t + each(0, 1))
    return turn.sin() + whole(0, 0.3) * (2 * turn + whole(0, 7)).sin()


def _coloured(shape: torch.Size, t: Tensor, slope: Tensor) -> Tensor:
    """Noise of unit size whose power falls as frequency to that power, cut from a longer one."""
    bins = torch.arange(len(t) + 1).to(t).clamp(min=1)
    spectrum = torch.fft.rfft(torch.randn(*shape[:2], 2 * len(t)).to(t)) * bins ** (-slope / 2)
    noise: Tensor = torch.fft.irfft(spectrum)[..., : len(t)]
    noise = noise - noise.mean(2, keepdim=True)
    return noise / noise.std(2, keepdim=True)


class _Uniform:
    def __init__(self, t: Tensor, *shape: int) -> None:
        self._t, self._shape = t, shape

    def __call__(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self._shape).to(self._t)


def _draws(shape: torch.Size, t: Tensor) -> tuple[_Uniform, _Uniform]:
    """Return draws of one number for each channel, and of one for each whole window."""
    return _Uniform(t, shape[0], shape[1], 1), _Uniform(t, shape[0], 1, 1)


def _bump(x: Tensor, at: Tensor | float, width: Tensor) -> Tensor:
    # Far tails would be denormal numbers, which are slow.
    return torch.exp(-((x - at) / width).square().clamp(max=30))
