"""NumPy arrays and MNE `Raw` objects as recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.choice import Choice, combine
from physiostream.replay.files.foreign import raw_signal
from physiostream.replay.files.plausible import for_task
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
    leads = choice.leads(names, [""] * len(names))
    picked, units, _ = zip(*leads, strict=True)
    if not (all(units) or choice.task.checks == "gravity"):
        raise UserError(
            f"an array does not tell its unit: pass unit={choice.task.units[0]!r} or another"
        )
    whole = Signal.of(combine(leads, rows.__getitem__), choice.rate, picked, units, time)
    signal = for_task(whole, choice)
    return Recording("array", lambda: signal)


def raw_recording(raw: Any, choice: Choice) -> Recording:
    signal, file = for_task(raw_signal(raw, choice), choice), next(iter(raw.filenames), None)
    return Recording(Path(file).stem if file else "raw", lambda: signal)
