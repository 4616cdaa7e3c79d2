"""What makes one kind of signal. Each module in `kinds/` holds one such record, as `KIND`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from physiostream.model.task import Floats, Task
from physiostream.stream.signals.quality import Inspection, Mask
from physiostream.stream.signals.resample import Sampling
from physiostream.stream.signals.simulation import Simulation


class Unit(NamedTuple):
    quantity: str
    size: float
    """In any one unit of that quantity, the same for all of its units."""
    spellings: tuple[str, ...] = ()
    """Other ways to write it, in lower case and without spaces."""


def words_of(name: str) -> list[str]:
    """Split a channel's name in lower case, leaving out what stands in brackets."""
    return re.findall(r"[^\W_]+", re.sub(r"[(\[].*?[)\]]", "", name.lower()))


@dataclass(frozen=True, kw_only=True)
class Kind:
    topic: str
    default_task: str
    """For chunks that name no task."""
    units: Mapping[str, Unit]
    checks: str
    """What a task's `checks` says in order to get `inspect`, and not just the basic checks."""
    inspect: Callable[[Floats, Sampling, Task], Inspection]
    """Given (windows, channels, margin + n) samples, it cleans them in place, and returns what is
    wrong with each window. For a task that reads every channel, each is a window of its own."""
    simulate: Callable[[Task], Simulation]
    at_rest: Callable[[Floats], Mask] | None = None
    """For a worn sensor: which windows show no more than one on a table would."""
    channel_key: Callable[[str], str] = lambda name: "".join(words_of(name))
    """Reduces a channel's name to what it measures, so that its spellings match."""
    is_foreign: Callable[[str], bool] = lambda name: False
    """Whether a channel is named as another signal, and so is never taken unasked."""
    is_place: Callable[[str], bool] = lambda name: False
    """Whether a channel is named after a place where this kind is measured."""
    axes: tuple[str, ...] = ()
    """Its channels in their usual order, if it has fixed ones."""
    device_types: tuple[str, ...] = ()
    """What LSL and MNE call such a signal, in lower case."""
    usual_size: tuple[float, float] = (0, float("inf"))
    """In a task's first unit: of gravity if it has axes, and else of the standard deviation."""
    offset_step: float = 0.0
    """If an offset can dwarf the signal: a power of two, whose multiples are taken out first."""
    top_hz: float = 30.0
    """How far up a spectrogram is worth showing."""
    uneven: bool = False
    """Whether devices really sample it unevenly, so that a live stamp is truer than a count."""
    stamp_jitter_s: float = 0.05
    """Time stamps that stay this close to an even grid are taken to belong to even samples."""
