"""Which channels of a file a task reads, and in which units."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from physiostream.model.errors import UserError
from physiostream.model.manifest import fast_form, load_task, shipped_tasks
from physiostream.model.task import FAST, Task
from physiostream.stream.signals.channels import find_channel, pick_channels
from physiostream.stream.signals.kind import Kind
from physiostream.stream.signals.kinds import kind_of
from physiostream.stream.signals.units import canonical_unit, conversion, known_units, quantity_of


@dataclass(frozen=True)
class Choice:
    """A task, and what the user said of the file. What the user says wins over the file."""

    task: Task
    channel: str | None = None
    """One name, or one for each channel to read, joined by commas. So is `unit`."""
    unit: str | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        if self.rate is not None and not 0 < self.rate < float("inf"):
            raise UserError(f"--rate must be a positive number of Hz, not {self.rate:g}")

    @property
    def kind(self) -> Kind:
        return kind_of(self.task)

    def pick(self, names: Sequence[str], stated: Sequence[str] = ()) -> tuple[int, ...]:
        """Return the positions of the task's channels among `names`, which have `stated` units."""
        if self.channel is None:
            return pick_channels(self.task, names, stated)
        count, every = len(self.task.channels), self.task.every_channel
        wanted = self.channel.split(",") if count > 1 or every else [self.channel]
        if len(wanted) != count and not every:
            raise UserError(
                f"task {self.task.name} reads {count} channels ({' '.join(self.task.channels)}): "
                "give --channel that many names, in that order, joined by commas"
            )
        return tuple(find_channel(self.task, name.strip(), names) for name in wanted)

    def units(self, names: Sequence[str], stated: Sequence[str]) -> tuple[str, ...]:
        """Return the unit of each picked channel, given what the file states, which may be ""."""
        units = []
        for name, own, needed in zip(names, stated, self.task.units_of(len(names)), strict=True):
            unit = self.unit_for(needed) or canonical_unit(own)
            if unit is None:
                fitting = " or ".join(
                    each for each in known_units() if quantity_of(each) == quantity_of(needed)
                )
                fault = f"the unknown unit {own!r}" if own else "no unit"
                raise UserError(f"channel {name!r} has {fault}: give --unit {fitting}")
            conversion(unit, needed)
            units.append(unit)
        return tuple(units)

    def unit_for(self, needed: str) -> str | None:
        """Return the user's unit for the quantity that `needed` measures, if they gave one."""
        given = [] if self.unit is None else self.unit.split(",")
        quantities = {quantity_of(unit): unit for unit in self.task.units}
        for spelling in given:
            conversion(spelling, quantities.get(quantity_of(spelling), needed))
        fitting = (unit for unit in given if quantity_of(unit) == quantity_of(needed))
        return canonical_unit(next(fitting, ""))

    def chunk_names(self, names: Sequence[str]) -> tuple[str, ...]:
        """Return names under which a worker finds the picked channels again."""
        try:
            found = pick_channels(self.task, names) == tuple(range(len(names)))
        except UserError:
            found = False
        if found:
            return tuple(name[:64] for name in names)
        if self.task.every_channel:
            return tuple(f"{self.task.topic.upper()} {n + 1}" for n in range(len(names)))
        return self.task.channels


def choose_model(task: str | None, model: str | Path | None) -> str | Path:
    """Return the model that a task's name, a model, or both stand for."""
    if task and model and (served := load_task(model).name) != task:
        if task == served + FAST:
            return fast_form(model)
        raise UserError(f"model {model} is for task {served}, not {task}: leave --task out")
    if chosen := model or task:
        return chosen
    raise UserError(f"say what to label: --task {' or '.join(shipped_tasks())}, or a --model")
