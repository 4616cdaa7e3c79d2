"""Labels as a table, JSON Lines or CSV, a row at a time. Importing this is cheap."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TextIO

import msgspec

from physiostream.replay.files.bout_table import cell, printable
from physiostream.stream.messages.records import Label

FORMATS = ("table", "jsonl", "csv")

_COLUMNS = ("id", "stream", "recording", "task", "window", "start", "end", "time", "status")
_TABLE_ROW = "{:<16} {:<12} {:>7} {:>11}  {:<19}  {:<10} {:<10} {:>4}"
_TABLE_HEAD = ("stream", "task", "window", "start", "time (UTC)", "status", "label", "p")
_RAW_CONTROL = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class LabelWriter:
    """Writes any header at once. Given `classes`, CSV has a column for each one's probability."""

    def __init__(
        self, out: TextIO, format: str = "table", classes: Sequence[str] = (), header: bool = True
    ) -> None:
        self._out, self._classes = out, tuple(classes)
        self._csv = csv.writer(out, lineterminator="\n")
        rows: dict[str, Callable[[Label], object]] = {
            "table": self._table_row,
            "jsonl": self._json_row,
            "csv": self._csv_row,
        }
        self._row = rows[format]
        if header and format == "table":
            out.write(_TABLE_ROW.format(*_TABLE_HEAD) + "\n")
        elif header and format == "csv":
            shares = [cell(f"p_{name}") for name in classes] or ["probabilities"]
            self._csv.writerow([*_COLUMNS, "label", "confidence", "model", "windows", *shares])

    def write(self, labels: Iterable[Label]) -> None:
        """Write a batch, and flush it so that a pipe sees it now."""
        for label in labels:
            self._row(label)
        self._out.flush()

    def _json_row(self, label: Label) -> None:
        self._out.write(json_line(label) + "\n")

    def _table_row(self, label: Label) -> None:
        share = confidence(label)
        row = _TABLE_ROW.format(
            printable(label.stream),
            printable(label.task),
            label.window,
            clock(label.start, tenths=True),
            date(None if label.time is None else label.time - (label.end - label.start)),
            label.status,
            printable(label.label or "-") if label.windows == 1 else f"({label.windows} windows)",
            "" if share is None else f"{share:.2f}",
        )
        self._out.write(row.rstrip() + "\n")

    def _csv_row(self, label: Label) -> None:
        shares = label.probabilities or {}
        if self._classes:
            last: list[object] = [shares.get(name) for name in self._classes]
        else:
            last = [cell(msgspec.json.encode(shares).decode()) if shares else None]
        self._csv.writerow(
            (
                *map(cell, (label.id, label.stream, label.recording, label.task)),
                *(label.window, label.start, label.end, label.time, label.status),
                *(cell(label.label or ""), confidence(label), cell(label.model), label.windows),
                *last,
            )
        )


def json_line(record: object) -> str:
    """Return JSON in which nothing is left that a terminal would obey."""
    line = msgspec.json.encode(record).decode()
    if line.isascii():
        return line
    return _RAW_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def confidence(label: Label) -> float | None:
    return max(label.probabilities.values()) if label.probabilities else None


def clock(seconds: float, *, tenths: bool = False) -> str:
    """Return a length of time as H:MM:SS."""
    whole, tenth = divmod(round(seconds * 10) if tenths else round(seconds) * 10, 10)
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}" + f".{tenth}" * tenths


def date(time: float | None) -> str:
    if time is None:
        return "-"
    try:
        return (_EPOCH + timedelta(seconds=round(time, 3))).isoformat(" ")[:19]
    except OverflowError:
        return "-"
