"""Which channels of a file a task reads, and in which units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import starmap
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from physiostream.model.errors import UserError
from physiostream.model.manifest import fast_form, load_task, shipped_tasks
from physiostream.model.task import FAST, Floats, Task
from physiostream.stream.signals.channels import find_channel, pick_channels
from physiostream.stream.signals.kind import Kind
from physiostream.stream.signals.kinds import kind_of
from physiostream.stream.signals.units import canonical_unit, conversion, known_units, quantity_of


class Lead(NamedTuple):
    """A channel that a task reads: one of the file's, or a sum or difference of them."""

    name: str
    unit: str
    """As the user or else the file states it, or ""."""
    terms: tuple[tuple[int, float], ...]
    """Positions among the file's channels, each with its factor."""


def combine(leads: Sequence[Lead], row: Callable[[int], ArrayLike]) -> Floats:
    """Return the leads' (channels, n) samples, given those of the channel at any position."""

    def term(at: int, factor: float) -> ArrayLike:
        return row(at) if factor == 1 else np.multiply(row(at), factor)

    rows = [reduce(np.add, starmap(term, lead.terms)) for lead in leads]
    return np.array(rows, np.float32)


class TableOptions(TypedDict, total=False):
    time_column: str | None
    time_unit: str | None
    stage_codes: str | None


class FileOptions(TableOptions, total=False):
    """`Choice`, less its task."""

    channel: str | None
    unit: str | None
    rate: float | None


@dataclass(frozen=True)
class Choice:
    """A task, and what the user said of the file. What the user says wins over the file."""

    task: Task
    channel: str | None = None
    """One name, or one for each channel to read, joined by commas. So is `unit`."""
    unit: str | None = None
    rate: float | None = None
    time_column: str | None = None
    time_unit: str | None = None
    stage_codes: str | None = None

    def __post_init__(self) -> None:
        if self.rate is not None and not 0 < self.rate < float("inf"):
            raise UserError(f"--rate must be a positive number of Hz, not {self.rate:g}")

    @property
    def kind(self) -> Kind:
        return kind_of(self.task)

    def leads(self, names: Sequence[str], stated: Sequence[str]) -> list[Lead]:
        """Return the task's channels, among `names` that have the `stated` units."""
        given = [each.strip() for each in self.unit.split(",")] if self.unit else []
        if len(given) == len(names) > 1:
            stated, given = given, []
        offered = [
            Lead(*each, ((at, 1),)) for at, each in enumerate(zip(names, stated, strict=True))
        ]
        if self.channel is None:
            leads = [offered[at] for at in pick_channels(self.task, names, stated)]
        else:
            leads = [self._named(name.strip(), offered) for name in self._wanted(self.channel)]
        if len(given) != len(leads):
            given = [self._unit_for(needed, given) for needed in self.task.units_of(len(leads))]
        return [lead._replace(unit=u or lead.unit) for lead, u in zip(leads, given, strict=True)]

    def units(self, names: Sequence[str], stated: Sequence[str]) -> tuple[str, ...]:
        """Return the leads' units as chunks spell them, or say what is wrong with one."""
        units = []
        for name, own, needed in zip(names, stated, self.task.units_of(len(names)), strict=True):
            if (unit := canonical_unit(own)) is None:
                fault = f"the unknown unit {own!r}" if own else "no unit"
                if "\N{REPLACEMENT CHARACTER}" in own:
                    fault = "a unit in an encoding other than UTF-8: save the file as UTF-8, or"
                fitting = (u for u in known_units() if quantity_of(u) == quantity_of(needed))
                cure = f"give --unit {' or '.join(fitting)}"
                raise UserError(f"channel {name!r} has {fault}{':' * (':' not in fault)} {cure}")
            conversion(unit, needed)
            units.append(unit)
        return tuple(units)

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

    def _wanted(self, channel: str) -> list[str]:
        count, every = len(self.task.channels), self.task.every_channel
        wanted = channel.split(",") if count > 1 or every else [channel]
        if len(wanted) != count and not every:
            raise UserError(
                f"task {self.task.name} reads {count} channels ({' '.join(self.task.channels)}): "
                "give --channel that many names, in that order, joined by commas"
            )
        return wanted

    def _named(self, wanted: str, offered: list[Lead]) -> Lead:
        """`C4-A1` is the channel of that name, or else `C4` less `A1`."""
        names = [each.name for each in offered]
        try:
            return offered[find_channel(self.task, wanted, names)]
        except UserError as absent:
            try:
                plus, minus = (find_channel(self.task, end, names) for end in wanted.split("-"))
            except (UserError, ValueError):
                raise absent from None
        unit, other = canonical_unit(offered[plus].unit), offered[minus].unit
        factor = conversion(other, unit) if unit and other else 1
        return Lead(wanted, offered[plus].unit, ((plus, 1), (minus, -factor)))

    def _unit_for(self, needed: str, given: list[str]) -> str:
        """Return the one of the user's units that measures what `needed` does, if any."""
        quantities = {quantity_of(unit): unit for unit in self.task.units}
        for spelling in given:
            conversion(spelling, quantities.get(quantity_of(spelling), needed))
        fitting = {canonical_unit(u) or "" for u in given if quantity_of(u) == quantity_of(needed)}
        if len(fitting) > 1:
            raise UserError(f"--unit {self.unit} is ambiguous: give one, or one for each channel")
        return fitting.pop() if fitting else ""


def choose_model(task: str | None, model: str | Path | None) -> str | Path:
    """Return the model that a task's name, a model, or both stand for."""
    if task and model and (served := load_task(model).name) != task:
        if task == served + FAST:
            return fast_form(model)
        raise UserError(f"model {model} is for task {served}, not {task}: leave --task out")
    if chosen := model or task:
        return chosen
    raise UserError(f"say what to label: --task {' or '.join(shipped_tasks())}, or a --model")
