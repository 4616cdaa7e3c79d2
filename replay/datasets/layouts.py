"""The layouts of HAPT, UCI HAR, MotionSense and Bonn, and the subjects of public EDF files."""

import io
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.choice import Choice, combine
from physiostream.replay.files.paths import File, blaming, folder_of, list_zip, size_of
from physiostream.replay.files.signal import Interval, Signal
from physiostream.replay.recording import Recording
from physiostream.stream.signals.kinds import eeg, motion

MOTION_HZ = 50.0
BONN_HZ = 173.61
HAPT_TEST_SUBJECTS = tuple(f"hapt:{n:02}" for n in (2, 4, 9, 10, 12, 13, 18, 20, 24))

_HAPT_LABELS = (
    *("", "walking", "upstairs", "downstairs", "sitting", "standing", "lying"),
    *("stand to sit", "sit to stand", "sit to lie", "lie to sit", "stand to lie", "lie to stand"),
)
_MOTIONSENSE_LABELS = {
    "wlk": "walking",
    "ups": "upstairs",
    "dws": "downstairs",
    "jog": "jogging",
    "sit": "sitting",
    "std": "standing",
}
_SUBJECTS = {
    r"SC4(\d\d)(?:\d[A-Z]\w|_\d)": "sleep-edf:{}",
    r"ST7(\d\d)\d[A-Z]\w": "sleep-edf:T{}",
    r"ucddb(\d{3})": "ucd:{}",
    r"(?:siena-|sub-)?(PN\d\d)[-_]": "siena:{}",
    # Case 21 is the patient of case 1, a year and a half later.
    r"chb(21)_": "chb-mit:01",
    r"(?:sub-)?chb(\d\d)[a-z]?_": "chb-mit:{}",
    r"sub-(gb\d+)_signal": "guinea-bissau:{}",
    r"sub-(v\d+p?)_v\d": "adhd-children:{}",
    r"sub-(Subject\d\d)_Subject": "eegmat:{}",
    r"sub-selfback(\d+)_": "selfback:{}",
    r"sub-wisdm(\d+)_": "wisdm-watch:{}",
    r"sub-dsads(\d+)_": "dsads:{}",
    r"sub-([A-Za-z0-9]+)": "sub-{}",
}


def subject_of(name: str) -> str | None:
    """Return the subject that a public file's name, or a BIDS name, stands for."""
    for pattern, subject in _SUBJECTS.items():
        if match := re.match(pattern, name):
            return subject.format(match[1])
    return None


def truth_in_name(stem: str) -> list[Interval]:
    """Return the one label of a scalp excerpt, which its name gives."""
    match = re.fullmatch(r"(?i)(?:siena-PN\d\d-|chb\d\d_\d\d_)(\w*seizure|background)", stem)
    return _throughout(match[1].lower()) if match else []


def public_recordings(files: Sequence[File], choice: Choice) -> list[Recording]:
    """Return the recordings among these files that are in a public text layout."""
    recordings = []
    for file in files:
        name, folder = file.name, folder_of(file).name
        if match := re.fullmatch(r"acc_(exp(\d\d)_user(\d\d))\.txt", name):
            load, truth = partial(_hapt, file), partial(_hapt_truth, file, int(match[2]))
            recordings.append(_lazy(match[1], file, choice, load, truth, f"hapt:{match[3]}"))
        elif (match := re.fullmatch(r"([ZONFS]\d{3})\.(?:txt|TXT)", name)) and _is_bonn(file):
            truth = partial(_throughout, "seizure" if name[0] == "S" else "background")
            load = partial(_bonn, file)
            recordings.append(_lazy(match[1], file, choice, load, truth, f"bonn:{match[1]}"))
        elif is_motionsense(file):
            load = partial(_motionsense, file)
            truth = partial(_throughout, _MOTIONSENSE_LABELS[folder[:3]])
            subject = f"motionsense:{int(file.stem[4:]):02}"
            recordings.append(_lazy(f"{folder}_{file.stem}", file, choice, load, truth, subject))
        elif match := re.fullmatch(r"subject_(train|test)\.txt", name):
            if (folder_of(file) / "Inertial Signals").exists():
                recordings += _uci_har(file, match[1], choice)
        elif name == "UCI HAR Dataset.zip":
            with blaming(file):
                inner = list_zip(zipfile.ZipFile(io.BytesIO(file.read_bytes())))
            recordings += public_recordings(inner, choice)
    return recordings


def _is_bonn(file: File) -> bool:
    """Anyone may call a file S001.txt. Only Bonn's have this length."""
    with blaming(file):
        return size_of(file) < 50_000 and len(file.read_bytes().split()) in (4096, 4097)


def is_motionsense(file: File) -> bool:
    folder = folder_of(file).name
    is_trial = folder[:3] in _MOTIONSENSE_LABELS and folder[4:].isdigit()
    return is_trial and re.fullmatch(r"sub_\d+\.csv", file.name) is not None


def _lazy(
    name: str,
    file: File,
    choice: Choice,
    load: Callable[[Choice], Signal],
    truth: Callable[[], list[Interval]],
    subject: str,
) -> Recording:
    def load_signal() -> Signal:
        with blaming(file):
            return load(choice)

    return Recording(name, load_signal, truth, subject, file if isinstance(file, Path) else None)


def _throughout(label: str) -> list[Interval]:
    return [Interval(0, float("inf"), label)]


def _motion(samples: Floats, choice: Choice) -> Signal:
    if choice.kind is not motion.KIND:
        raise UserError("it holds motion, not EEG: use --task activity or activity-imu")
    return _signal(samples, motion.AXES, motion.AXIS_UNITS, MOTION_HZ, choice)


def _signal(
    rows: Floats, names: Sequence[str], units: Sequence[str], rate: float, choice: Choice
) -> Signal:
    leads = choice.leads(names[: len(rows)], units[: len(rows)])
    picked, stated, _ = zip(*leads, strict=True)
    described = choice.chunk_names(picked), choice.units(picked, stated)
    return Signal.of(combine(leads, rows.__getitem__), choice.rate or rate, *described)


def _hapt(file: File, choice: Choice) -> Signal:
    parts = [_numbers(file, 3)]
    gyro = folder_of(file) / file.name.replace("acc_", "gyro_")
    if (len(choice.task.channels) > 3 or choice.channel) and gyro.exists():
        parts.append(_numbers(gyro, 3))
    length = min(map(len, parts))
    return _motion(np.hstack([part[:length] for part in parts]).T, choice)


def _hapt_truth(file: File, experiment: int) -> list[Interval]:
    table = folder_of(file) / "labels.txt"
    rows = _numbers(table, 5).astype(int) if table.exists() else np.zeros((0, 5), int)
    # Rows count from 1, and the last is included.
    return [
        Interval((first - 1) / MOTION_HZ, last / MOTION_HZ, _HAPT_LABELS[activity])
        for activity, first, last in rows[rows[:, 0] == experiment, 2:].tolist()
    ]


def _bonn(file: File, choice: Choice) -> Signal:
    if choice.kind is not eeg.KIND:
        raise UserError("it holds EEG, not motion: use --task seizure-intracranial")
    return _signal(_numbers(file, 1).T, ["EEG"], ["uV"], BONN_HZ, replace(choice, channel=None))


def _motionsense(file: File, choice: Choice) -> Signal:
    with file.open("rb") as handle:
        header = handle.readline().decode(errors="replace").strip().split(",")
    sensors = ("gravity", "userAcceleration", "rotationRate")
    wanted = [f"{sensor}.{axis}" for sensor in sensors for axis in "xyz"]
    if missing := [name for name in wanted if name not in header]:
        raise UserError(f"a MotionSense file needs the column {missing[0]}")
    columns = [header.index(name) for name in wanted]
    rows = _numbers(file, 9, delimiter=",", skiprows=1, usecols=columns).T
    return _motion(np.vstack([rows[:3] + rows[3:6], rows[6:]]), choice)


def _uci_har(subjects_file: File, part: str, choice: Choice) -> list[Recording]:
    """Join the published half-overlapping windows, so that the grid cuts the same ones again."""
    folder = folder_of(subjects_file)
    subjects = _numbers(subjects_file, 1)[:, 0].astype(int)
    labels = _numbers(folder / f"y_{part}.txt", 1)[:, 0].astype(int)
    names = [
        f"{sensor}_{axis}_{part}.txt" for sensor in ("total_acc", "body_gyro") for axis in "xyz"
    ]
    table = cache(lambda name: _numbers(folder / "Inertial Signals" / name, 128))
    along_x = table(names[0])
    overlaps = np.isclose(along_x[:-1, 64:], along_x[1:, :64], atol=1e-6).all(1)
    joined = overlaps & (np.diff(subjects) == 0) & (np.diff(labels) == 0)
    edges = [0, *(np.flatnonzero(~joined) + 1).tolist(), len(subjects)]

    def load(first: int, stop: int, choice: Choice) -> Signal:
        windows = np.stack([table(name)[first:stop] for name in names])
        return _motion(np.hstack([windows[:, 0, :64], windows[:, :, 64:].reshape(6, -1)]), choice)

    return [
        _lazy(
            f"{part}_user{subjects[first]:02}_row{first + 1}",
            subjects_file,
            choice,
            partial(load, first, stop),
            partial(_throughout, _HAPT_LABELS[labels[first]]),
            f"hapt:{subjects[first]:02}",
        )
        for first, stop in pairwise(edges)
    ]


def _numbers(file: File, columns: int, **options: Any) -> Floats:
    """Return a text file's (rows, columns) numbers."""
    with blaming(file):
        lines = file.read_text("utf-8-sig", "replace").strip().splitlines()
        if len(lines) <= options.get("skiprows", 0):
            raise UserError("the file holds no numbers")
        try:
            rows = np.loadtxt(lines, np.float32, ndmin=2, **options)
        except ValueError as error:
            raise UserError(f"not laid out as its data set is: {error}") from None
        if rows.shape[1] != columns:
            raise UserError(f"its data set has {columns} numbers a line, not {rows.shape[1]}")
        return rows
