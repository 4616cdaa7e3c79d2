"""Label files in text: a table of intervals, or one sleep stage a line."""

import math
import re
from itertools import pairwise, product
from statistics import median_high

from physiostream.model.errors import UserError
from physiostream.model.task import STAGES, Task
from physiostream.replay.files.paths import File
from physiostream.replay.files.signal import DAY_SECONDS, Interval
from physiostream.replay.files.table import (
    NUMBER,
    check_grouping,
    decode,
    find_separator,
    is_value,
    name_and_unit,
    number,
    split,
)
from physiostream.replay.truth.intervals import EPOCH_SECONDS, Start, class_of, spelled_out

_ROLES = {
    "end": r"end|stop|offset|finish|to$|until",
    "duration": r"dur|length",
    "start": r"onset|recordingonset|start|beg|from|time|sec",
    "epoch": r"epoch|index",
    "label": r"(sleep)?stage|label|trialtype|class|activity|desc|annot|event|state|hypno|value",
}
_UNSCORED = re.compile(
    r"(?i)(sleep.?stage.?)?(\?|-[12]|[6-9]|mt?|movement.*|uns\w*|art\w*|n/?a|u|a)"
)
_SAMPLES = re.compile(r"(?i)sampl|frame")
# BOAS, by its column of labels.
_CODES = {"stage_hum": "4=REM", "stage_ai": "4=REM"}
_UNIX_FROM = 3e8


def text_intervals(file: File, task: Task, start: Start, codes: str | None) -> list[Interval]:
    """Return a file's labels in seconds after the recording's start."""
    # A comment such as `# version = 1` is no row. Any other may be the header.
    lines = [re.sub(r"^#.*=.*|^[# ]+", "", line) for line in decode(file.read_bytes())]
    separator = find_separator(lines)
    rows = [split(line, separator) for line in lines]
    used = sorted({n for row in rows for n, cell in enumerate(row) if cell})
    rows = [[row[n] if n < len(row) else "" for n in used] for row in rows]
    widths = {n: sum(map(bool, row)) for n, row in enumerate(rows) if "".join(row).strip("-")}
    if not widths:
        return []
    if (width := median_high(list(widths.values())[-15:])) == 1:
        return _stage_a_line([row[0] for row in rows], start, codes)
    # Title rows are narrower than the table.
    wide = [n for n in widths if widths[n] > 1]
    first = next((n for n in wide if 2 * widths[n] > width and _is_data(rows[n])), len(rows))
    above, numbers = [n for n in widths if n < first][-1:], [n for n in wide if n >= first]
    header = rows[above[0]] if above and above[0] in wide else None
    # A `model` column marks an export of labels, which are not the truth.
    if not numbers or "model" in (header or ()):
        return []
    columns = [list(column) for column in zip(*(rows[n] for n in numbers), strict=True)]
    roles = _named_roles(header) if header else _guessed_roles(columns)
    if "label" not in roles or not roles.keys() & {"start", "epoch"}:
        raise UserError("a label table needs the columns onset, duration (or end) and label")
    labels = columns[roles["label"]]
    if "REM" in task.classes:
        labels = spelled_out(labels, codes or _CODES.get(header[roles["label"]] if header else ""))

    def seconds(role: str, *, moment: bool = True) -> list[float]:
        cells = dict(zip(numbers, columns[roles[role]], strict=True))
        values = _seconds(cells, heading := header[roles[role]] if header else "", start, moment)
        if not _SAMPLES.search(heading):
            return values
        if start.rate is None:
            raise UserError(f"{heading!r} counts samples, and there is no recording to give a rate")
        return [(each - (role == "start") * min(1, *values)) / start.rate for each in values]

    if "start" in roles:
        starts = seconds("start")
    else:
        epochs = seconds("epoch", moment=False)
        starts = [(epoch - min(1, *epochs)) * EPOCH_SECONDS for epoch in epochs]
    if "duration" in roles and not ("end" in roles and "n/a" in columns[roles["duration"]]):
        ends = [a + b for a, b in zip(starts, seconds("duration", moment=False), strict=True)]
    elif "end" in roles:
        ends = seconds("end")
    elif "second" in roles:
        ends = _ends_or_durations(starts, seconds("second"))
    elif "start" in roles:
        last = starts[-1] + EPOCH_SECONDS if "REM" in task.classes else start.seconds
        ends = [*starts[1:], last]
    else:
        ends = [each + EPOCH_SECONDS for each in starts]
    intervals = list(map(Interval, starts, ends, labels))
    for line, each in zip(numbers, intervals, strict=True):
        if each.end < each.start:
            raise UserError(f"line {line + 1}: the interval ends before it starts")
    return intervals


def _is_data(row: list[str]) -> bool:
    return any(map(is_value, row[: max(1, len(row) - 1)]))


def _named_roles(header: list[str]) -> dict[str, int]:
    names = [re.sub(r"[\W_]", "", name_and_unit(name)[0].lower()) for name in header]
    roles: dict[str, int] = {}
    for (role, pattern), counted in product(_ROLES.items(), (False, True)):
        for word in pattern.split("|"):
            alike = (n for n, name in enumerate(names) if bool(_SAMPLES.search(name)) == counted)
            found = (n for n in alike if re.match(word, names[n]))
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


def _seconds(cells: dict[int, str], heading: str, start: Start, moment: bool) -> list[float]:
    """Given cells by their line, return durations, or moments in seconds into the recording."""
    from physiostream.replay.files import timestamps

    texts = ["0" if cell == "n/a" and not moment else cell for cell in cells.values()]
    texts = [re.sub(r"^(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3", text) for text in texts]
    if 2 * sum(":" in text for text in texts) > len(texts):
        values, column = timestamps.text_times(texts)
    else:
        check_grouping(texts)
        values, column = [number(t) if NUMBER.fullmatch(t) else math.nan for t in texts], None
    for (line, cell), value in zip(cells.items(), values, strict=True):
        if not math.isfinite(value):
            fault = "a time like the others" if column else "a number of seconds"
            raise UserError(f"line {line + 1}: {cell[:40]!r} is not {fault}")
    if column is None:
        unit = timestamps.unit_in(*name_and_unit(heading)) or 1.0
        if not moment or values[0] < _UNIX_FROM:
            return [value * unit for value in values]
        unit = next((size for size in (1e-9, 1e-6, 1e-3) if values[0] * size > _UNIX_FROM), 1.0)
        return [start.since(value * unit, None) for value in values]
    if not moment:
        return values
    if column.origin == "unix":
        # A scorer's clock with no zone is the recording's.
        first = start.since(values[0] - start.utc_offset * (column.zone == "wall"), None)
        return [first + each - values[0] for each in values]
    values = [each - values[0] // DAY_SECONDS * DAY_SECONDS for each in values]
    on_clock = start.since(None, values[0]) if start.clock is not None else None
    # 00:10:00 is either ten past midnight or ten minutes in; only one may fall in the recording.
    fits = [at for at in (on_clock, values[0]) if at is not None and at < start.seconds]
    fits = [at for at in fits if at + values[-1] - values[0] >= -EPOCH_SECONDS]
    shift = min(fits or [values[0]], key=abs) - values[0]
    return [each + shift for each in values]


def _stage_a_line(lines: list[str], start: Start, codes: str | None) -> list[Interval]:
    known = [n for n, line in enumerate(lines) if _is_stage(line)]
    if not known:
        raise UserError("it holds neither intervals nor one sleep stage a line")
    lines = lines[known[0] : known[-1] + 1]
    if not any(lines[1::2]):
        lines = lines[::2]
    for at, line in enumerate(lines, known[0] + 1):
        if not _is_stage(line):
            raise UserError(f"line {at}: {line[:40]!r} is no sleep stage; write ? for unscored")
    if (len(lines) - 2) * EPOCH_SECONDS > 1.4 * start.seconds:
        raise UserError(
            f"{len(lines)} stages of {EPOCH_SECONDS:g} s do not fit a recording of "
            f"{start.seconds:g} s: give each an onset and a duration"
        )
    edges = [n * EPOCH_SECONDS for n in range(len(lines) + 1)]
    return [
        Interval(*span, label)
        for span, label in zip(pairwise(edges), spelled_out(lines, codes), strict=True)
    ]


def _is_stage(text: str) -> bool:
    text = re.sub(r"[.,]0+$", "", text)
    return text == "5" or bool(_UNSCORED.fullmatch(text) or class_of(text, STAGES))
