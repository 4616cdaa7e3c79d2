"""True labels: intervals as a scorer wrote them, and the class that they give each window."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from physiostream.model.errors import UserError
from physiostream.model.task import STAGES, Task
from physiostream.replay.files.signal import DAY_SECONDS, Interval

EPOCH_SECONDS = 30.0
_WESTMOST = 10.5 * 3600

# Each class's other names, as patterns.
_SPELLINGS = {
    "W": "w wake awake wakefulness wk s0 0",
    "N1": "n1 s1 nrem1 1",
    "N2": "n2 s2 nrem2 2",
    "N3": "n3 n4 s3 s4 nrem3 nrem4 sws 3 4",
    "REM": "rem r",
    "walking": "walk",
    "upstairs": "walkingupstairs",
    "downstairs": "walkingdownstairs",
    "jogging": "jog running",
    "cycling": "biking",
    "still": r"sitting standing lying laying typing writing standing\w+still",
    "other": "eating drinking teeth soup chips pasta sandwich clapping folding jumping rowing",
    "lying": "laying",
    "seizure": r"sz sz(foc|gen|uo)\w* seiz ictal (gn|fn|sp|cp|ab|tn|cn|tc|at|my)sz",
    "background": "bckg nonseizure interictal",
}


class Start(NamedTuple):
    """When a recording began, and its length: what a label file is aligned against."""

    time: float | None
    """Unix seconds."""
    clock: float | None
    """Seconds after midnight, which a file may give though it withholds the date."""
    seconds: float
    name: str = ""
    """Its file's, without the suffix."""
    rate: float | None = None

    @property
    def utc_offset(self) -> float:
        if self.time is None or self.clock is None:
            return 0
        return round((self.clock - self.time + _WESTMOST) % DAY_SECONDS - _WESTMOST)

    def since(self, time: float | None, clock: float | None) -> float:
        """Return how long after the start a moment is, by its date or else by its time of day."""
        if time is not None and self.time is not None:
            return time - self.time
        clock = time % DAY_SECONDS if clock is None and time is not None else clock
        if clock is None or self.clock is None:
            raise UserError("it gives clock times, and the recording has none: give seconds")
        later = (clock - self.clock) % DAY_SECONDS
        return later if later < max(self.seconds, DAY_SECONDS / 2) else later - DAY_SECONDS


def class_of(label: str, classes: Sequence[str]) -> str | None:
    """Return the class that a label spells: `Sleep stage 4` is N3, and `sitting` is still."""
    if label in classes:
        return label
    word = _bare(label)
    same = (name for name in classes if word and word == _bare(name))
    akin = (
        name
        for name in classes
        if word and re.fullmatch(_SPELLINGS.get(name, "").replace(" ", "|"), word)
    )
    return next(same, None) or next(akin, None)


def spelled_out(labels: Sequence[str], codes: str | None) -> list[str]:
    """Name the stages that digits stand for: by `codes`, or else where only one convention fits."""
    labels = [re.sub(r"(?<=\d)[.,]0+$", "", label) for label in labels]
    present, names = set(labels), {"5": "REM", "-1": "?", "-2": "?"}
    stages = {class_of(label, STAGES) for label in present if not label.lstrip("-").isdigit()}
    for place, entry in enumerate(codes.split(",") if codes else ()):
        code, _, stage = entry.replace(" ", "").rpartition("=")
        if not (stage == "?" or (class_of(stage, STAGES) and not stage.isdigit())):
            raise UserError(f"--stage-codes takes stages, as in 0=W,4=REM; not {entry!r}")
        names[code or str(place)] = stage
    if not (codes or stages & {"W", "REM"}) and (
        ("4" in present and "5" not in present) or ("0" not in present and present & {*"12345"})
    ):
        raise UserError(
            "its stage numbers are ambiguous, since 4 is REM in some programs and deep sleep in "
            "others, and wake is 0, 1 or 5: give --stage-codes, such as 0=W,1=N1,2=N2,3=N3,4=REM"
        )
    return [names.get(label, label) for label in labels]


def spans_by_class(truth: Iterable[Interval], classes: Sequence[str]) -> dict[str, list[Interval]]:
    """Group intervals by class, in time order, joining those that touch."""
    spans: dict[str, list[Interval]] = {}
    known: dict[str, str | None] = {}
    for start, end, label in sorted(truth):
        if label not in known:
            known[label] = class_of(label, classes)
        if (name := known[label]) is None or end <= start:
            continue
        joined = spans.setdefault(name, [])
        if joined and start <= joined[-1].end + 1e-3:
            joined[-1] = Interval(joined[-1].start, max(end, joined[-1].end), name)
        else:
            joined.append(Interval(start, end, name))
    return spans


def with_background(truth: Sequence[Interval], task: Task, seconds: float) -> list[Interval]:
    """Scorers mark only alarms. Where a task has one other class, all the rest is that class."""
    spans = spans_by_class(truth, task.classes)
    if not (task.alarm and spans and len(task.classes) == 2):
        return list(truth)
    (calm,), alarms = {*task.classes} - {task.alarm}, spans.get(task.alarm, [])
    edges = [0, *(edge for span in alarms for edge in span[:2]), seconds]
    rest = (Interval(a, b, calm) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b)
    return sorted([*alarms, *rest])


def truth_of_windows(
    truth: Iterable[Interval], task: Task, rate: float, numbers: ArrayLike
) -> list[str | None]:
    """Return each window's class, or None unless it lies wholly inside exactly one class."""
    slack = 0.51 / min(task.rate, rate)
    begins = np.asarray(numbers, float) * task.hop_seconds + slack
    ends = begins + task.window_seconds - 2 * slack
    names: NDArray[np.object_] = np.full(len(begins), None)
    touching = np.zeros(len(begins), int)
    for name, spans in spans_by_class(truth, task.classes).items():
        starts, stops = np.array([span[:2] for span in spans]).T
        last = np.searchsorted(starts, ends) - 1
        touches = (last >= 0) & (stops[last] > begins)
        touching += touches
        names[touches & (starts[last] <= begins) & (stops[last] >= ends)] = name
    names[touching != 1] = None
    return list(names)


def _bare(label: str) -> str:
    return re.sub(r"^(sleep)?(stage)?", "", re.sub(r"[\W_]", "", label.casefold()))
