"""The samples and times in a text table's rows."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.columns import Columns
from physiostream.replay.files.paths import File
from physiostream.replay.files.table import MISSING, Shape
from physiostream.replay.files.timestamps import Times, numeric_times, text_times

_Kinds = dict[str, type[pl.DataType]]


def read_rows(
    file: File, shape: Shape, columns: Columns, min_rate: float, newlines: bool
) -> tuple[Floats, Times | None]:
    """Return (channels, n) samples and their times. `newlines` is false if only CR ends lines."""
    kinds: _Kinds = {str(n): pl.Float32 for parts in columns.signals for n in parts}
    stamps = []
    if columns.time_is_text:
        parts = [_trimmed(str(n)) for n in columns.time]
        stamps = [pl.concat_str(parts, separator=" ").alias("time")]
    else:
        kinds |= {str(n): pl.Float64 for n in columns.time}
    table = _parse(_scan(file, shape, newlines), kinds, stamps)
    samples = np.array([sum(table[str(n)].to_numpy() for n in parts) for parts in columns.signals])
    has_samples = np.isfinite(samples).any(0)
    if not has_samples.any():
        raise UserError("its columns hold no numbers")
    last = len(has_samples) - int(has_samples[::-1].argmax())
    # Text after the last sample is a footer. Before it, a word could hide a lost sample.
    if len(rows := table["wrong"].head(last - 1).is_not_null().arg_true()):
        line, value = shape.skip + rows[0] + 1, table["wrong"][rows[0]][:40]
        raise UserError(f"line {line}: {value!r} is not a number: mend or remove it")
    if not columns.time:
        # With no times, an empty cell holds a sample's place. A blank line does not.
        return samples[:, :last][:, ~table["blank"].to_numpy()[:last]], None
    if columns.time_is_text:
        times = text_times(table["time"])
    else:
        times = numeric_times(table[str(columns.time[0])].to_numpy(), columns.time_unit, min_rate)
    untimed = has_samples & ~np.isfinite(times.seconds)
    keep = has_samples & ~untimed
    if untimed[: last - 1].any() or not keep.any():
        line = shape.skip + int(untimed.argmax()) + 1
        raise UserError(f"line {line} has samples and no time that can be read: mend or remove it")
    if keep.all():
        return samples, times
    return samples[:, keep], Times(times.seconds[keep], times.unix, times.of_day)


def _scan(file: File, shape: Shape, newlines: bool) -> pl.LazyFrame:
    source = file if isinstance(file, Path) and shape.separator != " " else file.read_bytes()
    if shape.separator == " " and isinstance(source, bytes):
        source = re.sub(rb"(?m)^[ \t]+|(?<=[ \t])[ \t]+", b"", source).replace(b"\t", b" ")
    return pl.scan_csv(
        source,
        has_header=False,
        separator=shape.separator,
        skip_lines=shape.skip,
        schema={str(n): pl.String for n in range(len(shape.rows[0]))},
        eol_char="\n" if newlines else "\r",
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
        extra_columns="ignore",
        missing_columns="insert",
        glob=False,
    )


def _parse(scan: pl.LazyFrame, kinds: _Kinds, stamps: list[pl.Expr]) -> pl.DataFrame:
    """Return the numbers, each row's first cell that is `wrong`, and whether the row is `blank`."""
    # Most files are clean, and tidying every cell takes longer than parsing it.
    plain = scan.select(*(pl.col(n).cast(kind, strict=False) for n, kind in kinds.items()), *stamps)
    for frame in (plain.head(100), plain):
        table = _collect(frame)
        if any(table[name].has_nulls() for name in kinds):
            break
    else:
        return table.with_columns(wrong=pl.lit(None, pl.String), blank=False)
    spellings = {",": ".", "\N{MINUS SIGN}": "-"}
    numbers = {
        name: _trimmed(name).str.replace_many(spellings).cast(kind, strict=False)
        for name, kind in kinds.items()
    }
    wrong = [pl.when(number.is_null()).then(_trimmed(name)) for name, number in numbers.items()]
    wrong = [pl.when(~cell.str.to_lowercase().is_in(MISSING)).then(cell) for cell in wrong]
    blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    return _collect(scan.select(*numbers.values(), *stamps, wrong=pl.coalesce(wrong), blank=blank))


def _trimmed(name: str) -> pl.Expr:
    return pl.col(name).str.strip_chars(' \t\r"\xa0')


def _collect(frame: pl.LazyFrame) -> pl.DataFrame:
    try:
        return frame.collect(engine="streaming")
    except pl.exceptions.PolarsError as error:
        raise UserError(f"it is not a well-formed table: {str(error).splitlines()[0]}") from None
