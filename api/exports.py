"""Labels as files for other programs: tables, EDF+ annotations, and BIDS or SzCORE events."""

import contextlib
import csv
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TextIO

from physiostream.api.timeline import Timeline
from physiostream.api.writer import FORMATS, LabelWriter
from physiostream.model.errors import UserError
from physiostream.replay.files.bout_table import cell, write_bids
from physiostream.replay.files.edf_file import NO_DATE, is_edf
from physiostream.replay.recording import Recording
from physiostream.replay.truth.label_files import WRITER
from physiostream.stream.messages.records import Label

SUFFIXES = {
    "table": ".txt",
    "jsonl": ".jsonl",
    "csv": ".csv",
    "edf": ".edf",
    "bids": ".tsv",
    "szcore": ".tsv",
}

_SZCORE_COLUMNS = (
    *("onset", "duration", "eventType", "confidence", "channels", "dateTime", "recordingDuration"),
    # SzCORE's readers go by name. This last column tells a model's events from a scorer's.
    "model",
)
_OUR_TEXT = re.compile(
    rb'id,stream,recording,|\{"id":|stream +task +window |source,task,labelled_by,|\[?\{"source":|'
    rb"[^\n]*; times are minutes\n|onset\tduration\t[^\n]*\tmodel\b"
)


def format_of(path: Path) -> str | None:
    """Return the format that a file's name asks for."""
    return next((name for name, end in SUFFIXES.items() if path.suffix.lower() == end), None)


def export_name(recording: Recording, format: str) -> str:
    if SUFFIXES[format] == ".tsv":
        return re.sub(r"_(eeg|ieeg|motion)$", "", recording.name) + "_events.tsv"
    return f"{recording.name}_{'annotations' if format == 'edf' else 'labels'}{SUFFIXES[format]}"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield where to write, and move that into place once it is whole.

    Only an earlier export is ever replaced: a recording or a scorer's labels cannot be made again.
    """
    if path.exists() and not path.is_file():
        yield path
        return
    if path.exists() and not _is_export(path):
        raise UserError(f"{path} exists and is not an export: move it, or choose another --output")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{WRITER}-{os.getpid()}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    """Yield an export's file, or standard output for no path."""
    if path is None:
        yield sys.stdout
    else:
        with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as out:
            yield out


def export(path: Path | None, format: str, timeline: Timeline, labels: Iterable[Label]) -> None:
    """Write one recording in any format. The timeline is whole once `labels` have been read."""
    if format in FORMATS:
        with text_output(path) as out:
            LabelWriter(out, format, timeline.task.classes).write(labels)
        return
    deque(labels, maxlen=0)
    if format == "edf" and path:
        with replacing(path) as draft:
            write_edf(draft, timeline)
    else:
        with text_output(path) as out:
            if format == "bids":
                write_bids(out, timeline.bouts, timeline.model)
            else:
                write_szcore(out, timeline)


def write_szcore(out: TextIO, timeline: Timeline) -> None:
    """Write SzCORE's `events.tsv`: a row for each alarm, or one of background if there is none."""
    recording = timeline.recording
    if not timeline.task.alarm:
        raise UserError(f"task {timeline.task.name} has no alarm for SzCORE: use --format bids")
    start = "n/a" if recording.signal.time is None else f"{_start(recording):%Y-%m-%d %H:%M:%S}"
    seconds = recording.signal.length / recording.rate
    rows = csv.writer(out, delimiter="\t", lineterminator="\n")
    rows.writerow(_SZCORE_COLUMNS)
    whole = start, f"{seconds:.2f}", cell(timeline.model)
    for bout in timeline.alarms:
        numbers = f"{bout.start:.2f}", f"{bout.seconds:.2f}", "sz", f"{bout.confidence:.2f}"
        rows.writerow((*numbers, cell(",".join(bout.channels) or "n/a"), *whole))
    if not timeline.alarms:
        rows.writerow(("0.00", f"{seconds:.2f}", "bckg", "n/a", "n/a", *whole))


def write_edf(path: Path, timeline: Timeline) -> None:
    """Write an EDF+ file of annotations that starts when the recording's file does.

    A withheld bout is `BAD_` and its status, which MNE leaves out of epochs.
    """
    import pyedflib

    start = _start(timeline.recording)
    with pyedflib.EdfWriter(str(path), 0, pyedflib.FILETYPE_EDFPLUS) as edf:
        edf.setEquipment(WRITER)
        edf.setStartdatetime(start.replace(microsecond=0))
        # The call above scales a fraction of a second wrongly. This one takes units of 100 ns.
        pyedflib.set_starttime_subsecond(edf.handle, 10 * start.microsecond)
        for bout in timeline.bouts:
            edf.writeAnnotation(bout.start, bout.seconds, bout.label or f"BAD_{bout.status}")


def _start(recording: Recording) -> datetime:
    time, clock = recording.signal.time, recording.signal.clock
    if time is not None:
        start = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time)
        if NO_DATE.year <= start.year < NO_DATE.year + 100:
            return start.replace(tzinfo=None)
    return datetime(NO_DATE.year, 1, 1) + timedelta(seconds=clock or 0)


def _is_export(path: Path) -> bool:
    with path.open("rb") as handle:
        head = handle.read(256)
    return WRITER.encode() in head if is_edf(path) else not head or bool(_OUR_TEXT.match(head))
