"""Where a task's windows fall among a recording's own samples."""

import math
from dataclasses import dataclass

from physiostream.model.task import Task
from physiostream.stream.signals.resample import Sampling

# Keeps a boundary that is a whole number on paper from rounding down.
_SLACK = 1e-4


@dataclass(frozen=True, eq=False)
class Grid:
    """A task's windows at one input rate. Every count is in input samples."""

    task: Task
    rate: float
    sampling: Sampling
    width: int
    """Bytes in one sample of all the channels that the task reads."""

    @classmethod
    def of(cls, task: Task, rate: float, channels: int = 1) -> "Grid":
        return cls(task, rate, Sampling.of(task, rate, channels), 4 * channels)

    def stop(self, window: int) -> int:
        """The index just past a window's last sample."""
        task = self.task
        end = math.floor((window * task.hop + task.window) * self.rate / task.rate + _SLACK)
        return max(end, self.sampling.length)

    def count(self, index: int) -> int:
        """How many windows the samples before `index` complete."""
        task = self.task
        window = max(0, int((index * task.rate / self.rate - task.window) // task.hop) - 1)
        while self.stop(window) <= index:
            window += 1
        return window
