"""What a model reads and which labels it gives."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from physiostream.model.errors import UserError

Floats: TypeAlias = NDArray[np.float32]

STAGES = ("W", "N1", "N2", "N3", "REM")
FAST = "-fast"
"""Ends the name of a task's fast form, and of a model that serves it."""
_FAST_TIMES, _FAST_DEBOUNCE = 15, 5


@dataclass(frozen=True)
class Task:
    """The input that a model needs, its window grid and its classes."""

    name: str
    topic: str
    """Which kind of signal it reads, by the topic that carries that kind."""
    channels: tuple[str, ...]
    """The names, in the model's order; or the topic's name alone, for any one of its channels."""
    units: tuple[str, ...]
    rate: float
    min_rate: float
    window: int
    """Samples at `rate`, like `hop`."""
    hop: int
    classes: tuple[str, ...]
    prefer: tuple[str, ...] = ()
    """Channels, best first, for when there are several."""
    every_channel: bool = False
    """Read all of the kind's channels that are sent, each alone, in place of the best one."""
    remove_offset: bool = False
    high_pass_hz: float = 0.0
    """Drift slower than this is taken out of each window."""
    checks: str = "basic"
    """`basic` finds gaps, flat lines and clipping. Each kind of signal names a fuller set."""
    debounce: int = 3
    """Windows in a row that must agree before a change of state is an event."""
    release: int = 1
    """An alarm ends after this many other windows in a row, or `debounce` if that is more."""
    alarm: str | None = None
    """The class that calls for attention. Summaries list its events."""
    summary: Literal["time", "sleep"] = "time"
    """`time` gives the time in each class, and `sleep` adds a night's usual figures."""
    context_every: int = 1
    """Only windows whose number is a multiple of this move the context on. The rest read it."""

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Task":
        """Build from JSON or TOML, where sequences are lists."""
        frozen: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in fields.items()
        }
        try:
            return cls(**frozen)
        except TypeError as error:
            raise UserError(f"the task is not well defined: {error}") from None

    def __post_init__(self) -> None:
        rules = {
            "it needs one unit a channel": 0 < len(self.channels) == len(self.units),
            "it needs a rate and a min_rate above 0": min(self.min_rate, self.rate) > 0,
            "it needs 0 < hop <= window": 0 < self.hop <= self.window,
            "it needs two or more distinct classes": 1 < len({*self.classes}) == len(self.classes),
            "debounce and context_every must be at least 1": min(self.debounce, self.context_every)
            >= 1,
            "it needs 0 <= high_pass_hz < rate / 4": 0 <= self.high_pass_hz < self.rate / 4,
            f"every_channel needs an alarm, and channels = [{self.topic!r}]": (
                not self.every_channel or (self.alarm and self.reads_any_channel)
            ),
            f"its alarm {self.alarm!r} is not one of the classes": self.alarm
            in (None, *self.classes),
            f"summary must be time, or sleep with the classes {' '.join(STAGES)}": (
                self.summary == "time" or (self.summary == "sleep" and {*STAGES} <= {*self.classes})
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise UserError(f"task {self.name!r}: {rule}")

    @property
    def reads_any_channel(self) -> bool:
        return self.channels == (self.topic,)

    @property
    def has_fast_form(self) -> bool:
        return self.summary == "sleep" and self.hop == self.window and not self.hop % _FAST_TIMES

    def fast(self) -> "Task":
        """Return the task that labels the same windows, and fourteen more between each two."""
        if not self.has_fast_form:
            raise UserError(f"task {self.name} has no fast form: only sleep stages do")
        return replace(
            self,
            name=self.name + FAST,
            hop=self.hop // _FAST_TIMES,
            context_every=_FAST_TIMES,
            debounce=_FAST_DEBOUNCE,
        )

    def units_of(self, count: int) -> tuple[str, ...]:
        """Return the unit of each of the `count` channels that it reads."""
        return self.units * count if self.every_channel else self.units

    @property
    def window_seconds(self) -> float:
        return self.window / self.rate

    @property
    def hop_seconds(self) -> float:
        return self.hop / self.rate
