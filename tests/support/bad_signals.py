"""Simulated faults of amplifiers and sensors, made from a good signal."""

import numpy as np
from scipy import ndimage, signal


def hum(count, rate, mains, microvolts):
    return microvolts * np.sin(2 * np.pi * mains * np.arange(count)[None] / rate + 0.7)


def bad_eeg(good, rate, task):
    """Each fault's samples, and the status that it should get."""
    noise = np.random.default_rng(0).standard_normal(good.shape)
    count = good.shape[1]
    seconds = np.arange(count)[None] / rate
    beat = (1.1 * seconds + 0.05 * np.sin(0.7 * seconds)) % 1
    waves = ((900, 0.3, 0.012), (-200, 0.325, 0.012), (250, 0.55, 0.05))
    heart = sum(size * np.exp(-np.square((beat - at) / width)) for size, at, width in waves)
    high_pass = signal.butter(1, 0.3, "high", fs=rate, output="sos")
    square = signal.sosfilt(high_pass, 50 * signal.square(np.pi * seconds))
    filtered = signal.sosfilt(signal.butter(4, 35, fs=rate, output="sos"), 40 * noise)
    seen_in_long_windows = {
        "calibration pulses": (square + 0.5 * noise, "unfamiliar"),
        "heartbeat alone": (heart + 5 * noise, "unfamiliar"),
        "white noise up to 35 Hz": (filtered, "noisy"),
    }
    return (seen_in_long_windows if task == "sleep" else {}) | {
        "drift alone": (3000 * np.sin(seconds / 100) + 0.4 * noise, "flat"),
        "calibration tone": (100 * np.sin(2 * np.pi * 5.3 * seconds) + noise, "unfamiliar"),
        "flat line": (np.full(good.shape, 12.5), "flat"),
        "flat line with converter noise": (12.5 + 0.2 * noise, "flat"),
        "railed amplifier": (np.clip(50 * good, -200, 200), "clipped"),
        "50 Hz hum alone": (hum(count, rate, 50.02, 80), "noisy"),
        "60 Hz hum over faint noise": (hum(count, rate, 59.95, 300) + 3 * noise, "noisy"),
        "white noise": (25 * noise, "noisy"),
        "a thousand times too large": (good * 1e3, "unfamiliar"),
        "a million times too large": (good * 1e6, "unfamiliar"),
        "a thousand times too small": (good * 1e-3, "flat"),
        "a million times too small": (good * 1e-6, "flat"),
    }


def bad_motion(good):
    noise = np.random.default_rng(0).standard_normal(good[:3].shape)
    upright = np.array([[0], [0], [1]])
    faults = {
        "frozen sensor": upright + 0 * noise,
        "no gravity": good[:3] - ndimage.uniform_filter1d(good[:3], 100, axis=1),
        "m/s^2 sent as g": good[:3] * 9.81,
        "g sent as m/s^2": good[:3] / 9.81,
        "railed sensor": np.clip(20 * good[:3], -2, 2),
        "white noise": upright + 0.5 * noise,
    }
    return {name: np.vstack([samples, good[3:]]) for name, samples in faults.items()}


def artefacts(good, rate):
    """What is not the brain, on good (channels, n) EEG or in its place. Training has its own."""
    rng, seconds = np.random.default_rng(0), np.arange(good.shape[1]) / rate
    gains, first = rng.uniform(0.5, 1, (len(good), 1)), np.arange(len(good))[:, None] == 0
    waves = {}
    for beats in (60, 80, 100, 120, 140):
        beat = (beats / 60 * seconds + 0.03 * np.sin(0.7 * seconds)) % 1
        parts = ((100, 0.15, 0.04), (900, 0.3, 0.014), (-200, 0.33, 0.014), (250, 0.6, 0.07))
        heart = sum(size * np.exp(-np.square((beat - at) / width)) for size, at, width in parts)
        waves |= {f"heart at {beats}": heart, f"faint heart at {beats}": heart / 6}
    high_pass = signal.butter(1, 0.5, "high", fs=rate, output="sos")
    for hz in (1, 2, 3, 4, 7, 10):
        square = 100 * signal.square(2 * np.pi * hz * seconds)
        waves |= {
            f"square at {hz}": square,
            f"coupled square at {hz}": signal.sosfilt(high_pass, square),
        }
    band = signal.butter(2, (20, 0.45 * rate), "band", fs=rate, output="sos")
    muscle = signal.sosfilt(band, 120 * rng.standard_normal(good.shape))
    waves |= {"muscle": muscle, "chewing": muscle * (np.sin(2 * np.pi * 1.4 * seconds) > 0.2)}
    for hz in (0.5, 1, 2, 3):
        for name, at in (
            ("steady", np.diff(hz * seconds // 1, prepend=0)),
            ("random", rng.random(len(seconds)) < hz / rate),
        ):
            decaying = signal.lfilter([400], [1, -np.exp(-1 / (0.15 * rate))], at)
            waves[f"{name} pops at {hz}"] = first * decaying
    alone = {
        f"{name}, alone": gains * wave + rng.normal(0, 3, good.shape)
        for name, wave in waves.items()
    }
    return alone | {name: good + gains * wave for name, wave in waves.items()}


def off_the_head(seconds):
    """What passes the checks at 100 Hz and is no EEG. Training has its own."""
    rng, t = np.random.default_rng(1), np.arange(100 * seconds)[None] / 100
    noise, walk = rng.standard_normal(t.shape), rng.standard_normal(t.shape).cumsum(1)
    beat = (1.1 * t + 0.05 * np.sin(0.7 * t)) % 1
    parts = ((100, 0.15, 0.04), (900, 0.3, 0.014), (-200, 0.33, 0.014), (250, 0.6, 0.07))
    heart = sum(size * np.exp(-np.square((beat - at) / width)) for size, at, width in parts)
    return {
        "noisy ECG": heart + 80 * noise,
        "faint ECG": heart / 5 + 15 * noise,
        "floating lead": 10 * walk,
        "noisy floating lead": 3 * walk + 5 * noise,
        "breathing": 400 * np.sin(t) + 15 * noise,
    }


def car_ride(seconds, bounce_g):
    """(3, n) in g at 50 Hz: a suspension at 1.4 Hz, wheel hop, braking and bends."""
    noise = np.random.default_rng(2).standard_normal((3, 3, 50 * seconds))
    bands = ((1, 2), (8, 14), (0.02, 0.2))
    body, wheels, steering = (
        signal.sosfilt(signal.butter(2, band, "band", fs=50, output="sos"), each)
        for band, each in zip(bands, noise, strict=True)
    )
    ride = body / body.std() * [[0.3], [0.3], [1]] + 0.5 * wheels / wheels.std()
    return bounce_g * ride + steering / steering.std() * [[0.08], [0.08], [0]] + [[0], [0], [1]]
