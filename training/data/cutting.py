"""A recording's windows as the model is served them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats, Task
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.messages.records import Status
from physiostream.stream.signals.prepare import prepare
from physiostream.stream.windowing.window import Window
from physiostream.stream.windowing.windower import Windower


@dataclass(frozen=True)
class Cut:
    samples: Floats
    """(windows, channels, task.window)"""
    numbers: NDArray[np.int64]
    statuses: list[Status]


def cut_windows(task: Task, chunks: Iterable[Chunk]) -> Cut:
    """Cut one recording. Wholly missing windows are left out."""
    windower = Windower([task], task.name)
    for chunk in chunks:
        windower.push("", chunk)
    windows = [step for step in windower.take() if isinstance(step, Window) and step.raw]
    numbers = np.array([window.number for window in windows], np.int64)
    if not windows:
        return Cut(np.empty((0, len(task.channels), task.window), np.float32), numbers, [])
    prepared = prepare(task, windows[0].grid.sampling, [window.raw for window in windows])
    return Cut(prepared.samples, numbers, prepared.statuses)
