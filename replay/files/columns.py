"""Which columns of a table hold the time, and which hold the task's signal."""

import re
from dataclasses import dataclass
from itertools import pairwise

from physiostream.model.errors import UserError
from physiostream.replay.files.choice import Choice
from physiostream.replay.files.gravity import NO_GRAVITY
from physiostream.replay.files.table import MOMENT, NUMBER, Shape, check_grouping, name_and_unit
from physiostream.replay.files.timestamps import TIME_UNITS, unit_in
from physiostream.stream.signals.kind import Kind
from physiostream.stream.signals.units import canonical_unit

_TIME = re.compile(r"time|^date|^ts?$|^t[_ ]|epoch|elapsed|unix|^utc|^zeit|^temps$|^tiempo")
_COUNTER = re.compile(
    r"(unnamed: 0|#|n|no|nr|id|idx|index|row|count(er)?"
    r"|(sample|packet|frame)[ _]?(index|number|no|id|count))?$"
)
_WITHOUT_GRAVITY = re.compile(r"(?:user|linear|lin|body)acc[a-z]*([xyz])$")
_GRAVITY = re.compile(r"gravity([xyz])$")

_Offered = list[tuple[tuple[int, ...], str]]
"""Signals to choose from: the columns that sum to each, and its name."""


@dataclass(frozen=True)
class Columns:
    time: tuple[int, ...]
    """No column, one, or a date and a time of day."""
    time_is_text: bool
    time_unit: float | None
    signals: tuple[tuple[int, ...], ...]
    """For each of the task's channels, the columns whose sum it is."""
    names: tuple[str, ...]
    units: tuple[str, ...]
    """As stated, or ""."""
    others: int
    """How many signals are left unread."""


def find_columns(shape: Shape, choice: Choice) -> Columns:
    cells = [[cell for cell in column if cell] for column in zip(*shape.rows, strict=True)]
    numeric = [n for n, column in enumerate(cells) if _mostly(NUMBER, column)]
    dated = [n for n, column in enumerate(cells) if n not in numeric and _mostly(MOMENT, column)]
    if shape.header is None:
        names, units = [str(n + 1) for n in range(len(cells))], [""] * len(cells)
        clocks = [n for n in numeric[:2] if len(cells) > 1 and n < 2 and _rises(cells[n])]
        clocks = clocks if clocks[:1] == [0] else []
        counters = [n for n in clocks if _counts(cells[n])]
        # Without a header, a slow drift in the first of three axes could pass for time.
        if choice.kind.axes and len(numeric) in (3, 6):
            clocks = counters = []
        elif len(clocks) == 2 and not counters:
            clocks = clocks[:1]
    else:
        names, units = _headings(shape)
        clocks = [
            n for n in numeric if _TIME.search(names[n].lower()) or names[n].lower() in TIME_UNITS
        ]
        counters = [n for n in numeric if _COUNTER.match(names[n].lower())]
        counters += [n for n in clocks if _counts(cells[n]) and not unit_in(names[n], units[n])]
    signals = [n for n in numeric if n not in clocks and n not in counters]
    if not signals:
        raise UserError("it has no column of samples")
    time = _time_columns(dated, [n for n in clocks if n not in counters], cells)
    offered: _Offered = [((n,), names[n]) for n in signals]
    if choice.kind.axes and choice.channel is None:
        offered = _axis_columns(choice.kind, offered, headed=shape.header is not None)
    stated = [units[columns[0]] for columns, _ in offered]
    picked = [offered[n] for n in choice.pick([name for _, name in offered], stated)]
    for columns, _ in picked:
        check_grouping(cells[columns[0]])
    return Columns(
        time,
        bool(time) and time[0] in dated,
        unit_in(names[time[0]], units[time[0]]) if time else None,
        tuple(columns for columns, _ in picked),
        tuple(name for _, name in picked),
        tuple(units[columns[0]] for columns, _ in picked),
        len(offered) - len(picked),
    )


def _headings(shape: Shape) -> tuple[list[str], list[str]]:
    names, units = [], []
    for n, heading in enumerate(shape.header or ()):
        name, unit = name_and_unit(heading)
        suffix = re.fullmatch(r"(.+?)(?:[_ ]in)?[_ /]+([^_ ]+)", name)
        if not unit and suffix and (canonical_unit(suffix[2]) or suffix[2] == "mg"):
            name, unit = suffix[1], suffix[2]
        names.append(name)
        units.append(unit or (shape.unit_row[n].strip("()[]-") if shape.unit_row else ""))
    return names, units


def _time_columns(dated: list[int], clocks: list[int], cells: list[list[str]]) -> tuple[int, ...]:
    with_clock = [n for n in dated if ":" in cells[n][0]]
    fine = [n for n in with_clock if len(set(cells[n])) > len(cells[n]) / 2]
    fine_clocks = [n for n in clocks if len(set(cells[n])) > len(cells[n]) / 2]
    if not fine and (fine_clocks or not with_clock):
        return tuple((fine_clocks or clocks)[:1])
    clock = (fine or with_clock)[0]
    dates = [n for n in dated if n not in with_clock]
    return (dates[0], clock) if dates and ":" in cells[clock][0][:3] else (clock,)


def _axis_columns(kind: Kind, offered: _Offered, *, headed: bool) -> _Offered:
    if not headed:
        if len(offered) not in (3, 6):
            raise UserError(
                f"it has no header, and {len(offered)} columns of samples: name those of x, y and "
                "z by number, such as --channel 2,3,4"
            )
        return [(columns, axis) for (columns, _), axis in zip(offered, kind.axes, strict=False)]
    bare = [(columns, re.sub(r"[\W_]", "", name.lower())) for columns, name in offered]
    linear = {m[1]: columns for columns, name in bare if (m := _WITHOUT_GRAVITY.search(name))}
    gravity = {m[1]: columns for columns, name in bare if (m := _GRAVITY.search(name))}
    offered = [(columns, _axis_name(name)) for columns, name in offered]
    if not linear or {*kind.axes[:3]} <= {kind.channel_key(name) for _, name in offered}:
        return offered
    if linear.keys() != gravity.keys():
        raise UserError(NO_GRAVITY)
    return [(linear[axis] + gravity[axis], axis) for axis in linear] + offered


def _axis_name(name: str) -> str:
    """Shorten what phone apps write, such as `accelerometerAccelerationX` and `gFx`."""
    name = re.sub(r"(?i)^(accelerometerAcceleration|gF)(?=[xyz]$)", "", name)
    return re.sub(r"(?i)^(gyroRotation|w)(?=[xyz]$)", "g", name)


def _mostly(pattern: re.Pattern[str], column: list[str]) -> bool:
    values = [cell for cell in column[:50] if cell.lower() != "nan"]
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in values) > len(values)


def _steps(column: list[str]) -> list[float]:
    numbers = (cell.replace("\N{MINUS SIGN}", "-") for cell in column if NUMBER.fullmatch(cell))
    values = [float(cell.replace(",", ".")) for cell in numbers]
    return [later - earlier for earlier, later in pairwise(values)]


def _rises(column: list[str]) -> bool:
    steps = _steps(column)
    return sum(step >= 0 for step in steps) >= 0.95 * len(steps) and sum(steps) > 0


def _counts(column: list[str]) -> bool:
    steps = _steps(column)
    return sum(step == 1 for step in steps) > 0.9 * len(steps) and len(column[0]) < 9
