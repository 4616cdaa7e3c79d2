"""From what a user names (a file, folder, zip or data set) to recordings."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Unpack
from weakref import WeakValueDictionary

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.replay.datasets import catalogue as datasets
from physiostream.replay.datasets.layouts import (
    is_motionsense,
    public_recordings,
    subject_of,
    truth_in_name,
)
from physiostream.replay.files.choice import Choice, FileOptions
from physiostream.replay.files.edf import edf_signal
from physiostream.replay.files.edf_file import EdfFile, is_edf
from physiostream.replay.files.formats import (
    EDF_SUFFIXES,
    FORMATS,
    TEXT_SUFFIXES,
    format_of,
    header_of,
)
from physiostream.replay.files.pairing import app_exports, label_files_of, pair_files
from physiostream.replay.files.paths import File, blaming, folder_of, list_files
from physiostream.replay.files.plausible import for_task
from physiostream.replay.files.signal import Interval, Signal
from physiostream.replay.recording import Recording
from physiostream.replay.truth.intervals import Start, with_background
from physiostream.replay.truth.label_files import lasting, read_truth


def open_recordings(
    source: str | Path,
    task: Task,
    **options: Unpack[FileOptions],
) -> list[Recording]:
    """Return the recordings of a file, folder, zip or `DATASET[:SELECTOR]`, with distinct names.

    Samples and true labels are read when first used, so a file's faults surface then.
    """
    choice = Choice(task, **options)
    path = Path(source).expanduser()
    name, _, selector = str(source).rpartition(":") if ":" in str(source) else (str(source), "", "")
    if path.is_file() and path.suffix.lower() != ".zip":
        path = Path(str(header_of(path.absolute())))
        return public_recordings([path], choice) or [_recording([path], None, choice)]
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
    kinds = " ".join((*EDF_SUFFIXES, *TEXT_SUFFIXES, *FORMATS))
    raise UserError(f"{source} holds no recordings ({kinds})")


def _files(place: Path) -> list[File]:
    return list_files(place) if place.is_dir() or place.suffix.lower() == ".zip" else [place]


def _recordings(files: Sequence[File], choice: Choice) -> list[Recording]:
    if public := public_recordings(files, choice):
        # These sets come with many text files that are not recordings.
        stems = {f.stem for f in files if f.suffix.lower() in EDF_SUFFIXES}
        files = [f for f in files if f.suffix.lower() != ".txt" or f.stem in stems]
        files = [f for f in files if not is_motionsense(f)]
    apps = {str(group[0]): group for group in app_exports(files)}
    joined = {str(file) for group in apps.values() for file in group[1:]}
    pairs = pair_files([file for file in files if str(file) not in joined])
    others = [_recording(apps.get(str(file), [file]), labels, choice) for file, labels in pairs]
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


def _recording(files: list[File], label_files: Sequence[File] | None, choice: Choice) -> Recording:
    """It has several files only if it is an app's."""
    file = files[0]
    # The samples are let go with the last copy of the recording that has read them.
    loaded: WeakValueDictionary[None, Signal] = WeakValueDictionary()

    def load_signal() -> Signal:
        with blaming(file):
            return loaded.get(None) or loaded.setdefault(
                None, for_task(_read(files, choice), choice)
            )

    def load_truth() -> list[Interval]:
        beside, signal = label_files_of(file) if label_files is None else label_files, load_signal()
        start = Start(
            signal.time, signal.clock, signal.length / signal.rate, file.stem, signal.rate
        )
        with blaming(file):
            truth = read_truth(beside, choice.task, start, choice.stage_codes)
            truth = truth or truth_in_name(file.stem) or lasting(signal.marks())
            return with_background(truth, choice.task, start.seconds)

    name = re.sub(r"(?i)(?<=.)[-_]psg$", "", file.stem)
    if len(files) > 1:
        name = Path(str(folder_of(file))).absolute().name.removesuffix(".zip")
    path = file if isinstance(file, Path) else None
    return Recording(
        name, load_signal, cache(load_truth), subject_of(name if files[1:] else file.name), path
    )


def _read(files: list[File], choice: Choice) -> Signal:
    file = files[0]
    if file.suffix.lower() in EDF_SUFFIXES or is_edf(file):
        return edf_signal(EdfFile(file), choice)
    # polars takes a tenth of a second to import, which an EDF file need not pay.
    from physiostream.replay.files import apps, foreign, text_signal

    if format := format_of(file):
        return foreign.foreign_signal(file, format, choice)
    return apps.app_signal(files, choice) if files[1:] else text_signal.text_signal(file, choice)[0]
