"""Where a task's windows fall among a feed's own samples."""

import math
from dataclasses import dataclass

from physiostream.model.task import Task

FILTER_REACH = 10
"""Zero crossings on each side of the resampling filter."""

# Keeps a boundary that is a whole number on paper from rounding down.
_SLACK = 1e-4


@dataclass(frozen=True, eq=False)
class Grid:
    """A task's windows at one input rate. Every count is in input samples."""

    task: Task
    rate: float
    length: int
    lead: int
    """Earlier samples kept with each window, for the resampling filter."""
    width: int
    """Bytes in one sample of all the task's channels."""

    @classmethod
    def of(cls, task: Task, rate: float) -> "Grid":
        length = max(2, math.floor(task.window * rate / task.rate + _SLACK))
        reach = math.ceil(FILTER_REACH * max(1, length / task.window))
        return cls(
            task, rate, length, 0 if length == task.window else reach, 4 * len(task.channels)
        )

    def stop(self, window: int) -> int:
        """The index just past a window's last sample."""
        task = self.task
        end = math.floor((window * task.hop + task.window) * self.rate / task.rate + _SLACK)
        return max(end, self.length)

    def first_needed(self, window: int) -> int:
        """The index of the first sample that a window or its lead uses; it may be negative."""
        return self.stop(window) - self.length - self.lead

    def first_unfinished(self, index: int) -> int:
        """The first window that the samples before `index` do not complete."""
        task = self.task
        window = max(0, int((index * task.rate / self.rate - task.window) // task.hop) - 1)
        while self.stop(window) <= index:
            window += 1
        return window
