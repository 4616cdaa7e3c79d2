"""The signal that a task reads from a CSV or other text table."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from physiostream.model.errors import UserError
from physiostream.replay.files.choice import Choice
from physiostream.replay.files.columns import find_columns
from physiostream.replay.files.paths import File
from physiostream.replay.files.regrid import BLOCK_ROWS, Block, regrid
from physiostream.replay.files.rows import Rows, read_rows
from physiostream.replay.files.signal import DAY_SECONDS, Seconds, Signal, utc_offset
from physiostream.replay.files.table import Shape, read_shape
from physiostream.replay.files.timestamps import TimeColumn
from physiostream.replay.files.titles import Stated, stated_in
from physiostream.replay.files.vendors import Vendor, vendor_of


def text_signal(
    file: File,
    choice: Choice,
    vendor: Vendor | None = None,
    retime: Callable[[Seconds], Seconds] = lambda seconds: seconds,
) -> tuple[Signal, float]:
    """Return it with the file's names and units, and when it starts by the file's stamps."""
    shape, known = read_shape(file), dict[str, str]()
    if vendor is None:
        vendor, known = vendor_of(f"{file.name}\n{shape.text}")
    if vendor.refusal:
        raise UserError(vendor.refusal)
    stated = stated_in("\n".join(shape.text.split("\n")[: shape.skip]), known)
    shape = _completed(shape, vendor, int(known.get("count", 0)))
    columns, own_rate = find_columns(shape, vendor, choice), stated.rate or vendor.rate
    rate = choice.rate or own_rate
    if columns.form == "count":
        columns = replace(columns, time=columns.time * bool(rate), time_unit=1 / (rate or 1))
    rows = read_rows(file, shape, columns, choice.task.min_rate)
    signal, start = (
        Signal(rate or choice.task.rate, (), (), ((0, rows.length),), rows.samples.read),
        0.0,
    )
    if rows.column and rows.length > 1:
        blocks = _counted(rows, signal.rate) if columns.form == "count" else _blocks(rows)
        try:
            signal, start = regrid(((retime(t), x) for t, x in blocks), choice, own_rate)
        except UserError:
            if not choice.rate:
                raise
            note = f"its times do not fit --rate, so the rows are taken as {rate:g} Hz"
            signal, start = replace(signal, notes=(note,)), next(_blocks(rows))[0][0]
    elif not rate and rows.length > 1:
        raise UserError("it has no column of times: give --rate in Hz, or --time-column")
    names, units, _ = zip(*columns.leads, strict=True)
    notes = (f"using {', '.join(map(repr, names))}",) * (columns.others > 0) + signal.notes
    signal = replace(signal, channels=names, units=units, notes=notes)
    return _dated(
        signal, float(start), None if columns.form == "count" else rows.column, stated
    ), start


def _completed(shape: Shape, vendor: Vendor, count: int) -> Shape:
    header, width = shape.header, len(shape.rows[0])
    if vendor.header and (vendor.title_rows or not (header and all(header))):
        given = vendor.header.replace("*", ",".join(f"EEG {n + 1}" for n in range(count))).split(
            ","
        )
        header = [*given, *(f"column {n + 1}" for n in range(len(given), width))]
    if not (rows := shape.rows[vendor.title_rows :]):
        raise UserError("no rows of numbers were found in it")
    filled = [n for n, line in enumerate(shape.text.split("\n")) if line and n >= shape.skip]
    return replace(shape, header=header, skip=filled[vendor.title_rows], rows=rows)


def _blocks(rows: Rows) -> Iterator[Block]:
    """Yield the oldest first. Rows that share a stamp stay together."""
    start, length = 0, rows.length
    steps = np.diff(rows.times.read(0, min(length, BLOCK_ROWS))[rows.reading])
    way = -1 if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0) else 1
    while start < length:
        stop = length if length - start < 1.5 * BLOCK_ROWS else start + BLOCK_ROWS
        span = (start, stop) if way > 0 else (length - stop, length - start)
        times = rows.times.read(*span)[rows.reading, ::way]
        count = len(times) if stop == length else int(np.argmax(times == times[-1])) or len(times)
        yield times[:count], rows.samples.read(*span)[:, ::way][:, :count]
        start += count


def _counted(rows: Rows, rate: float) -> Iterator[Block]:
    """A counter shows lost rows. Where it wraps or begins anew, the rows go on."""
    before, reached = np.inf, -1 / rate
    for counted, samples in _blocks(rows):
        times = reached + np.maximum(np.diff(counted, prepend=before), 1 / rate).cumsum()
        before, reached = counted[-1], times[-1]
        yield times, samples


def _dated(signal: Signal, start: float, column: TimeColumn | None, stated: Stated) -> Signal:
    origin, zone, time = column and column.origin, stated.zone, stated.start
    if column and origin == "unix":
        # A zone in the titles says how to read stamps that have none.
        time = start - utc_offset(zone, start) * (column.zone == "wall")
        zone = column.zone if zone in ("wall", None) else zone
    elif origin == "midnight" and time:
        later = start - time - utc_offset(zone, time)
        time += (later + DAY_SECONDS / 2) % DAY_SECONDS - DAY_SECONDS / 2
    elif origin == "midnight":
        note = "its date is missing or could be day- or month-first, so labels carry no time"
        return replace(signal, clock=start % DAY_SECONDS, notes=(*signal.notes, note))
    return signal if time is None else signal.starting(time, zone)
