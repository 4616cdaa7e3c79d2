"""Label files in text: a table of intervals, or one sleep stage a line."""

import re
from itertools import pairwise

from physiostream.model.errors import UserError
from physiostream.model.task import STAGES, Task
from physiostream.replay.files.paths import File
from physiostream.replay.files.signal import Interval
from physiostream.replay.files.table import (
    NUMBER,
    check_grouping,
    decode,
    find_separator,
    is_value,
    name_and_unit,
    split,
)
from physiostream.replay.truth.intervals import EPOCH_SECONDS, Start, class_of

_ROLES = {
    "end": r"end|stop|offset|finish|to$|until",
    "duration": r"dur|length",
    "start": r"onset|start|begin|from|time|sec",
    "epoch": r"epoch|index",
    "label": r"(sleep)?stage|label|trialtype|class|activity|desc|annot|event|state|hypno|value",
}
_UNSCORED = re.compile(
    r"(?i)(sleep.?stage.?)?(\?|-[12]|[6-9]|mt?|movement.*|uns\w*|art\w*|n/?a|u|a)"
)
_UNIX_FROM = 3e8


def text_intervals(file: File, task: Task, start: Start) -> list[Interval]:
    """Return a file's labels in seconds after the recording's start."""
    # A comment such as `# version = 1` is no row. Any other may be the header.
    lines = [re.sub(r"^#.*=.*|^[# ]+", "", line) for line in decode(file.read_bytes())]
    separator = find_separator(lines)
    rows = [split(line, separator) for line in lines]
    used = sorted({n for row in rows for n, cell in enumerate(row) if cell})
    rows = [[row[n] if n < len(row) else "" for n in used] for row in rows]
    filled = [row for row in rows if any(cell.strip("-") for cell in row)]
    if not filled:
        return []
    if 2 * sum(sum(map(bool, row)) == 1 for row in filled) > len(filled):
        return _stage_a_line([row[0] for row in rows], start)
    first = next((n for n, row in enumerate(filled) if _is_data(row)), len(filled))
    header = filled[first - 1] if first and sum(map(bool, filled[first - 1])) > 1 else None
    body = [row for row in filled[first:] if sum(map(bool, row)) > 1]
    # A `model` column marks an export of labels, which are not the truth.
    if not body or "model" in (header or ()):
        return []
    columns = [list(column) for column in zip(*body, strict=True)]
    roles = _named_roles(header) if header else _guessed_roles(columns)
    if "label" not in roles or not roles.keys() & {"start", "epoch"}:
        raise UserError("a label table needs the columns onset, duration (or end) and label")
    labels = (
        _spelled_out(columns[roles["label"]]) if "REM" in task.classes else columns[roles["label"]]
    )

    def seconds(role: str, *, moment: bool = True) -> list[float]:
        heading = header[roles[role]] if header else ""
        return _seconds(columns[roles[role]], heading, start if moment else None)

    if "start" in roles:
        starts = seconds("start")
    else:
        epochs = seconds("epoch", moment=False)
        starts = [(epoch - min(1, *epochs)) * EPOCH_SECONDS for epoch in epochs]
    if "end" in roles:
        ends = seconds("end")
    elif "duration" in roles:
        ends = [a + b for a, b in zip(starts, seconds("duration", moment=False), strict=True)]
    elif "second" in roles:
        ends = _ends_or_durations(starts, seconds("second"))
    elif "start" in roles:
        last = starts[-1] + EPOCH_SECONDS if "REM" in task.classes else start.seconds
        ends = [*starts[1:], last]
    else:
        ends = [each + EPOCH_SECONDS for each in starts]
    intervals = list(map(Interval, starts, ends, labels))
    if wrong := next((each for each in intervals if each.end < each.start), None):
        raise UserError(f"the interval at {wrong.start:g} s ends before it starts")
    return intervals


def _is_data(row: list[str]) -> bool:
    return sum(map(bool, row)) > 1 and any(map(is_value, row[: max(1, len(row) - 1)]))


def _named_roles(header: list[str]) -> dict[str, int]:
    names = [re.sub(r"[\W_]", "", name_and_unit(name)[0].lower()) for name in header]
    roles: dict[str, int] = {}
    for role, pattern in _ROLES.items():
        for word in pattern.split("|"):
            found = (n for n, name in enumerate(names) if re.match(word, name))
            if (at := next((n for n in found if n not in roles.values()), None)) is not None:
                roles.setdefault(role, at)
    if "start" not in roles and "" in names[:1]:
        roles.setdefault("epoch", 0)
    return roles


def _guessed_roles(columns: list[list[str]]) -> dict[str, int]:
    words = [n for n, column in enumerate(columns) if not all(map(is_value, column))]
    label = words[0] if words else len(columns) - 1
    times = [n for n in range(len(columns)) if n not in (label, *words)]
    counts = columns[times[0]][:3] in (["0", "1", "2"], ["1", "2", "3"]) if times else False
    names = ("epoch",) if counts and len(times) == 1 else ("start", "second")
    return {"label": label, **dict(zip(names, times, strict=False))}


def _ends_or_durations(starts: list[float], second: list[float]) -> list[float]:
    """With no header, the second column is whichever makes the intervals fit together."""
    readings = [second, [a + b for a, b in zip(starts, second, strict=True)]]
    slack = [[b - a for a, b in zip(ends, starts[1:], strict=False)] for ends in readings]
    possible = [
        (ends, gaps)
        for ends, gaps in zip(readings, slack, strict=True)
        if all(gap > -1e-3 for gap in gaps) and all(map(float.__le__, starts, ends))
    ]
    touching = [ends for ends, gaps in possible if gaps and max(gaps) < 1e-3]
    if len(possible) == 1 or touching or (possible and readings[0] == readings[1]):
        return touching[0] if touching else possible[0][0]
    raise UserError("its second column could be ends or durations: add a header that says which")


def _seconds(cells: list[str], heading: str, start: Start | None) -> list[float]:
    """Return durations, or with `start`, moments in seconds after the recording began."""
    from physiostream.replay.files import timestamps

    cells = ["0" if cell == "n/a" and start is None else cell for cell in cells]
    if not any(":" in cell for cell in cells):
        check_grouping(cells)
        if wrong := [cell for cell in cells if not NUMBER.fullmatch(cell)]:
            raise UserError(f"{wrong[0][:40]!r} is not a number of seconds")
        values = [float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) for cell in cells]
        unit = timestamps.unit_in(*name_and_unit(heading)) or 1.0
        if start is None or values[0] < _UNIX_FROM:
            return [value * unit for value in values]
        unit = next((size for size in (1e-9, 1e-6, 1e-3) if values[0] * size > _UNIX_FROM), 1.0)
        return [start.since(value * unit, None) for value in values]
    times = timestamps.text_times(cells)
    values = times.seconds.tolist()
    if wrong := [cell for cell, value in zip(cells, values, strict=True) if value != value]:
        raise UserError(f"{wrong[0][:40]!r} is not a time like those above it")
    if start is None:
        return list(values)
    if times.unix is not None:
        return [start.since(times.unix + values[0], None) + each - values[0] for each in values]
    on_clock = start.since(None, values[0]) if start.clock is not None else None
    # 00:10:00 is either ten past midnight or ten minutes in; only one may fall in the recording.
    fits = [at for at in (on_clock, values[0]) if at is not None and at < start.seconds]
    fits = [at for at in fits if at + values[-1] - values[0] >= -EPOCH_SECONDS]
    shift = min(fits or [values[0]], key=abs) - values[0]
    return [each + shift for each in values]


def _stage_a_line(lines: list[str], start: Start) -> list[Interval]:
    known = [n for n, line in enumerate(lines) if _is_stage(line)]
    if not known:
        raise UserError("it holds neither intervals nor one sleep stage a line")
    lines = lines[known[0] : known[-1] + 1]
    if not any(lines[1::2]):
        lines = lines[::2]
    for number, line in enumerate(lines, known[0] + 1):
        if not _is_stage(line):
            raise UserError(f"line {number}: {line[:40]!r} is no sleep stage; write ? for unscored")
    if (len(lines) - 2) * EPOCH_SECONDS > 1.4 * start.seconds:
        raise UserError(
            f"{len(lines)} stages of {EPOCH_SECONDS:g} s do not fit a recording of "
            f"{start.seconds:g} s: give each an onset and a duration"
        )
    edges = [n * EPOCH_SECONDS for n in range(len(lines) + 1)]
    return [
        Interval(*span, label)
        for span, label in zip(pairwise(edges), _spelled_out(lines), strict=True)
    ]


def _is_stage(text: str) -> bool:
    text = re.sub(r"[.,]0+$", "", text)
    return text == "5" or bool(_UNSCORED.fullmatch(text) or class_of(text, STAGES))


def _spelled_out(labels: list[str]) -> list[str]:
    """Name the stages that digits stand for, where only one convention fits."""
    labels = [re.sub(r"(?<=\d)[.,]0+$", "", label) for label in labels]
    present = set(labels)
    stages = {class_of(label, STAGES) for label in present if not label.lstrip("-").isdigit()}
    if not stages & {"W", "REM"} and (
        ("4" in present and "5" not in present) or ("0" not in present and present & {*"12345"})
    ):
        raise UserError(
            "its stage numbers are ambiguous, since 4 is REM in some programs and deep sleep in "
            "others, and wake is 0, 1 or 5: write W, N1, N2, N3 and REM"
        )
    names = {"5": "REM"} | dict.fromkeys(("-1", "-2"), "?")
    return [names.get(label, label) for label in labels]
