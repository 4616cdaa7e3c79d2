"""Hypnograms and other label files, put on the clock of their recording."""

from collections.abc import Sequence
from xml.etree import ElementTree

from physiostream.model.errors import UserError
from physiostream.model.task import STAGES, Task
from physiostream.replay.files.edf_file import EdfFile, is_edf
from physiostream.replay.files.pairing import is_seizure_list
from physiostream.replay.files.paths import File, blaming
from physiostream.replay.files.signal import Interval
from physiostream.replay.truth.intervals import (
    EPOCH_SECONDS,
    Start,
    class_of,
    spans_by_class,
    spelled_out,
)
from physiostream.replay.truth.seizure_lists import listed_seizures

WRITER = "physiostream"
"""Marks exported EDF+ files, so that a model's labels are never taken for the truth."""


def read_truth(
    files: Sequence[File], task: Task, start: Start, codes: str | None = None
) -> list[Interval]:
    """Return the labels of the one file that has any, in seconds after the recording began."""
    found = {}
    for file in files:
        with blaming(file):
            if is_edf(file):
                found[file.name] = _from_edf(EdfFile(file), start)
            elif is_seizure_list(file):
                found[file.name] = listed_seizures(file, start)
            elif file.suffix.lower() == ".xml":
                found[file.name] = _from_xml(file, codes)
            else:
                from physiostream.replay.truth.label_text import text_intervals

                found[file.name] = text_intervals(file, task, start, codes)
    usable = {
        name: truth
        for name, truth in found.items()
        if any(class_of(label, task.classes) for label in {each.label for each in truth})
    }
    if (
        len({repr(sorted(spans_by_class(each, task.classes).items())) for each in usable.values()})
        > 1
    ):
        raise UserError(f"it has several label files ({', '.join(usable)}): keep one beside it")
    return next(iter(usable.values()), None) or next(filter(None, found.values()), [])


def lasting(marks: Sequence[Interval]) -> list[Interval]:
    """Return a file's annotations, with a length for stages that have only an onset."""
    return [Interval(start, _end(start, end, label), label) for start, end, label in marks]


def _from_xml(file: File, codes: str | None) -> list[Interval]:
    """NSRR lists events, such as `Stage 2 sleep|2`. Compumedics lists a number for each epoch."""
    try:
        root = ElementTree.fromstring(file.read_bytes())
        length = float(root.findtext("EpochLength") or EPOCH_SECONDS)
        found = [
            Interval(n * length, (n + 1) * length, each.text or "?")
            for n, each in enumerate(root.iter("SleepStage"))
        ]
        for event in root.iter("ScoredEvent"):
            if "Stages" in event.findtext("EventType", ""):
                start, length = (float(event.findtext(name, "")) for name in ("Start", "Duration"))
                found.append(Interval(start, start + length, event.findtext("EventConcept", "")))
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(f"it is not a well-formed hypnogram: {error}") from None
    names = spelled_out([each.label.rpartition("|")[2] for each in found], codes or "5=REM")
    return [each._replace(label=name) for each, name in zip(found, names, strict=True)]


def _from_edf(edf: EdfFile, start: Start) -> list[Interval]:
    if WRITER in edf.recording_field:
        return []
    # Midnight on no date is what writers put for no start at all.
    starts = (edf.time, edf.clock), (start.time, start.clock)
    unknown = any(time is None and not clock for time, clock in starts)
    shift = 0 if unknown else start.since(edf.time, edf.clock)
    return [Interval(a + shift, b + shift, label) for a, b, label in lasting(edf.annotations())]


def _end(start: float, end: float, label: str) -> float:
    """A stage that is marked only by its onset lasts one epoch. A bare number is a trigger."""
    is_stage = end == start and not label.isdigit() and class_of(label, STAGES)
    return start + EPOCH_SECONDS if is_stage else end
