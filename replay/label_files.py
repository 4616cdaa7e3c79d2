"""Hypnograms and other label files, put on the clock of their recording."""

from collections.abc import Sequence

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.replay.edf_file import EdfFile
from physiostream.replay.files import File, blaming
from physiostream.replay.truth import EPOCH_SECONDS, STAGES, Interval, class_of

DAY_SECONDS = 86_400
WRITER = "physiostream"
"""Marks exported EDF+ files, so that a model's labels are never taken for the truth."""


def read_truth(
    files: Sequence[File], task: Task, time: float | None, clock: float | None
) -> list[Interval]:
    """Return the labels of the one file that has any, in seconds after the recording began.

    The recording began at Unix `time` and at `clock` seconds after midnight, if those are known.
    """
    if clock is None and time is not None:
        clock = time % DAY_SECONDS
    found = {}
    for file in files:
        with blaming(file):
            with file.open("rb") as handle:
                is_edf = handle.read(8) in (b"0       ", b"\xffBIOSEMI")
            if is_edf:
                found[file.name] = _from_edf(EdfFile(file), time, clock)
            else:
                from physiostream.replay.label_text import text_intervals

                found[file.name] = text_intervals(file, task, time, clock)
    usable = {
        name: truth
        for name, truth in found.items()
        if any(class_of(label, task.classes) for label in {each.label for each in truth})
    }
    if len({tuple(truth) for truth in usable.values()}) > 1:
        raise UserError(f"it has several label files ({', '.join(usable)}): keep one beside it")
    return next(iter(usable.values()), None) or next(filter(None, found.values()), [])


def clock_difference(later: float, earlier: float) -> float:
    """Return the seconds between two times of day, taking them to be within 12 hours."""
    return (later - earlier + DAY_SECONDS / 2) % DAY_SECONDS - DAY_SECONDS / 2


def _from_edf(edf: EdfFile, time: float | None, clock: float | None) -> list[Interval]:
    if WRITER in edf.recording_field:
        return []
    if edf.time is not None and time is not None:
        shift = edf.time - time
    elif clock is None or not edf.clock or (time is None and not clock):
        # Midnight on no date is what writers put when they are given no start.
        shift = 0
    else:
        shift = clock_difference(edf.clock, clock)
    return [
        Interval(start + shift, (_end(start, end, label)) + shift, label)
        for start, end, label in edf.annotations()
    ]


def _end(start: float, end: float, label: str) -> float:
    """A stage that is marked only by its onset lasts one epoch. A bare number is a trigger."""
    is_stage = end == start and not label.isdigit() and class_of(label, STAGES)
    return start + EPOCH_SECONDS if is_stage else end
