"""Simulated feeds for the demo. They only look the part: nothing is trained or scored on them."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats, Task
from physiostream.replay.recording import Recording, Signal

DAYS = 30

_Array: TypeAlias = NDArray[np.float64]
_Scene: TypeAlias = Callable[[np.random.Generator, int, _Array], _Array]

# Each stage's typical spectrum at the forehead, in dB of uV^2/Hz at these frequencies.
_HZ = (0, 0.5, 1, 2, 4, 6, 8, 10, 13, 16, 20, 30, 40, 50)
_SLEEP_DB = {
    "W": (10, 23, 22, 16, 9, 6, 5, 5, 1, -1, -2, -2, -3, -3),
    "N1": (5, 16, 15, 9, 5, 3, 2, 0, -2, -4, -5, -7, -9, -10),
    "N2": (8, 19, 18, 14, 9, 5, 3, 1, 0, -4, -8, -12, -16, -22),
    "N3": (15, 27, 27, 21, 12, 8, 5, 2, -1, -6, -9, -14, -17, -22),
    "REM": (5, 16, 15, 10, 7, 4, 1, -2, -5, -8, -9, -11, -15, -17),
}
_NIGHT = [
    stage
    for stage, epochs in (
        *(("W", 4), ("N1", 3), ("N2", 10), ("N3", 14), ("N2", 6), ("REM", 10)),
        *(("N2", 12), ("N3", 6), ("N2", 8), ("REM", 14)),
    )
    for _ in range(epochs)
]
# Per activity: steps a second, the swing in g, how sharp a step is, how hard the heel strikes,
# how far the sway leads the bounce in radians, and gravity's direction.
_MOTION = {
    "standing": (0.0, 0.0, 0.0, 0.0, 0.0, (1.0, -0.2, -0.05)),
    "walking": (1.85, 0.22, 0.1, 2.6, 1.0, (1.0, -0.2, -0.05)),
    "upstairs": (1.5, 0.26, 0.2, 0.2, 0.0, (0.93, -0.33, -0.2)),
    "sitting": (0.0, 0.0, 0.0, 0.0, 0.0, (0.85, 0.3, 0.42)),
    "downstairs": (1.9, 0.45, 0.55, 0.4, 0.0, (1.0, -0.15, -0.03)),
    "jogging": (2.8, 1.2, 0.3, 0.8, 0.0, (1.0, -0.15, 0.1)),
    "lying": (0.0, 0.0, 0.0, 0.0, 0.0, (0.05, 0.7, 0.7)),
}
_DAY = ("walking", "standing", "upstairs", "sitting", "downstairs", "walking", "jogging", "lying")


def simulate(task: Task, *, seed: int = 0) -> Recording:
    """Return a month of signal for the task, made as it is read. Each seed is another person."""
    scene: _Scene
    if task.topic == "accel":
        scene, seconds, rate = _move, 20, 50.0
        count = 6 if len(task.channels) > 3 else 3
        channels = ("x", "y", "z", "gx", "gy", "gz")[:count]
        units = ("g", "g", "g", "rad/s", "rad/s", "rad/s")[:count]
    else:
        scene, seconds = (_seize, 15) if "seizure" in task.classes else (_sleep, 30)
        rate, channels, units = max(100.0, task.rate), ("EEG",), ("uV",)
    size = round(seconds * rate)

    @lru_cache(maxsize=2)
    def segment(number: int) -> Floats:
        rng = np.random.default_rng([seed, number])
        rows = scene(rng, number + 5 * seed, np.arange(size) / rate)
        return rows[: len(channels)].astype(np.float32)

    def read(start: int, stop: int) -> Floats:
        first = start // size
        joined = np.hstack([segment(number) for number in range(first, (stop - 1) // size + 1)])
        return joined[:, start - first * size : stop - first * size]

    runs = ((0, round(DAYS * 86_400 * rate)),)
    signal = Signal(rate, channels, units, runs, read, block=16 * size)
    return Recording(f"simulated-{task.name}-{seed}", lambda: signal)


def _sleep(rng: np.random.Generator, number: int, t: _Array) -> _Array:
    stage = _NIGHT[number % len(_NIGHT)]
    decibels = np.interp(np.fft.rfftfreq(len(t), t[1]), _HZ, _SLEEP_DB[stage])
    eeg = _shaped(rng, len(t), 10 ** (decibels / 20) / np.sqrt(2 * t[1]))
    for at in rng.uniform(2, 28, 3):
        if stage == "N2":
            eeg += 18 * _bump(t, at, 0.3) * np.sin(2 * np.pi * 13 * t)
        elif stage == "W":
            eeg += 90 * _bump(t, at, 0.12)
    return eeg[None]


def _seize(rng: np.random.Generator, number: int, t: _Array) -> _Array:
    eeg = _background(rng, t, 28, 1.0, 10.0, 3.0)
    if number % 4 == 2:
        phase = np.cumsum(np.linspace(5, 3, len(t))) * t[1] % 1
        discharge = 260 * np.sin(2 * np.pi * phase) - 650 * _bump(phase, 0.8, 0.05)
        eeg = 2 * eeg + discharge * (1 + _background(rng, t, 0.15, 2.0, 0, 0))
    return eeg[None]


def _move(rng: np.random.Generator, number: int, t: _Array) -> _Array:
    pace, swing, sharpness, heel, lead, gravity = _MOTION[_DAY[number % len(_DAY)]]
    step = 2 * np.pi * pace * rng.uniform(0.95, 1.05) * t + _background(rng, t, 0.2, 2.0, 0, 0)

    def gait(lag: float, lead: float = 0) -> _Array:
        harmonics = [sharpness**n * np.cos((n + 1) * (step + lead) + lag * n) for n in range(5)]
        return np.asarray(sum(harmonics))

    stride = np.sin(step / 2)
    acceleration = swing * np.array(
        [gait(0.3), 0.4 * gait(1.5, lead) + 0.4 * stride, 0.5 * gait(2.6, lead)]
    )
    rotation = swing * np.array([1.8 * stride, 1.2 * gait(2.0), np.cos(step / 2) + 0.6 * gait(1.0)])
    since_strike = (step / (2 * np.pi) + 0.2) % 1
    jolt = heel * swing * np.exp(-4 * since_strike) * np.sin(2 * np.pi * 4.5 * since_strike)
    acceleration += jolt * np.array([np.ones(len(t)), -np.sign(stride), -0.5 * np.ones(len(t))])
    rotation += 2 * jolt * np.array([[0.7], [-1.5], [0.6]])
    acceleration += np.array(gravity)[:, None] / np.linalg.norm(gravity)
    sway = [_background(rng, t, 0.004 + 0.2 * swing, 0.8, 0, 0) for _ in range(6)]
    return np.asarray(np.vstack([acceleration, rotation]) + sway)


def _background(
    rng: np.random.Generator, t: _Array, rms: float, slope: float, peak_hz: float, height: float
) -> _Array:
    """Return noise whose amplitude falls with frequency, with one rhythm standing out."""
    hz = np.fft.rfftfreq(len(t), t[1])
    shape = hz / np.hypot(hz, 0.4) * (hz + 0.7) ** -slope * (1 + height * _bump(hz, peak_hz, 0.9))
    noise = _shaped(rng, len(t), shape)
    return np.asarray(noise * rms * rng.uniform(0.9, 1.1) / noise.std())


def _shaped(rng: np.random.Generator, size: int, gains: _Array) -> _Array:
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(size)) * gains, size)


def _bump(x: _Array, at: float, width: float) -> _Array:
    return np.exp(-0.5 * ((x - at) / width) ** 2)
