"""Labels that are already made: a model's exports, and scorers' hypnograms."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import msgspec

from physiostream.api.summaries.histories import LabelHistory, of_labels
from physiostream.model.errors import UserError
from physiostream.model.task import STAGES, Task
from physiostream.replay.files.edf_file import EdfFile, is_edf
from physiostream.replay.files.formats import format_of, header_of
from physiostream.replay.files.pairing import is_marked
from physiostream.replay.files.paths import blaming
from physiostream.replay.files.table import decode, find_separator, split
from physiostream.replay.truth.comparison import scored_bouts
from physiostream.replay.truth.intervals import Start, class_of
from physiostream.replay.truth.label_files import WRITER, lasting, read_truth
from physiostream.stream.labelling.bouts import Bout
from physiostream.stream.messages.chunk import check_version
from physiostream.stream.messages.records import VERSION, Label, Status

_HEAD_BYTES = 4096
_EXPORT = re.compile(r"\s*\{|\W*id\W+stream\W+recording\W|\W*onset\W+duration\W.*\Wmodel\b")
_NUMBERS = ("start", "end", "time", "confidence", "onset", "duration")
_ANY_START = Start(None, None, math.inf)


class _BoutRow(msgspec.Struct):
    """A row of a BIDS export."""

    onset: float
    duration: float
    trial_type: str
    status: Status
    model: str


def holds_labels(path: Path) -> bool:
    """Whether a file holds labels, and no signal."""
    with blaming(path):
        if is_edf(path):
            edf = EdfFile(path)
            return len(edf.labels) == len(edf.annotation_signals)
        if is_marked(path) or path.suffix.lower() == ".jsonl":
            return True
        if path.suffix.lower() == ".zip" or format_of(header_of(path)):
            return False
        lines = [line for line in _head(path) if line.strip()]
    cells = {cell for line in lines for cell in re.split(r"[\t,;]", line.replace('"', ""))}
    named = any(class_of(cell, STAGES) for cell in cells if not re.fullmatch(r"[\W\d]*", cell))
    digits = all(re.fullmatch(r"\s*-?\d([.,]0+)?\s*", line) for line in lines[1:-1])
    return bool(lines and (_EXPORT.match(lines[0]) or named or digits))


def read_stored(
    path: Path, task_of: Callable[[str], Task], default: Task, codes: str | None = None
) -> list[LabelHistory]:
    """Label records name their task. Other files are read as `default`'s."""
    with blaming(path):
        if is_edf(path):
            histories = [_of_annotations(path, default)]
        elif not _is_export(path):
            bouts = scored_bouts(read_truth([path], default, _ANY_START, codes), default)
            histories = [LabelHistory(path.stem, default, "scorer", bouts)]
        elif (rows := list(_rows(path))) and isinstance(rows[0], _BoutRow):
            histories = [_of_bout_rows(path, rows, default)]
        else:
            histories = list(of_labels(rows, task_of))
        if not any(each.bouts for each in histories):
            raise UserError(f"it holds no labels of task {default.name}: give the right --task")
        return histories


def read_reference(path: Path, history: LabelHistory, codes: str | None) -> list[Bout]:
    """Return a file's labels on the clock of `history`."""
    task, start = history.task, history.start._replace(seconds=math.inf)
    if not _is_export(path) and (
        bouts := scored_bouts(read_truth([path], task, start, codes), task)
    ):
        return bouts
    other, *more = read_stored(path, lambda _: task, task)
    if more:
        raise UserError(f"{path} holds several recordings: compare with one")
    shift = 0 if other.time is None or history.time is None else other.time - history.time
    return [replace(bout, start=bout.start + shift, end=bout.end + shift) for bout in other.bouts]


def _is_export(path: Path) -> bool:
    return not is_edf(path) and bool(_EXPORT.match(next(filter(None, _head(path)), "")))


def _head(path: Path) -> list[str]:
    with path.open("rb") as handle:
        return decode(handle.read(_HEAD_BYTES))


def _rows(path: Path) -> Iterator[Any]:
    """Yield a `Label` or a `_BoutRow` for each line."""
    lines = [
        (n, line) for n, line in enumerate(decode(path.read_bytes()), 1) if line.strip(" \t,;")
    ]
    is_json = lines[0][1].lstrip().startswith("{")
    separator = find_separator([lines[0][1]])
    header = [] if is_json else split(lines.pop(0)[1], separator)
    for number, line in lines:
        try:
            if is_json:
                label = msgspec.json.decode(line, type=Label)
                check_version("record", label.version, VERSION)
                yield label
            elif (cells := split(line, separator)) != header:
                yield _record(dict(zip(header, cells, strict=False)))
        except (msgspec.DecodeError, KeyError) as error:
            raise UserError(f"line {number} is not a label as it was exported: {error}") from None


def _record(cells: dict[str, str]) -> Label | _BoutRow:
    fields: dict[str, Any] = {
        name: cell.replace(",", ".") if name in _NUMBERS else cell.removeprefix("'")
        for name, cell in cells.items()
    }
    if "onset" in fields:
        return msgspec.convert(fields, _BoutRow, strict=False)
    fields |= {name: fields[name] or None for name in ("time", "label")}
    unsaved = {"probabilities": None, "coverage": 1, "version": VERSION}
    return msgspec.convert(fields | unsaved, Label, strict=False)


def _of_bout_rows(path: Path, rows: list[_BoutRow], task: Task) -> LabelHistory:
    bouts = [
        Bout(
            row.onset, row.onset + row.duration, row.status, class_of(row.trial_type, task.classes)
        )
        for row in sorted(rows, key=lambda row: row.onset)
    ]
    foreign = any(bout.status == "ok" and not bout.label for bout in bouts)
    return LabelHistory(path.stem, task, f"model {rows[0].model}", [] if foreign else bouts)


def _of_annotations(path: Path, task: Task) -> LabelHistory:
    edf = EdfFile(path)
    marks, ours = lasting(edf.annotations()), WRITER in edf.recording_field
    bouts = scored_bouts(marks, task)
    if ours and bouts:
        statuses = {f"BAD_{status}": status for status in get_args(Status)}
        bouts += [Bout(a, b, statuses[text], None) for a, b, text in marks if text in statuses]
    bouts.sort(key=lambda bout: bout.start)
    return LabelHistory(
        path.stem, task, "model" if ours else "scorer", bouts, edf.time, edf.clock, "wall"
    )
