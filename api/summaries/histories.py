"""One person's bouts on one clock: from a recording, a scorer's file or label records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from physiostream.api.timeline import Timeline
from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.replay.files.signal import DAY_SECONDS, Zone
from physiostream.replay.truth.comparison import scored_bouts
from physiostream.replay.truth.intervals import Start
from physiostream.stream.labelling.bouts import Bout, Bouts, between
from physiostream.stream.messages.records import Label

# A clock that is set anew at a restart may step back a little.
_MOST_OVERLAP_SECONDS = 120


@dataclass(frozen=True)
class LabelHistory:
    name: str
    task: Task
    labelled_by: str
    """`scorer`, or `model` and which."""
    bouts: list[Bout]
    """In order, in seconds after `time`."""
    time: float | None = None
    clock: float | None = None
    zone: Zone = None
    scored: dict[str, list[Bout]] = field(default_factory=dict)
    """What scorers made of the same time, by name."""

    @property
    def start(self) -> Start:
        clock = self.clock if self.time is None else self.time % DAY_SECONDS
        return Start(self.time, clock, self.bouts[-1].end)


def of_timeline(timeline: Timeline, *, with_truth: bool) -> LabelHistory:
    recording, task = timeline.recording, timeline.task
    signal, by = recording.signal, f"model {timeline.model}"
    scored = scored_bouts(recording.load_truth(), task) if with_truth else []
    about = signal.time, signal.clock, signal.zone, {"scorer": scored} if scored else {}
    return LabelHistory(recording.short_name, task, by, timeline.bouts, *about)


def of_labels(labels: Iterable[Label], task_of: Callable[[str], Task]) -> Iterator[LabelHistory]:
    """Take records in any order, with repeats. A stream's recordings join where they fit."""
    tracks: dict[tuple[str, str], dict[str, dict[int, Label]]] = defaultdict(dict)
    for label in labels:
        recordings = tracks[label.stream, label.task]
        recordings.setdefault(label.recording, {}).setdefault(label.window, label)
    for (stream, name), recordings in tracks.items():
        task = task_of(name)
        parts = [_of_track(task, [each[n] for n in sorted(each)]) for each in recordings.values()]
        joined: list[LabelHistory] = []
        for part in sorted(parts, key=lambda part: part.time or 0):
            for at, other in enumerate(joined):
                if both := _joined(other, part):
                    joined[at] = both
                    break
            else:
                joined.append(part)
        for each in joined:
            yield replace(each, name=stream if len(joined) == 1 else f"{stream}/{each.name}")


def _of_track(task: Task, labels: Sequence[Label]) -> LabelHistory:
    bouts, expected = Bouts(task), labels[0].window
    for label in labels:
        if label.label not in (None, *task.classes):
            raise UserError(f"{label.label!r} is no class of task {task.name}: give its --model")
        if missing := max(0, label.window - expected):
            start = label.start - missing * task.hop_seconds
            end = label.start - task.hop_seconds + task.window_seconds
            lost = {"status": "gap", "label": None, "windows": missing}
            bouts.add(structs.replace(label, start=start, end=end, **lost))
        bouts.add(label)
        expected = label.window + label.windows
    time = next((each.time - each.end for each in labels if each.time is not None), None)
    models = " ".join(dict.fromkeys(label.model for label in labels))
    return LabelHistory(labels[0].recording, task, f"model {models}", bouts.finish(), time)


def _joined(first: LabelHistory, second: LabelHistory) -> LabelHistory | None:
    """Return both as one, unless they cover the same time, as two replays of one file do."""
    if first.time is None or second.time is None:
        return None
    shift = second.time - first.time
    moved = [replace(each, start=each.start + shift, end=each.end + shift) for each in second.bouts]
    present = (bout for bout in (*first.bouts, *moved) if bout.status != "gap")
    bouts: list[Bout] = []
    overlap = 0.0
    for bout in sorted(present, key=lambda bout: bout.start):
        parts = between([bout], bouts[-1].end, bout.end) if bouts else [bout]
        overlap += bout.seconds - sum(part.seconds for part in parts)
        bouts += parts
    shorter = min(each.bouts[-1].end - each.bouts[0].start for each in (first, second))
    if not bouts or overlap > min(_MOST_OVERLAP_SECONDS, shorter / 2):
        return None
    models = dict.fromkeys(f"{first.labelled_by} {second.labelled_by}".split())
    return replace(first, labelled_by=" ".join(models), bouts=bouts)
