"""Simulated feeds for the demo. They only look the part: nothing is trained or scored on them."""

from functools import lru_cache

import numpy as np

from physiostream.model.task import Floats, Task
from physiostream.replay.files.signal import Signal
from physiostream.replay.recording import Recording
from physiostream.stream.signals.kinds import kind_of

DAYS = 30


def simulate(task: Task, *, seed: int = 0) -> Recording:
    """Return a month of signal for the task, made as it is read. Each seed is another person."""
    simulation = kind_of(task).simulate(task)
    rate, channels = simulation.rate, simulation.channels
    size = round(simulation.scene_seconds * rate)

    @lru_cache(maxsize=2)
    def segment(number: int) -> Floats:
        rng = np.random.default_rng([seed, number])
        rows = simulation.scene(rng, number + 5 * seed, np.arange(size) / rate)
        return rows[: len(channels)].astype(np.float32)

    def read(start: int, stop: int) -> Floats:
        first = start // size
        joined = np.hstack([segment(number) for number in range(first, (stop - 1) // size + 1)])
        return joined[:, start - first * size : stop - first * size]

    runs = ((0, round(DAYS * 86_400 * rate)),)
    signal = Signal(rate, channels, simulation.units, runs, read, block=16 * size)
    return Recording(f"simulated-{task.name}-{seed}", lambda: signal)
