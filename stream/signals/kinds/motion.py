"""Acceleration with gravity, and rotation: their units, axis names, checks and simulator."""

import math
import re

import numpy as np

from physiostream.model.task import Floats, Task
from physiostream.stream.signals.kind import Kind, Unit, words_of
from physiostream.stream.signals.quality import Findings, Inspection, Mask, railed, stalled, white
from physiostream.stream.signals.resample import Sampling
from physiostream.stream.signals.simulation import (
    Simulation,
    Wave,
    coloured_noise,
)
from physiostream.stream.signals.spectrum import Spectrum

AXES = ("x", "y", "z", "gx", "gy", "gz")
AXIS_UNITS = ("g", "g", "g", "rad/s", "rad/s", "rad/s")
_AXIS = re.compile(
    r"(?:total)?(?:(?P<turn>g|w|gyro?|gyroscope|gyrorotation|rotationrate|angularvelocity)"
    r"|a|acc|accel|acceleration|accelerometer(?:acceleration)?|)(?:axis)?(?P<axis>[xyz])(?:axis)?"
)

_GRAVITY_G = (0.4, 1.7)
_MAX_TURN_RAD_S = 10.0
_BEAT_RATIO = 4.8
# The noise of a sensor that is not worn, as van Hees and others (2013) set it.
_REST_G = 0.013

# Per activity: steps a second, the swing in g, how sharp a step is, how hard the heel strikes,
# how far the sway leads the bounce in radians, and gravity's direction.
_MOTION = {
    "standing": (0.0, 0.0, 0.0, 0.0, 0.0, (1.0, -0.2, -0.05)),
    "walking": (1.71, 0.15, 0.05, 2.55, 0.84, (1.0, -0.2, -0.05)),
    "upstairs": (1.47, 0.24, 0.22, 1.42, 2.74, (0.93, -0.33, -0.2)),
    "sitting": (0.0, 0.0, 0.0, 0.0, 0.0, (0.85, 0.3, 0.42)),
    "downstairs": (2.06, 0.43, 0.6, 0.0, 3.2, (1.0, -0.15, -0.03)),
    "jogging": (2.8, 1.2, 0.3, 0.8, 0.0, (1.0, -0.15, 0.1)),
    "lying": (0.0, 0.0, 0.0, 0.0, 0.0, (0.05, 0.7, 0.7)),
}
_DAY = ("walking", "standing", "upstairs", "sitting", "downstairs", "walking", "jogging", "lying")


def _channel_key(name: str) -> str:
    """`Acceleration x (m/s^2)` is `x`, and `z_gyro` is `gz`."""
    words = words_of(name)
    for spelling in ("".join(words), "".join(reversed(words))):
        if axis := _AXIS.fullmatch(spelling):
            return ("g" if axis["turn"] else "") + axis["axis"]
    return "".join(words)


def _inspect(samples: Floats, sampling: Sampling, task: Task) -> Inspection:
    """Acceleration in g on the first three channels; any others are rotation in rad/s."""
    samples, rate = samples[..., sampling.margin :], sampling.rate
    acceleration, rotation = samples[:, :3], samples[:, 3:]
    gravity = np.linalg.norm(acceleration.mean(2), axis=1)
    spectrum = Spectrum(acceleration, rate)
    # A sensor at rest shows only its own faint white noise, on a few levels.
    moving = 2 * spectrum.band(0, rate).sum(1) > 0.15**2
    # Running has as broad a spectrum as noise, but one frequency, its step, stands out.
    beatless = spectrum.band(0, rate).max(1) < _BEAT_RATIO * spectrum.band(0, rate).mean(1)
    spinning = np.square(rotation).sum(1).mean(1) > _MAX_TURN_RAD_S**2
    noisy = moving & beatless & white(spectrum, (0, 3, 6, 10, 15, 20, 25))
    if noisy.any():
        noisy[noisy] = _shapeless(acceleration[noisy])
    findings: Findings = [
        ("flat", stalled(acceleration, stretches=1)),
        ("clipped", moving & railed(acceleration, share=0.55, least_range=0.3)),
        ("noisy", noisy),
        ("unfamiliar", (gravity < _GRAVITY_G[0]) | (gravity > _GRAVITY_G[1]) | spinning),
    ]
    return Inspection(findings)


def _shapeless(acceleration: Floats) -> Mask:
    """At a low rate, jolts have a flat spectrum too. Unlike noise they are few, or go one way."""
    moving = acceleration - acceleration.mean(2, keepdims=True, dtype=np.float64)
    spreads = np.linalg.eigvalsh(moving @ moving.mT)
    kurtosis = (moving**4).mean((1, 2)) / (moving**2).mean((1, 2)) ** 2
    return np.asarray((spreads[:, 0] > 0.27 * spreads[:, 2]) & (kurtosis < 4.4))


def _simulate(task: Task) -> Simulation:
    count = 6 if len(task.channels) > 3 else 3
    return Simulation(
        rate=50.0, channels=AXES[:count], units=AXIS_UNITS[:count], scene_seconds=20, scene=_move
    )


def _move(rng: "np.random.Generator", number: int, t: Wave) -> Wave:
    pace, swing, sharpness, heel, ahead, gravity = _MOTION[_DAY[number % len(_DAY)]]
    step = 2 * np.pi * pace * rng.uniform(0.95, 1.05) * t + coloured_noise(
        rng, t, rms=0.2, slope=2.0
    )

    def gait(lag: float, ahead: float = 0) -> Wave:
        harmonics = [sharpness**n * np.cos((n + 1) * (step + ahead) + lag * n) for n in range(5)]
        return np.asarray(sum(harmonics))

    stride = np.sin(step / 2)
    acceleration = swing * np.array(
        [gait(0.3), 0.4 * gait(1.5, ahead) + 0.4 * stride, 0.5 * gait(2.6, ahead)]
    )
    rotation = swing * np.array([1.8 * stride, 1.2 * gait(2.0), np.cos(step / 2) + 0.6 * gait(1.0)])
    since_strike = (step / (2 * np.pi) + 0.2) % 1
    jolt = heel * swing * np.exp(-4 * since_strike) * np.sin(2 * np.pi * 4.5 * since_strike)
    acceleration += jolt * np.array([np.ones(len(t)), -np.sign(stride), -0.5 * np.ones(len(t))])
    rotation += 2 * jolt * np.array([[0.7], [-1.5], [0.6]])
    acceleration += np.array(gravity)[:, None] / np.linalg.norm(gravity)
    sway = [coloured_noise(rng, t, rms=0.004 + 0.2 * swing, slope=0.8) for _ in range(6)]
    return np.asarray(np.vstack([acceleration, rotation]) + sway)


KIND = Kind(
    topic="accel",
    default_task="activity",
    units={
        "g": Unit("acceleration", 9.80665),
        "mg": Unit("acceleration", 9.80665e-3),
        "m/s^2": Unit("acceleration", 1.0, ("m/s2", "m/s/s", "m/(s^2)", "ms^-2")),
        "rad/s": Unit("rotation", 180 / math.pi),
        "deg/s": Unit("rotation", 1.0, ("°/s", "dps")),
    },
    checks="gravity",
    inspect=_inspect,
    simulate=_simulate,
    at_rest=lambda samples: np.asarray(samples[:, :3].var(2).max(1) < _REST_G**2),
    channel_key=_channel_key,
    axes=AXES,
    device_types=("acc", "accel", "accelerometer", "acceleration", "imu"),
    usual_size=(0.6, 1.6),
    top_hz=15.0,
    uneven=True,
    # A phone really samples unevenly, so only rounding to milliseconds is forgiven.
    stamp_jitter_s=0.0011,
)
