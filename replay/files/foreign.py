"""Formats that other libraries read: MNE's for EEG, and those of wrist-worn loggers."""

import importlib
import re
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.choice import Choice, combine
from physiostream.replay.files.formats import Format, suffix_of
from physiostream.replay.files.paths import File, folder_of
from physiostream.replay.files.regrid import BLOCK_ROWS, regrid
from physiostream.replay.files.signal import Interval, Signal

_MOST_BLOCK_VALUES = 1 << 22
_CWA = re.compile(rb"(?s)MD.{1022}AX.{510}")
_BIN = re.compile(
    rb"(?s)(?:[^\n]*\n){19}Measurement Frequency:.*\nCalibration Data.*\nRecorded Data"
)


def foreign_signal(file: File, format: Format, choice: Choice) -> Signal:
    try:
        library = importlib.import_module(format.module)
    except ImportError:
        cure = f"pip install 'physiostream[{format.extra}]'"
        raise UserError(f"this is {format.name} data, which needs an extra: {cure}") from None
    folder = None if isinstance(file, Path) else Path(tempfile.mkdtemp())
    try:
        with _reading(format.name):
            path = _unpacked(file, folder) if folder else Path(str(file))
            if format.extra == "mne":
                signal = raw_signal(library.io.read_raw(path, verbose="error"), choice)
            else:
                signal = _logged(*_read_logger(library, path), choice)
    except BaseException:
        shutil.rmtree(folder) if folder else None
        raise
    if folder:
        weakref.finalize(signal.read, shutil.rmtree, folder, ignore_errors=True)
    return signal


def raw_signal(raw: Any, choice: Choice) -> Signal:
    """MNE holds EEG in volts. Channels that are marked bad are used only when named."""
    kind, rate = choice.kind, raw.info["sfreq"]
    # MNE has no channel type for a signal with axes, whose names tell them apart.
    fitting = [kind.axes or each in kind.device_types for each in raw.get_channel_types()]
    offered = [
        n
        for n, name in enumerate(raw.ch_names)
        if choice.channel or (name not in raw.info["bads"] and fitting[n])
    ]
    if not offered:
        raise UserError(
            f"no good {kind.topic.upper()} channel among {raw.ch_names}: name one with --channel"
        )
    leads = choice.leads(
        [raw.ch_names[n] for n in offered], ["V" * ("V" in kind.units)] * len(offered)
    )
    used = sorted({at for lead in leads for at, _ in lead.terms})
    marks = [
        Interval(
            start := each["onset"] - raw.first_time,
            start + each["duration"],
            str(each["description"]),
        )
        for each in raw.annotations
    ]

    def read(start: int, stop: int) -> Floats:
        with _reading("MNE"):
            rows = raw.get_data([offered[at] for at in used], start, stop, verbose="error")
        for mark in marks:
            # MNE fills a pause in the acquisition with zeros.
            if mark.label.lower() == "bad_acq_skip":
                rows[:, slice(*(max(0, round(at * rate) - start) for at in mark[:2]))] = np.nan
        return combine(leads, lambda at: rows[used.index(at)])

    names, units, _ = zip(*leads, strict=True)
    notes = (f"using {', '.join(map(repr, names))}",) * (len(leads) < len(raw.ch_names))
    block = _MOST_BLOCK_VALUES // len(raw.ch_names)
    signal = Signal(
        rate, names, units, ((0, raw.n_times),), read, notes=notes, block=block, marks=marks.copy
    )
    date = raw.info["meas_date"]
    return signal if date is None else signal.starting(date.timestamp() + raw.first_time, "wall")


def _read_logger(library: Any, path: Path) -> tuple[Any, list[Any]]:
    """Return times by the logger's own clock, (n, 3) acceleration in g, and any rotation."""
    if suffix_of(path) == ".gt3x":
        with library.FileReader(str(path)) as reader:
            table = reader.to_pandas()
        return table.index.to_numpy(), [table[["X", "Y", "Z"]].to_numpy()]
    reader, header = (
        (library.ReadCwa, _CWA) if suffix_of(path) == ".cwa" else (library.ReadBin, _BIN)
    )
    with path.open("rb") as handle:
        # Given a header that is not whole, the library would crash or never return.
        if not header.match(handle.read(1 << 14)):
            raise ValueError("its header is damaged, or no samples follow it")
    # It takes `.CWA`, as the devices write it, for another format.
    found = reader(ext_error="warn").predict(file=str(path))
    return found["time"], [found[name] for name in ("accel", "gyro") if name in found]


def _logged(times: Any, sensors: list[Any], choice: Choice) -> Signal:
    if not choice.kind.axes:
        raise UserError("it holds motion: use --task activity")
    count = 3 * len(sensors)
    leads = choice.leads(choice.kind.axes[:count], (["g"] * 3 + ["deg/s"] * 3)[:count])
    # The rows of a damaged block have no time.
    parts = (
        np.flatnonzero(times[at : at + BLOCK_ROWS] > 0) + at
        for at in range(0, len(times), BLOCK_ROWS)
    )
    blocks = (
        (times[rows], combine(leads, lambda at: sensors[at // 3][rows, at % 3]))  # noqa: B023
        for rows in parts
        if len(rows)
    )
    signal, start = regrid(blocks, choice, None)
    names, units, _ = zip(*leads, strict=True)
    return replace(signal, channels=names, units=units).starting(float(start), "wall")


def _unpacked(file: File, folder: Path) -> Path:
    """These libraries read only from disk, and look for the file's companions beside it."""
    for each in folder_of(file).iterdir():
        if each.is_file() and each.name.partition(".")[0] == file.name.partition(".")[0]:
            with each.open("rb") as source, (folder / Path(each.name).name).open("wb") as copy:
                shutil.copyfileobj(source, copy)
    return folder / file.name


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """The libraries have no error of their own for a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UserError:
        raise
    except Exception as error:
        cause = re.sub(r"\s+", " ", str(error)) or type(error).__name__
        raise UserError(f"it cannot be read as {name} data: {cause[:300]}") from None
