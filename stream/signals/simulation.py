"""What a kind's simulator gives, and the noise that simulators are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Wave: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """A signal made one scene at a time, so that any part of it can be read."""

    rate: float
    channels: tuple[str, ...]
    units: tuple[str, ...]
    scene_seconds: float
    scene: Callable[["np.random.Generator", int, Wave], Wave]
    """Given a generator, the scene's number and its samples' times, returns (channels, n)."""


def coloured_noise(
    rng: "np.random.Generator",
    t: Wave,
    *,
    rms: float,
    slope: float,
    peak_hz: float = 0,
    peak_height: float = 0,
) -> Wave:
    """Return noise whose amplitude falls with frequency, with one rhythm standing out."""
    hz = np.fft.rfftfreq(len(t), t[1])
    peak = 1 + peak_height * bump(hz, peak_hz, 0.9)
    noise = shaped_noise(rng, len(t), hz / np.hypot(hz, 0.4) * (hz + 0.7) ** -slope * peak)
    return np.asarray(noise * rms * rng.uniform(0.9, 1.1) / noise.std())


def shaped_noise(rng: "np.random.Generator", size: int, gains: Wave) -> Wave:
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(size)) * gains, size)


def bump(x: Wave, at: float, width: float) -> Wave:
    return np.exp(-0.5 * ((x - at) / width) ** 2)
