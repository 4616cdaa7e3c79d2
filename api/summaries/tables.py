"""Rows as a table, CSV or JSON."""

import csv
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, TextIO, TypeAlias

from physiostream.api.writer import json_line
from physiostream.replay.files.bout_table import cell, printable
from physiostream.replay.truth.score import aligned

Row: TypeAlias = dict[str, Any]

SUFFIXES = {"table": ".txt", "csv": ".csv", "json": ".json", "jsonl": ".jsonl"}
_ABOUT = ("source", "task", "labelled_by", "date", "start", "end", "against")
_LEFT_OUT_OF_MANY = {"SOL_5min", "SPT", "SME", "SFI", "Lat_REM", "N3_latency", "awakenings", "WAKE"}


def write_rows(out: TextIO, rows: Sequence[Row], format: str) -> None:
    if format == "csv":
        flat = [dict(_flat(row)) for row in rows]
        names = list(dict.fromkeys(name for row in flat for name in row))
        lines: list[Sequence[Any]] = [names, *([row.get(name) for name in names] for row in flat)]
        csv.writer(out, lineterminator="\n").writerows(
            [cell(value) if isinstance(value, str) else value for value in line] for line in lines
        )
    elif format == "json":
        out.write(json_line(rows) + "\n")
    elif format == "jsonl":
        out.writelines(json_line(row) + "\n" for row in rows)
    else:
        groups = groupby(rows, lambda row: (row["task"], row["labelled_by"]))
        out.write("\n\n".join(_table(list(group)) for _, group in groups) + "\n")


def _flat(row: Row) -> Iterator[tuple[str, Any]]:
    yield from ((name, value) for name, value in row.items() if name != "against")
    for number, each in enumerate(row.get("against", ()), 1):
        end = str(number) if number > 1 else ""
        yield from ((name + end, each[name]) for name in ("scorer", "agreement", "kappa"))
        for name, value in each["statistics"].items():
            yield f"{name}_scorer{end}", value
            yield f"{name}_error{end}", each["errors"][name]


def _table(rows: Sequence[Row]) -> str:
    """One row stands upright with all its figures. Many lie flat, with the main ones."""
    first = rows[0]
    names = [name for name in first if name not in _ABOUT]
    if len(rows) > 1:
        names = [name for name in names if name not in _LEFT_OUT_OF_MANY and name[0] != "%"]
    names += ["agreement", "kappa"] * any("against" in row for row in rows)
    lines = [["", "date", *names]]
    for row in rows:
        lines.append([row["source"], row["date"] or "-", *_figures(row, names)])
        for each in row.get("against", ()):
            lines.append([f"  {each['scorer']}", "", *_figures(each["statistics"] | each, names)])
            lines.append(["  error", "", *_figures(each["errors"], names, "+")])
    cells = [[printable(text) for text in line] for line in lines]
    by = first["labelled_by"].replace("model ", "model-labelled by ").replace("scorer", "as scored")
    head = printable(f"{first['task']}, {by}; times are minutes")
    return f"{head}\n{aligned(cells if len(rows) > 1 else list(zip(*cells, strict=True)))}"


def _figures(values: Row, names: Sequence[str], sign: str = "") -> Iterator[str]:
    for name in names:
        value = values.get(name, "")
        digits = "d" if isinstance(value, int) else ".2f" if name == "kappa" else ".1f"
        yield "-" if value is None else value if value == "" else format(value, sign + digits)
