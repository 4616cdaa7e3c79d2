"""From what a user names (a file, folder, zip or data set) to recordings."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.replay.datasets import catalogue as datasets
from physiostream.replay.datasets.layouts import (
    is_motionsense,
    public_recordings,
    subject_of,
    truth_in_name,
)
from physiostream.replay.files.choice import Choice
from physiostream.replay.files.edf import edf_signal
from physiostream.replay.files.edf_file import EdfFile, is_edf
from physiostream.replay.files.pairing import (
    EDF_SUFFIXES,
    TEXT_SUFFIXES,
    label_files_of,
    pair_files,
)
from physiostream.replay.files.paths import File, blaming, folder_of, list_files
from physiostream.replay.files.signal import Interval, Signal
from physiostream.replay.recording import Recording
from physiostream.replay.truth.intervals import Start, with_background
from physiostream.replay.truth.label_files import own_annotations, read_truth


def open_recordings(
    source: str | Path,
    task: Task,
    *,
    channel: str | None = None,
    unit: str | None = None,
    rate: float | None = None,
) -> list[Recording]:
    """Return the recordings of a file, folder, zip or `DATASET[:SELECTOR]`, with distinct names.

    Samples and true labels are read when first used, so a file's faults surface then.
    """
    choice = Choice(task, channel, unit, rate)
    path = Path(source).expanduser()
    name, _, selector = str(source).rpartition(":") if ":" in str(source) else (str(source), "", "")
    if path.is_file() and path.suffix.lower() != ".zip":
        path = path.absolute()
        return public_recordings([path], choice) or [_recording(path, None, choice)]
    if path.exists():
        places, selector = [path], ""
    elif name in datasets.DATASETS:
        own = datasets.own_copy(name)
        places = [own] if own else datasets.fetch(name, selector)
    elif name and Path(name).expanduser().exists():
        places = [Path(name).expanduser()]
    else:
        raise UserError(
            f"there is no file, folder or data set {str(source)!r}. "
            f"The data sets are {', '.join(datasets.DATASETS)}"
        )
    files = [file for place in places for file in _files(place)]
    if all(each.endswith("/") for each in selector.split(",")):
        files, selector = [f for f in files if f"{folder_of(f).name}/" in selector.split(",")], ""
    found = _recordings(files, choice)
    matches = datasets.matcher(selector)
    if chosen := [recording for recording in found if matches(recording.name) or not selector]:
        return chosen
    if selector:
        example = found[0].name if found else "SC4001E0"
        raise UserError(f"no recording of {name} matches {selector!r}: names look like {example}")
    kinds = " ".join(EDF_SUFFIXES + TEXT_SUFFIXES)
    raise UserError(f"{source} holds no recordings ({kinds})")


def _files(place: Path) -> list[File]:
    return list_files(place) if place.is_dir() or place.suffix.lower() == ".zip" else [place]


def _recordings(files: Sequence[File], choice: Choice) -> list[Recording]:
    if public := public_recordings(files, choice):
        # These sets come with many text files that are not recordings.
        stems = {f.stem for f in files if f.suffix.lower() in EDF_SUFFIXES}
        files = [f for f in files if f.suffix.lower() != ".txt" or f.stem in stems]
        files = [f for f in files if not is_motionsense(f)]
    pairs = pair_files(files)
    others = [_recording(file, labels, choice) for file, labels in pairs]
    counts = Counter(recording.name for recording in others)
    paths = [re.split(r"[/\\]", str(file)) for file, _ in pairs]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = len([*takewhile(lambda level: len(set(level)) == 1, levels)])
    others = [
        replace(each, name="_".join(path[shared:])) if counts[each.name] > 1 else each
        for each, path in zip(others, paths, strict=True)
    ]
    seen: Counter[str] = Counter()
    named = []
    for each in public + others:
        seen[each.name] += 1
        copy = seen[each.name]
        named.append(replace(each, name=f"{each.name}_copy{copy}") if copy > 1 else each)
    return named


def _recording(file: File, label_files: Sequence[File] | None, choice: Choice) -> Recording:
    @cache
    def edf() -> EdfFile | None:
        return EdfFile(file) if file.suffix.lower() in EDF_SUFFIXES or is_edf(file) else None

    @cache
    def load_signal() -> Signal:
        with blaming(file):
            if opened := edf():
                return edf_signal(opened, choice)
            # polars takes a tenth of a second to import, which an EDF file need not pay.
            from physiostream.replay.files.text_signal import text_signal

            return text_signal(file, choice)

    def load_truth() -> list[Interval]:
        beside = label_files_of(file) if label_files is None else label_files
        with blaming(file):
            opened, signal = edf(), load_signal()
            start = Start(signal.time, signal.clock, signal.length / signal.rate, file.stem)
            truth = read_truth(beside, choice.task, start) or truth_in_name(file.stem)
            truth = truth or (own_annotations(opened) if opened else [])
            return with_background(truth, choice.task, start.seconds)

    name = re.sub(r"(?i)(?<=.)[-_]psg$", "", file.stem)
    path = file if isinstance(file, Path) else None
    return Recording(name, load_signal, cache(load_truth), subject_of(file.name), path)
