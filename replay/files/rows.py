"""The samples and times in a text table's rows, read a few megabytes at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from physiostream.model.errors import UserError
from physiostream.replay.files.choice import combine
from physiostream.replay.files.columns import Columns
from physiostream.replay.files.paths import File
from physiostream.replay.files.spill import Spill
from physiostream.replay.files.table import GROUPS, MISSING, Shape
from physiostream.replay.files.timestamps import TimeColumn

PART_BYTES = 1 << 23


@dataclass(frozen=True)
class Rows:
    samples: Spill
    length: int
    times: Spill
    """Empty without a column of times. Otherwise `reading` is the one of its rows to take."""
    column: TimeColumn | None
    reading: int


def read_rows(file: File, shape: Shape, columns: Columns, min_rate: float) -> Rows:
    samples, times, column = Spill(np.float32), Spill(np.float64), None
    # Text after the last sample is a footer. Before it, a word could hide a lost sample.
    faults: dict[int | None, tuple[int, str]] = {}
    line, last, length = shape.skip + 1, 0, 0
    for part in _parts(file, shape):
        table = _parse(part, shape, columns)
        values = combine(columns.leads, lambda n: table[str(n)].to_numpy())  # noqa: B023
        filled = np.asarray(np.isfinite(values).any(0))
        for at in table["wrong"].is_not_null().arg_true().head(1):
            faults.setdefault(None, (line + at, f": {table['wrong'][at][:40]!r} is not a number"))
        # With no times, an empty cell holds a sample's place. A blank line does not.
        keep = filled if columns.time else ~table["blank"].to_numpy()
        if columns.time and filled.any():
            column = column or TimeColumn(table["time"].filter(filled), columns.time_unit, min_rate)
            seconds = column.read(table["time"])
            for reading, at in enumerate((untimed := filled & ~np.isfinite(seconds)).argmax(1)):
                if untimed[reading, at]:
                    faults.setdefault(reading, (line + at, " has samples and no time to be read"))
            times.append(seconds[:, keep])
        if filled.any():
            last = line + int(np.flatnonzero(filled)[-1])
            length = samples.length + int(keep[: last - line + 1].sum())
        samples.append(values[:, keep])
        line += len(table)
    reading = column.settle() if column else 0
    for at, fault in sorted(faults[each] for each in (None, reading) if each in faults):
        if at < last:
            raise UserError(f"line {at}{fault}: mend or remove it")
    # A last line may be cut short.
    if (length := length - (reading in faults)) < 1:
        raise UserError("its columns hold no numbers")
    return Rows(samples, length, times, column, reading)


def _parts(file: File, shape: Shape) -> Iterator[bytes]:
    """Yield whole lines, from the first row of data."""
    rest, skip = b"", shape.skip
    with file.open("rb") as handle:
        while data := rest + (more := handle.read(PART_BYTES)):
            if not (end := data.rfind(shape.newline) + 1 if more else len(data)) and rest:
                raise UserError("this is not a table with one row a line")
            if end:
                yield data[:end].split(shape.newline, skip)[-1]
            rest, skip = data[end:], skip * (not end)


def _parse(part: bytes, shape: Shape, columns: Columns) -> pl.DataFrame:
    """Return the numbers, the `time`, each row's first `wrong` cell, and whether it is `blank`."""
    if shape.separator == " ":
        part = re.sub(rb"(?m)^[ \t]+|(?<=[ \t])[ \t]+", b"", part).replace(b"\t", b" ")
    scan = pl.scan_csv(
        part,
        has_header=False,
        separator=shape.separator,
        schema={str(n): pl.String for n in range(len(shape.rows[0]))},
        eol_char=shape.newline.decode(),
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
        extra_columns="ignore",
        missing_columns="insert",
        raise_if_empty=False,
    )
    wanted = {str(n): (n, pl.Float32()) for lead in columns.leads for n, _ in lead.terms}
    numbers: dict[str, tuple[int, pl.DataType]] = {**wanted}
    stamps = {}
    if columns.form == "text":
        stamps["time"] = pl.concat_str(map(_trimmed, columns.time), separator=" ")
    elif columns.time:
        numbers["time"] = columns.time[0], pl.Float64()
    # Most files are clean, and tidying every cell takes longer than parsing it.
    cast = {name: pl.col(str(n)).cast(kind, strict=False) for name, (n, kind) in numbers.items()}
    for frame in (scan.head(100), scan):
        table = _collect(frame.select(**cast, **stamps))
        if any(table[name].has_nulls() for name in numbers):
            break
    else:
        return table.with_columns(wrong=pl.lit(None, pl.String), blank=False)
    wrong = []
    for name, (n, kind) in numbers.items():
        cell = _trimmed(n)
        plain = cell.str.replace_many({",": ".", "\N{MINUS SIGN}": "-"}).cast(kind, strict=False)
        grouped = pl.when(cell.str.contains(f"^{GROUPS}$")).then(cell)
        digits = grouped.str.replace(r"[.,](\d*)$", "d$1").str.replace_all(r"[^-\dd]", "")
        cast[name] = pl.coalesce(plain, digits.str.replace("d", ".").cast(kind, strict=False))
        wrong.append(
            pl.when(cast[name].is_null() & ~cell.str.to_lowercase().is_in(MISSING)).then(cell)
        )
    blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    return _collect(scan.select(**cast, **stamps, wrong=pl.coalesce(wrong), blank=blank))


def _trimmed(column: int) -> pl.Expr:
    return pl.col(str(column)).str.strip_chars(' \t\r"\xa0')


def _collect(frame: pl.LazyFrame) -> pl.DataFrame:
    try:
        return frame.collect(engine="streaming")
    except pl.exceptions.PolarsError as error:
        raise UserError(f"it is not a well-formed table: {str(error).splitlines()[0]}") from None
