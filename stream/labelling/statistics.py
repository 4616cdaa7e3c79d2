"""What a night or a day comes to, from its bouts. docs/summaries.md defines each figure.

Times are minutes and shares are percentages. None is a figure that the bouts do not give.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeAlias

from physiostream.model.task import STAGES, Task
from physiostream.stream.labelling.bouts import Bout, alarms_of
from physiostream.stream.signals.kinds import kind_of

Statistics: TypeAlias = dict[str, float | None]

_ASLEEP = STAGES[1:]
_PERSISTENT_SECONDS = 600
_LEAST_BOUT_SECONDS = 10
_PAUSE_SECONDS = 4
# Bouts of one grid meet to within the rounding of their times.
_SLACK = 0.01


def statistics(task: Task, bouts: Sequence[Bout]) -> Statistics:
    """`bouts` are in order, and at least one. Time between them is unlabelled."""
    figures = sleep_statistics(bouts) if task.summary == "sleep" else _time_in_classes(task, bouts)
    return {name: None if value is None else round(value, 3) for name, value in figures.items()}


def sleep_statistics(bouts: Sequence[Bout]) -> Statistics:
    asleep = [bout for bout in bouts if bout.label in _ASLEEP]
    minutes, runs = _minutes(bouts), _runs(asleep, _SLACK)
    in_bed, total = (bouts[-1].end - bouts[0].start) / 60, sum(minutes[s] for s in _ASLEEP)
    labelled = sum(minutes[stage] for stage in STAGES)

    def first_lasting(seconds: float) -> float | None:
        return next((start for start, end in runs if end - start > seconds - _SLACK), None)

    def first_of(stage: str) -> float | None:
        return next((bout.start for bout in asleep if bout.label == stage), None)

    def since(start: float | None, moment: float | None) -> float | None:
        return None if start is None or moment is None else (moment - start) / 60

    def wake_after(start: float | None) -> float | None:
        if start is None:
            return None
        return _minutes(bout for bout in bouts if start < bout.start < asleep[-1].start)["W"]

    onset, persistent, lights_off = (
        first_lasting(0),
        first_lasting(_PERSISTENT_SECONDS),
        bouts[0].start,
    )
    period = since(onset, asleep[-1].end) if asleep else 0
    awakenings = sum(a.label in _ASLEEP and b.label == "W" for a, b in pairwise(bouts))
    figures = {
        "TST": total,
        "SE": 100 * total / in_bed,
        "SOL": since(lights_off, onset),
        "SOL_5min": since(lights_off, first_lasting(300)),
        "LPS": since(lights_off, persistent),
        "WASO": wake_after(onset),
        "WASO_LPS": wake_after(persistent),
        "SPT": period,
        "SME": 100 * total / period if period else None,
        "awakenings": awakenings,
        "SFI": 60 * awakenings / total if total else None,
        "Lat_REM": since(lights_off, first_of("REM")),
        "REM_latency": since(onset, first_of("REM")),
        "N3_latency": since(onset, first_of("N3")),
        "WAKE": minutes["W"],
        **{stage: minutes[stage] for stage in _ASLEEP},
        **{f"%{stage}": 100 * minutes[stage] / total if total else None for stage in _ASLEEP},
    }
    # A night with no label at all is not a night without sleep.
    known = figures if labelled else dict.fromkeys(figures)
    return {"TIB": in_bed, "unlabelled": max(0, in_bed - labelled), **known}


def _time_in_classes(task: Task, bouts: Sequence[Bout]) -> Statistics:
    minutes = _minutes(bouts)
    recorded = (bouts[-1].end - bouts[0].start) / 60
    figures: Statistics = {"recorded": recorded}
    unworn = sum(bout.seconds for bout in bouts if bout.status == "unworn") / 60
    if kind_of(task).at_rest:
        worn = (bout for bout in bouts if bout.status not in ("gap", "flat", "unworn"))
        figures |= {"wear": sum(bout.seconds for bout in worn) / 60, "unworn": unworn}
    figures["unlabelled"] = max(0, recorded - unworn - sum(minutes[name] for name in task.classes))
    for name in task.classes:
        runs = _runs((bout for bout in bouts if bout.label == name), _PAUSE_SECONDS)
        lasting = sum(end - start >= _LEAST_BOUT_SECONDS for start, end in runs)
        count = len(alarms_of(task, bouts)) if name == task.alarm else lasting
        figures |= {f"{name}_min": minutes[name], f"{name}_bouts": count}
    return figures


def _minutes(bouts: Iterable[Bout]) -> defaultdict[str | None, float]:
    minutes: defaultdict[str | None, float] = defaultdict(float)
    for bout in bouts:
        minutes[bout.label] += bout.seconds / 60
    return minutes


def _runs(bouts: Iterable[Bout], pause: float) -> list[tuple[float, float]]:
    """Return the starts and ends of stretches in which bouts are less than `pause` apart."""
    runs: list[tuple[float, float]] = []
    for bout in bouts:
        joins = runs and bout.start - runs[-1][1] < pause
        runs.append((runs.pop()[0] if joins else bout.start, bout.end))
    return runs
