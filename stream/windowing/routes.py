"""What each task takes from chunks of one layout. Worked out once a layout, not once a chunk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task, served_models
from physiostream.model.task import Floats, Task
from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.signals.channels import pick_channels
from physiostream.stream.signals.kinds import kind_of
from physiostream.stream.signals.units import conversion
from physiostream.stream.windowing.grid import Grid

_RATE_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False, slots=True)
class Route:
    name: str
    grid: Grid
    names: tuple[str, ...]
    channels: tuple[str, ...]
    """The same, as their kind spells them."""
    columns: list[int]
    factors: Floats
    as_sent: bool
    """Whether the chunk holds just the task's channels, in its order and units."""

    def take(self, chunk: Chunk) -> bytes:
        """The task's channels in the task's units, interleaved."""
        with np.errstate(over="ignore", invalid="ignore"):
            return (chunk.samples.T[:, self.columns] * self.factors).tobytes()


def same_rate(one: float, other: float) -> bool:
    """Whether two rates are one, measured twice: each may be off by the tolerance."""
    return abs(one / other - 1) <= 2 * _RATE_TOLERANCE


def route_for(task: Task, layout: Layout) -> Route:
    """Return what one task takes from a layout, whichever tasks that asks for."""
    return find_routes({task.name: task}, task.name, msgspec.structs.replace(layout, tasks=()))[0]


def find_routes(tasks: Mapping[str, Task], default: str, layout: Layout) -> tuple[Route, ...]:
    """Return a route for each task that the layout asks for, or raise why it cannot be served."""
    routes = []
    for name in dict.fromkeys(layout.tasks or (default,)):
        if name not in tasks:
            raise UserError(f"unknown task {name!r}: served here are {', '.join(tasks) or 'none'}")
        task = tasks[name]
        if layout.rate < task.min_rate * (1 - _RATE_TOLERANCE):
            raise UserError(
                f"rate too low: {name} needs at least {task.min_rate:g} Hz, not {layout.rate:g}"
            )
        units = layout.units
        columns = list(pick_channels(task, layout.channels, units))
        factors = [
            conversion(units[at], u)
            for at, u in zip(columns, task.units_of(len(columns)), strict=True)
        ]
        as_sent = columns == list(range(len(layout.channels))) and set(factors) == {1}
        names = tuple(layout.channels[at] for at in columns)
        keys = tuple(map(kind_of(task).channel_key, names))
        grid = Grid.of(task, layout.rate, len(columns))
        routes.append(Route(name, grid, names, keys, columns, np.array(factors, "<f4"), as_sent))
    return tuple(routes)


def served_tasks(topic: str, models: Sequence[str] = ()) -> dict[str, Task]:
    """Return the tasks of a topic that a worker with these `--model` options serves."""
    tasks = map(load_task, served_models(models))
    return {task.name: task for task in tasks if task.topic == topic}
