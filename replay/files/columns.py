"""Which columns of a table hold the time, and which hold the task's signal."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from physiostream.model.errors import UserError
from physiostream.replay.files.choice import Choice, Lead
from physiostream.replay.files.plausible import NO_GRAVITY
from physiostream.replay.files.table import (
    MISSING,
    MOMENT,
    NUMBER,
    TIME_UNITS,
    Shape,
    check_grouping,
    name_and_unit,
    number,
)
from physiostream.replay.files.timestamps import unit_in
from physiostream.replay.files.vendors import Vendor
from physiostream.stream.signals.channels import find_channel
from physiostream.stream.signals.units import canonical_unit

_TIME = re.compile(r"time|^date|^ts?$|^t[_ ]|epoch|elapsed|unix|^utc|^zeit|^temps$|^tiempo")
_COUNTER = re.compile(
    r"(unnamed: 0|#|n|no|nr|id|idx|index|row|count(er)?"
    r"|(sample|packet|frame)[ _]?(index|number|no|id|count(er)?))?$"
)
_WITHOUT_GRAVITY = re.compile(r"(?:user|linear|lin|body)acc[a-z]*([xyz])$")
_GRAVITY = re.compile(r"gravity([xyz])$")


@dataclass(frozen=True)
class Columns:
    time: tuple[int, ...]
    """No column, one, or a date and a time of day."""
    form: Literal["text", "number", "count"]
    time_unit: float | None
    leads: list[Lead]
    """Their terms are columns."""
    others: int
    """How many signals are left unread."""


def find_columns(shape: Shape, vendor: Vendor, choice: Choice) -> Columns:
    cells = [
        [c for c in each if c.lower() not in MISSING] for each in zip(*shape.rows, strict=True)
    ]
    numeric = [n for n, column in enumerate(cells) if _mostly(NUMBER, column)]
    dated = [n for n, column in enumerate(cells) if n not in numeric and _mostly(MOMENT, column)]
    names, units = _headings(shape, vendor, rename=choice.channel is None)
    if shape.header:
        clocks = [
            n for n in numeric if _TIME.search(word := names[n].lower()) or word in TIME_UNITS
        ]
        counters = [n for n in numeric if _COUNTER.match(names[n].lower())]
        counters += [n for n in clocks if _counts(cells[n]) and not unit_in(names[n], units[n])]
    else:
        # Without a header, a slow drift in the first of three axes could pass for time.
        alone = len(cells) == 1 or (choice.kind.axes and len(numeric) in (3, 6))
        clocks = [0] if not alone and _rises(cells[0]) and 0 in numeric else []
        counters = [n for n in clocks if _counts(cells[n])]
        clocks += [1] if counters and 1 in numeric and _rises(cells[1]) else []
    time = _time_columns(dated, [n for n in clocks if n not in counters], cells)
    if choice.time_column:
        ignored = choice.time_column.lower() == "none"
        time = () if ignored else (find_channel(choice.task, choice.time_column, names),)
    signals = [n for n in numeric if n not in (*clocks, *counters, *time)]
    if not signals:
        raise UserError("it has no column of samples")
    offered = [Lead(names[n], units[n], ((n, vendor.scale),)) for n in signals]
    if choice.kind.axes and choice.channel is None:
        offered = _axes(choice, offered, headed=shape.header is not None)
    leads = [
        lead._replace(terms=tuple((n, a * b) for at, a in lead.terms for n, b in offered[at].terms))
        for lead in choice.leads([each.name for each in offered], [each.unit for each in offered])
    ]
    for lead in leads:
        check_grouping(cells[lead.terms[0][0]])
    others = len(offered) - len(leads)
    if not (time or choice.time_column):
        counting = (n for n in counters if _counts(cells[n], 0.4) and 0 not in _steps(cells[n]))
        return Columns(tuple(counting)[:1], "count", None, leads, others)
    unit = _given_unit(choice.time_unit) or (
        unit_in(names[time[0]], units[time[0]]) if time else None
    )
    return Columns(time, "text" if {*time} & {*dated} else "number", unit, leads, others)


def _given_unit(text: str | None) -> float | None:
    if text and not (text in TIME_UNITS or (NUMBER.fullmatch(text) and number(text) > 0)):
        raise UserError(f"--time-unit takes s, ms, us, ns or a number of seconds, not {text!r}")
    return (TIME_UNITS.get(text) or number(text)) if text else None


def _headings(shape: Shape, vendor: Vendor, *, rename: bool) -> tuple[list[str], list[str]]:
    names, units = [], []
    for n in range(len(shape.rows[0])):
        name, unit = name_and_unit(shape.header[n]) if shape.header else (str(n + 1), "")
        suffix = re.fullmatch(r"(.+?)(?:[_ ]in)?[_ /]+([^_ ]+)", name)
        if not unit and suffix and canonical_unit(suffix[2]):
            name, unit = suffix[1], suffix[2]
        below = re.sub(r"^[(\[](.*)[)\]]$|^-+$", r"\1", shape.unit_row[n]) if shape.unit_row else ""
        known = (
            each for pattern, each in vendor.units.items() if re.fullmatch(pattern, name, re.I)
        )
        names.append(name)
        units.append(unit or below or next(known, ""))
    for pattern, meaning in vendor.names.items() if rename else ():
        for n, name in enumerate(names):
            if (found := re.fullmatch(pattern, name, re.I)) and found.expand(meaning) not in names:
                names[n] = found.expand(meaning)
    return names, units


def _time_columns(dated: list[int], clocks: list[int], cells: list[list[str]]) -> tuple[int, ...]:
    """Take the column that tells rows apart, and of those one that has the date."""
    dates = [n for n in dated if ":" not in cells[n][0]]

    def with_date(n: int) -> tuple[int, ...]:
        return (dates[0], n) if dates and ":" in cells[n][0][:3] else (n,)

    def merit(n: int) -> tuple[bool, bool, bool]:
        whole = number(cells[n][0]) > 9e8 if n in clocks else dates or ":" not in cells[n][0][:3]
        return 20 * len(set(cells[n])) > len(cells[n]), bool(whole), n in dated

    best = max([n for n in dated if n not in dates] + clocks, key=merit, default=None)
    return () if best is None else with_date(best)


def _axes(choice: Choice, offered: list[Lead], *, headed: bool) -> list[Lead]:
    axes = choice.kind.axes
    if not headed:
        if len(offered) not in (3, 6):
            raise UserError(
                f"it has no header, and {len(offered)} columns of samples: name those of x, y and "
                "z by number, such as --channel 2,3,4"
            )
        return [lead._replace(name=axis) for lead, axis in zip(offered, axes, strict=False)]
    bare = [(lead, re.sub(r"[\W_]", "", lead.name.lower())) for lead in offered]
    linear = {m[1]: lead for lead, name in bare if (m := _WITHOUT_GRAVITY.search(name))}
    gravity = {m[1]: lead.terms for lead, name in bare if (m := _GRAVITY.search(name))}
    if not linear or {*axes[:3]} <= {choice.kind.channel_key(lead.name) for lead in offered}:
        return offered
    if linear.keys() != gravity.keys():
        raise UserError(NO_GRAVITY)
    return [Lead(axis, a.unit, a.terms + gravity[axis]) for axis, a in linear.items()] + offered


def _mostly(pattern: re.Pattern[str], column: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in column[:50]) > len(column[:50])


def _steps(column: list[str]) -> list[float]:
    return [b - a for a, b in pairwise(number(cell) for cell in column if NUMBER.fullmatch(cell))]


def _rises(column: list[str]) -> bool:
    steps = _steps(column)
    return sum(step >= 0 for step in steps) >= 0.95 * len(steps) and sum(steps) > 0


def _counts(column: list[str], share: float = 0.9) -> bool:
    steps = _steps(column)
    return sum(step == 1 for step in steps) > share * len(steps) and len(column[0]) < 9
