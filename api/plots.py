"""A hypnogram or timeline over the recording's spectrogram."""

import math
import warnings
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from physiostream.api.timeline import Timeline
from physiostream.api.writer import printable
from physiostream.model.task import Task
from physiostream.replay.recording import Recording
from physiostream.replay.truth.intervals import STAGES

COLUMNS = 1200
_HYPNOGRAM_ROWS = ("W", "REM", "N1", "N2", "N3")
_WITHHELD = "0.6"


def draw(timeline: Timeline) -> Figure:
    recording, task = timeline.recording, timeline.task
    units = (("hours", 3600, 7200), ("minutes", 60, 180), ("seconds", 1, 0))
    unit, scale = next((name, size) for name, size, least in units if recording.seconds >= least)
    figure = Figure(figsize=(12, 5.5), dpi=120, layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 3))
    _draw_bouts(top, timeline, scale)
    title = f"{recording.name}: {task.name}, model-labelled by {timeline.model}"
    top.set_title(
        printable(title + " (surrogate)" * recording.surrogate), loc="left", parse_math=False
    )

    top_hz, decibels = spectrogram(recording, task)
    span = recording.offset / scale, (recording.offset + recording.seconds) / scale
    finite = decibels[np.isfinite(decibels)]
    low, high = np.percentile(finite, (3, 99.5)) if finite.size else (0, 1)
    image = bottom.imshow(
        decibels,
        origin="lower",
        aspect="auto",
        extent=(*span, 0, top_hz),
        cmap=colormaps["magma"].with_extremes(bad="0.85"),
        vmin=low,
        vmax=high,
    )
    bottom.set(xlim=span, xlabel=f"{unit} into the file", ylabel="Hz")
    figure.colorbar(image, ax=bottom, pad=0.01, label=f"dB of ({recording.signal.units[0]})² / Hz")
    return figure


def save(timeline: Timeline, path: Path) -> Figure:
    figure = draw(timeline)
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path)
    return figure


def spectrogram(recording: Recording, task: Task) -> tuple[float, NDArray[np.float64]]:
    """Return the top frequency, and (frequencies, columns) of mean power in dB; NaN in a gap.

    The file is read once, in chunks, so its length costs no memory.
    """
    rate = recording.rate
    size = min(round(min(4, task.window_seconds) * rate), 8192)
    columns = min(COLUMNS, max(1, 4 * recording.length // size - 3))
    # Frames overlap only as far as is needed to give every column one.
    step = max(1, min(size, recording.length // (2 * columns)))
    bins = min(size // 2, math.ceil((30 if task.topic == "eeg" else 15) * size / rate)) + 1
    taper = np.hanning(size).astype(np.float32)
    total, counts = np.zeros((columns, bins)), np.zeros(columns)
    held, held_to = np.zeros((0, 0), np.float32), -1
    for chunk in recording.chunks(task):
        samples = chunk.samples[:3]
        held = np.hstack([held, samples]) if chunk.index == held_to else samples
        held_to = chunk.index + chunk.length
        if held.shape[1] < size:
            continue
        frames = np.lib.stride_tricks.sliding_window_view(held, size, axis=1)[:, ::step]
        spectra = np.fft.rfft((frames - frames.mean(2, keepdims=True)) * taper)[..., :bins]
        power = np.square(np.abs(spectra)).sum(0)
        middles = held_to - held.shape[1] + step * np.arange(len(power)) + size // 2
        usable = np.isfinite(power[:, 0])
        at = middles[usable] * columns // recording.length
        np.add.at(total, at, power[usable])
        np.add.at(counts, at, 1)
        held = held[:, step * len(power) :]
    with np.errstate(divide="ignore", invalid="ignore"):
        density = 2 * total / counts[:, None] / (rate * np.square(taper).sum())
        return (bins - 0.5) * rate / size, 10 * np.log10(density.T)


def _draw_bouts(axes: Axes, timeline: Timeline, scale: float) -> None:
    is_sleep = set(timeline.task.classes) == set(STAGES)
    rows: list[str | None] = [*(_HYPNOGRAM_ROWS if is_sleep else timeline.task.classes)]
    rows += [None] * any(bout.label is None for bout in timeline.bouts)
    for row, name in enumerate(rows):
        bouts = [bout for bout in timeline.bouts if bout.label == name]
        colour = (
            _WITHHELD
            if name is None
            else "C3"
            if name in ("REM", "seizure")
            else f"C{(0, 1, 2, 4, 5, 6, 8, 9)[row % 8]}"
        )
        spans = [(bout.start / scale, bout.seconds / scale) for bout in bouts]
        # The edge keeps a bout visible when it is narrower than a pixel.
        axes.broken_barh(spans, (row - 0.3, 0.6), color=colour, linewidth=0.3, zorder=2)
    if is_sleep:
        levels = [
            np.nan if bout.label is None else rows.index(bout.label) for bout in timeline.bouts
        ]
        edges = [bout.start / scale for bout in timeline.bouts] + [timeline.bouts[-1].end / scale]
        axes.stairs(levels, edges, baseline=None, color="0.5", linewidth=0.5, zorder=1)
    names = [printable(name or "withheld") for name in rows]
    axes.set_yticks(range(len(rows)), names, parse_math=False)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
