"""Alarms scored as events by SzCORE's rules (Dan et al., 2024), through its `timescoring`.

An alarm finds a true event if they overlap, with 30 s of grace before it and 60 s after. Events
under 90 s apart are one, and one over five minutes is several.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from timescoring.annotations import Annotation
from timescoring.scoring import EventScoring

from physiostream.model.task import Task
from physiostream.replay.files.signal import DAY_SECONDS, Interval
from physiostream.replay.truth.intervals import spans_by_class
from physiostream.replay.truth.score import aligned, figure, ratio
from physiostream.stream.labelling.bouts import Bout, alarms_of

RULES = EventScoring.Parameters()
AFTERMATH_SECONDS = 300
"""So long after a true event, the signal is no ordinary background, and is counted apart."""
_HZ = 10
_COLUMNS = {
    "true": ("events", "d"),
    "found": ("found", "d"),
    "sensitivity": ("sensitivity", ".1%"),
    "precision": ("precision", ".1%"),
    "F1": ("f1", ".1%"),
    "false alarms": ("false_alarms", "d"),
    "in 24 h": ("false_alarms_a_day", ".1f"),
    "delay, s": ("median_delay_s", ".0f"),
}


@dataclass(frozen=True)
class EventScore:
    """Counts that add up over recordings."""

    events: int = 0
    delays: tuple[float, ...] = ()
    """For each event that was found, the seconds from its onset until an alarm was raised."""
    seconds: float = 0
    background_alarms: int = 0
    background_seconds: float = 0
    """The labelled time outside true events and their aftermath."""
    aftermath_alarms: int = 0
    aftermath_seconds: float = 0

    def __add__(self, other: "EventScore") -> "EventScore":
        return EventScore(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def figures(self) -> dict[str, float]:
        """Shares are from 0 to 1, and NaN where they have no meaning."""
        found, false = len(self.delays), self.background_alarms + self.aftermath_alarms
        return {
            "events": self.events,
            "found": found,
            "false_alarms": false,
            "hours": self.seconds / 3600,
            "sensitivity": ratio(found, self.events),
            "precision": ratio(found, found + false),
            "f1": ratio(2 * found, self.events + found + false),
            "false_alarms_a_day": ratio(false * DAY_SECONDS, self.seconds),
            "median_delay_s": float(np.median(self.delays)) if found else math.nan,
            "background_hours": self.background_seconds / 3600,
            "background_alarms": self.background_alarms,
            "background_alarms_a_day": ratio(
                self.background_alarms * DAY_SECONDS, self.background_seconds
            ),
            "aftermath_hours": self.aftermath_seconds / 3600,
            "aftermath_alarms": self.aftermath_alarms,
        }


def score_events(
    task: Task,
    truth: Iterable[Interval],
    bouts: list[Bout],
    seconds: float,
    *,
    aftermath: bool = False,
) -> EventScore:
    """Score one recording. With `aftermath`, all of it is known to follow a true event."""
    spans = spans_by_class(truth, task.classes).get(task.alarm or "", [])
    alarms, size = alarms_of(task, bouts), round(seconds * _HZ)

    def annotation(events: Iterable[Bout | Interval]) -> Annotation:
        inside = [(max(0, e.start), min(e.end, seconds)) for e in events if e.start < seconds]
        return Annotation(inside, _HZ, size)

    scoring = EventScoring(annotation(spans), annotation(alarms), RULES)
    delays = []
    for onset, end in scoring.ref.events:
        early, late = onset - RULES.toleranceStart, end + RULES.toleranceEnd
        # Only through an alarm that it was merged with can an event be found and overlap none.
        near = [each for each in alarms if each.end > early]
        if scoring.hyp.mask[max(0, round(early * _HZ)) : round(late * _HZ)].any():
            delays.append(max(0.0, (near[0].raised or 0) - onset))
    after = annotation(Interval(span.end, span.end + AFTERMATH_SECONDS, "") for span in spans)
    after_mask = after.mask | aftermath
    quiet = annotation(bout for bout in bouts if bout.label).mask & ~annotation(spans).mask
    false_onsets = [
        min(round(start * _HZ), size - 1)
        for start, end in scoring.hyp.events
        if not scoring.tpMask[round(start * _HZ) : round(end * _HZ)].any()
    ]
    late_alarms = int(after_mask[false_onsets].sum())
    return EventScore(
        events=scoring.refTrue,
        delays=tuple(delays),
        seconds=seconds,
        background_alarms=scoring.fp - late_alarms,
        background_seconds=int((quiet & ~after_mask).sum()) / _HZ,
        aftermath_alarms=late_alarms,
        aftermath_seconds=int((quiet & after_mask).sum()) / _HZ,
    )


def event_figures(scores: Iterable[tuple[str, EventScore]]) -> dict[str, Any]:
    """Return the figures of each subject and of all, given each recording's subject and score."""
    subjects: dict[str, EventScore] = {}
    for subject, score in scores:
        subjects[subject] = subjects.get(subject, EventScore()) + score
    shares = [len(each.delays) / each.events for each in subjects.values() if each.events]
    overall = sum(subjects.values(), EventScore()).figures()
    return {
        "overall": overall | {"mean_sensitivity": ratio(sum(shares), len(shares))},
        "subjects": {name: subjects[name].figures() for name in sorted(subjects)},
    }


def events_text(figures: Mapping[str, Any]) -> str:
    """A row for each subject with an event or a false alarm, then the whole."""
    whole = figures["overall"]
    rows = {name: n for name, n in figures["subjects"].items() if n["events"] or n["false_alarms"]}
    table: list[Sequence[str]] = [["events, by SzCORE's rules", *_COLUMNS]]
    for name, row in (*rows.items(), ("all", whole)):
        table.append([name, *(figure(row[key], spec) for key, spec in _COLUMNS.values())])
    a_day = figure(whole["background_alarms_a_day"], ".1f")
    lines = [
        aligned(table),
        "",
        f"sensitivity, mean over subjects: {figure(whole['mean_sensitivity'], '.1%')}",
        f"false alarms in background: {whole['background_alarms']} in "
        f"{whole['background_hours']:.1f} h, {a_day} a day",
        f"false alarms in the minutes after an event: {whole['aftermath_alarms']} in "
        f"{whole['aftermath_hours']:.1f} h",
    ]
    return "\n".join(lines)
