"""NumPy arrays and MNE `Raw` objects as recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.choice import Choice
from physiostream.replay.files.gravity import motion_units
from physiostream.replay.files.signal import Signal
from physiostream.replay.recording import Recording


def as_rows(samples: ArrayLike, channels: int) -> Floats:
    """Return (channels, n), given that, (n, channels) or (n,). A square is taken as the first."""
    try:
        rows = np.array(samples, np.float32, ndmin=2, copy=None)
    except (TypeError, ValueError):
        raise UserError("samples must be a rectangular array of numbers") from None
    if rows.ndim != 2 or channels not in rows.shape:
        raise UserError(
            f"samples of shape {rows.shape} do not have {channels} channel(s): "
            "pass `channels` with a name for each row"
        )
    return rows if len(rows) == channels else rows.T


def array_recording(
    samples: ArrayLike, choice: Choice, channels: Sequence[str] | None, time: float | None
) -> Recording:
    if choice.rate is None:
        raise UserError("an array does not tell its rate: pass `rate` in Hz")
    names = list(channels or choice.task.channels)
    if choice.task.every_channel and not channels and np.ndim(samples) == 2:
        names = [str(n + 1) for n in range(min(np.shape(samples)))]
    rows = as_rows(samples, len(names))
    picked = choice.pick(names)
    signal = _signal(rows[list(picked)], [names[n] for n in picked], choice.rate, choice, time)
    return Recording("array", lambda: signal)


def raw_recording(raw: Any, choice: Choice) -> Recording:
    """MNE holds EEG in volts. Channels that are marked bad are used only when named."""
    kind = choice.kind
    # MNE has no channel type for a signal with axes, whose names tell them apart.
    fitting = [kind.axes or each in kind.device_types for each in raw.get_channel_types()]
    offered = [
        n
        for n, name in enumerate(raw.ch_names)
        if choice.channel or (name not in raw.info["bads"] and fitting[n])
    ]
    if not offered:
        raise UserError(
            f"no good {kind.topic.upper()} channel among {raw.ch_names}: name one with `channel`"
        )
    picked = [offered[n] for n in choice.pick([raw.ch_names[n] for n in offered])]
    names, rate = [raw.ch_names[n] for n in picked], choice.rate or raw.info["sfreq"]
    date = raw.info["meas_date"]
    time = None if date is None else date.timestamp() + raw.first_time
    samples = raw.get_data(picked).astype(np.float32)
    for note in raw.annotations:
        # MNE fills a pause in the acquisition with zeros.
        if note["description"].lower() == "bad_acq_skip":
            at = np.array([0, note["duration"]]) + note["onset"] - raw.first_time
            samples[:, slice(*np.maximum(0, at * raw.info["sfreq"]).round().astype(int))] = np.nan
    signal = _signal(samples, names, rate, choice, time, "V" if "V" in kind.units else "")
    file = raw.filenames[0] if raw.filenames else None
    return Recording(Path(file).stem if file else "raw", lambda: signal)


def _signal(
    rows: Floats, names: list[str], rate: float, choice: Choice, time: float | None, unit: str = ""
) -> Signal:
    if choice.task.checks == "gravity":
        units = motion_units(rows, rate, [unit] * len(rows), choice)
    elif unit or choice.unit:
        units = choice.units(names, [unit] * len(rows))
    else:
        raise UserError(
            f"an array does not tell its unit: pass unit={choice.task.units[0]!r} or another"
        )
    return Signal.of(rows, float(rate), choice.chunk_names(names), units, time)
