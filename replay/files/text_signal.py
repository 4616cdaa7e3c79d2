"""The signal that a task reads from a CSV or other text table."""

import re

import numpy as np

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.choice import Choice
from physiostream.replay.files.columns import find_columns
from physiostream.replay.files.gravity import COUNTS, motion_units
from physiostream.replay.files.paths import File
from physiostream.replay.files.regrid import Regridded, regrid
from physiostream.replay.files.rows import read_rows
from physiostream.replay.files.signal import DAY_SECONDS, Signal
from physiostream.replay.files.table import decode, find_shape
from physiostream.replay.files.timestamps import Times

_HEAD_BYTES = 1 << 18


def text_signal(file: File, choice: Choice) -> Signal:
    with file.open("rb") as handle:
        head = handle.read(_HEAD_BYTES)
    lines = decode(head)[: -1 if len(head) == _HEAD_BYTES else None][:400]
    title = "\n".join(lines[:40])
    if re.search(r"(?i)epoch period[^\n]*\d:(?!00:00)\d\d:\d\d|\baxis ?1\W+axis ?2\b", title):
        raise UserError(f"this is an ActiGraph epoch file; {COUNTS}")
    if file.stem.lower() == "gravity":
        raise UserError("it holds gravity alone: use the total acceleration")
    shape = find_shape(lines)
    columns = find_columns(shape, choice)
    samples, times = read_rows(file, shape, columns, choice.task.min_rate, b"\n" in head)
    in_milli_g = np.array([unit == "mg" for unit in columns.units])
    samples[in_milli_g] /= 1000
    stated = ["g" if unit == "mg" else unit for unit in columns.units]

    notes = [f"using {', '.join(map(repr, columns.names))}"] if columns.others else []
    actigraph = re.search(r"ActiGraph.* at (\d+) Hz", title)
    rate = choice.rate or (float(actigraph[1]) if actigraph and times is None else None)
    grid = _on_grid(samples, times, rate, choice, notes)
    if choice.task.checks == "gravity":
        units = motion_units(samples, grid.rate, stated, choice)
    else:
        units = choice.units(columns.names, stated)
    time = clock = None
    if times and times.unix is not None:
        time = times.unix + grid.start
        clock = time % DAY_SECONDS
    elif times and times.of_day:
        clock = grid.start % DAY_SECONDS
        notes.append("its date is missing or could be day- or month-first, so labels carry no time")
    names = choice.chunk_names(columns.names)
    zone = times.zone if times and time is not None else "wall"
    return Signal(
        grid.rate, names, units, grid.runs, grid.read, time, clock, notes=tuple(notes), zone=zone
    )


def _on_grid(
    samples: Floats, times: Times | None, rate: float | None, choice: Choice, notes: list[str]
) -> Regridded:
    count, jitter = samples.shape[1], choice.kind.stamp_jitter_s
    if times is not None and count > 1:
        try:
            grid = regrid(times.seconds, samples, jitter=jitter, prefer=choice.task.rate)
        except UserError:
            if rate is None:
                raise
        else:
            if rate is None or abs(grid.rate / rate - 1) < 0.05:
                if grid.interpolated:
                    notes.append(f"uneven times were put on an even grid of {grid.rate:g} Hz")
                if len(grid.runs) > 1:
                    notes.append(f"{len(grid.runs) - 1} pause(s) became gaps")
                return grid
        notes.append(f"its times do not fit --rate, so the rows are taken as {rate:g} Hz")
    if rate is None and count > 1:
        raise UserError("it has no column of times: give --rate in Hz")
    start = float(times.seconds[0]) if times else 0
    return Regridded(rate or choice.task.rate, start, ((0, count),), [samples], False)
