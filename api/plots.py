"""Every picture: a recording's labels over its spectrogram, and an evaluation's results."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from physiostream.api.timeline import Timeline
from physiostream.api.writer import clock
from physiostream.model.task import Task
from physiostream.replay.files.bout_table import printable
from physiostream.replay.recording import Recording
from physiostream.replay.truth.score import Score, score
from physiostream.stream.labelling.bouts import Bout
from physiostream.stream.signals.kinds import kind_of
from physiostream.stream.signals.spectrum import spectrogram
from physiostream.stream.signals.units import conversion, quantity_of

if TYPE_CHECKING:
    from physiostream.training.evaluate.evaluation import ScoredRecording

Stretch: TypeAlias = tuple[float, float, str | None]
"""A start and an end on the axis, and the class between them."""

COLUMNS = 1200
_HYPNOGRAM_ROWS = ("W", "REM", "N1", "N2", "N3")
_RECORDINGS_A_PAGE = 8
_MOST_PAGES = 25
_ALARMS_A_PAGE = 4
_MOST_TRACES = 32
_SECONDS_AROUND_ONSET = (10, 25)


def draw(timeline: Timeline) -> Figure:
    recording, task = timeline.recording, timeline.task
    units = (("hours", 3600, 7200), ("minutes", 60, 180), ("seconds", 1, 0))
    unit, scale = next((name, size) for name, size, least in units if recording.seconds >= least)
    alarms = timeline.alarms[:_ALARMS_A_PAGE]
    heights = [5.5, *[_trace_height(recording)] * len(alarms)]
    page = Figure(figsize=(12, sum(heights)), dpi=120, layout="constrained")
    figure, *panels = page.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for panel, alarm in zip(panels, alarms, strict=True):
        _draw_traces(panel.subplots(), recording, alarm)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 3))
    _draw_classes(top, task, [(b.start / scale, b.end / scale, b.label) for b in timeline.bouts])
    title = f"{recording.name}: {task.name}, model-labelled by {timeline.model}"
    _title(top, title + " (surrogate)" * recording.surrogate)
    _draw_spectrogram(figure, bottom, recording, task, scale)
    bottom.set(xlabel=f"{unit} into the file")
    return page


def save_all(timeline: Timeline, path: Path) -> Figure:
    """Save what `draw` gives, and the traces of any further alarms as NAME-2, NAME-3 and so on."""
    recording, alarms = timeline.recording, timeline.alarms
    for page, at in enumerate(range(_ALARMS_A_PAGE, len(alarms), _ALARMS_A_PAGE), 2):
        shown = alarms[at : at + _ALARMS_A_PAGE]
        figure = Figure((12, _trace_height(recording) * len(shown)), dpi=120, layout="constrained")
        for axes, alarm in zip(
            figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True
        ):
            _draw_traces(axes, recording, alarm)
        save(figure, path.with_stem(f"{path.stem}-{page}"))
    return save(draw(timeline), path)


def save(figure: Figure, path: Path) -> Figure:
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path)
    return figure


def save_evaluation(results: Sequence["ScoredRecording"], task: Task, folder: Path) -> int:
    """Write `confusion.png`, and pages of up to 200 recordings; return how many pictures."""
    truth = (name for each in results for name in each.truth)
    scored = score(truth, (name for each in results for name in each.served), task.classes)
    save(_confusion(scored, any(each.surrogate for each in results)), folder / "confusion.png")
    kind = "hypnograms" if task.summary == "sleep" else "timelines"
    firsts = range(0, len(results), _RECORDINGS_A_PAGE)[:_MOST_PAGES]
    for page, at in enumerate(firsts, 1):
        figure = _beside_the_truth(results[at : at + _RECORDINGS_A_PAGE], task)
        save(figure, folder / f"{kind}-{page:02}.png")
    return 1 + len(firsts)


def _draw_spectrogram(
    figure: SubFigure, axes: Axes, recording: Recording, task: Task, scale: float
) -> None:
    signal, frame_s = recording.signal, min(4, task.window_seconds)
    columns = min(COLUMNS, max(1, round(4 * recording.seconds / frame_s)))
    edges_s = recording.offset + np.linspace(0, recording.seconds, columns + 1)
    alike = [at for at, unit in enumerate(signal.units) if unit == signal.units[0]]
    bin_hz, decibels = spectrogram(
        lambda start, stop: signal.padded(start, stop)[alike],
        signal.rate,
        edges_s,
        frame_s=frame_s,
        top_hz=kind_of(task).top_hz,
    )
    finite = decibels[np.isfinite(decibels)]
    low, high = np.percentile(finite, (3, 99.5)) if finite.size else (0, 1)
    span = edges_s[0] / scale, edges_s[-1] / scale
    image = axes.imshow(
        decibels.T,
        origin="lower",
        aspect="auto",
        extent=(*span, bin_hz / 2, (decibels.shape[1] + 0.5) * bin_hz),
        cmap=colormaps["magma"].with_extremes(bad="0.85"),
        vmin=low,
        vmax=high,
    )
    axes.set(xlim=span, ylabel="Hz")
    figure.colorbar(image, ax=axes, pad=0.01, label=f"dB of ({signal.units[0]})² / Hz")


def _trace_height(recording: Recording) -> float:
    return 1.4 + 0.2 * min(len(recording.signal.channels), _MOST_TRACES)


def _draw_traces(axes: Axes, recording: Recording, alarm: Bout) -> None:
    """Draw the signal around an alarm's onset, with the channels that its event names in red."""
    signal, (before, after) = recording.signal, _SECONDS_AROUND_ONSET
    start = max(0, round((alarm.start - before) * signal.rate))
    stop = min(signal.length, round((alarm.start + after) * signal.rate))
    names = signal.channels
    rows = sorted(
        sorted(range(len(names)), key=lambda n: names[n] not in alarm.channels)[:_MOST_TRACES]
    )
    unit, traces = signal.units[0], signal.padded(start, stop)[rows]
    for trace, own in zip(traces, (signal.units[n] for n in rows), strict=True):
        trace *= conversion(own, unit) if quantity_of(own) == quantity_of(unit) else 1
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        traces -= np.nanmedian(traces, 1, keepdims=True)
        spacing = float(f"{4 * np.nanmedian(np.nanstd(traces, 1)):.1g}") or 1.0
    for place, (row, trace) in enumerate(zip(rows, traces, strict=True)):
        colour = "C3" if names[row] in alarm.channels else "0.25"
        heights = place - (trace / spacing).clip(-2, 2)
        axes.plot(np.arange(start, stop) / signal.rate, heights, color=colour, linewidth=0.4)
    axes.axvspan(alarm.start, alarm.end, color="C3", alpha=0.07, linewidth=0)
    axes.set_yticks(
        range(len(rows)), [printable(names[n]) for n in rows], fontsize=8, parse_math=False
    )
    axes.set(
        xlim=(start / signal.rate, stop / signal.rate),
        ylim=(len(rows), -1),
        xlabel="seconds into the file",
    )
    about = f"{alarm.label} at {clock(alarm.start)}, for {alarm.seconds:.0f} s"
    _title(axes, f"{about}; traces are {spacing:g} {unit} apart")


def _draw_classes(
    axes: Axes, task: Task, given: Sequence[Stretch], truth: Sequence[Stretch] = ()
) -> None:
    """Draw a hypnogram or timeline: a row of bars for each class, over the truth in grey."""
    is_sleep = task.summary == "sleep"
    rows: list[str | None] = [*dict.fromkeys((*_HYPNOGRAM_ROWS * is_sleep, *task.classes))]
    rows += [None] * any(name is None for *_, name in given)
    for row, name in enumerate(rows):
        colour = f"C{(0, 1, 2, 4, 5, 6, 8, 9)[row % 8]}"
        colour = "0.6" if name is None else "C3" if name in (task.alarm, "REM") else colour
        for stretches, shade, height in ((truth, "0.82", 0.9), (given, colour, 0.5)):
            spans = [(start, end - start) for start, end, label in stretches if label == name]
            # The edge keeps a bar visible when it is narrower than a pixel.
            axes.broken_barh(spans, (row - height / 2, height), color=shade, linewidth=0.3)
    if is_sleep:
        levels = [np.nan if name is None else rows.index(name) for *_, name in given]
        edges = [start for start, *_ in given] + [given[-1][1]]
        axes.stairs(levels, edges, baseline=None, color="0.5", linewidth=0.5, zorder=0)
    axes.set_yticks(range(len(rows)), [printable(n or "withheld") for n in rows], parse_math=False)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)


def _beside_the_truth(results: Sequence["ScoredRecording"], task: Task) -> Figure:
    figure = Figure((12, 0.6 + 1.8 * len(results)), dpi=110, layout="tight")
    panels = figure.subplots(len(results), squeeze=False)[:, 0]
    for axes, each in zip(panels, results, strict=True):
        given, truth = (_stretches(task, each.windows, n) for n in (each.served, each.truth))
        _draw_classes(axes, task, given, truth)
        accuracy = score(each.truth, each.served, task.classes).accuracy
        _title(axes, f"{each.recording}{' (surrogate)' * each.surrogate}: {accuracy:.1%}")
    panels[-1].set_xlabel("minutes; the truth is grey")
    return figure


def _stretches(task: Task, numbers: Iterable[int], names: Iterable[str | None]) -> list[Stretch]:
    """Join consecutive windows of one class, in minutes."""
    minutes, stretches = task.hop_seconds / 60, []
    rows = enumerate(zip(numbers, names, strict=True))
    for (_, name), run in groupby(rows, lambda row: (row[1][0] - row[0], row[1][1])):
        windows = [number for _, (number, _) in run]
        stretches.append((windows[0] * minutes, (windows[-1] + 1) * minutes, name))
    return stretches


def _confusion(scored: Score, surrogate: bool) -> Figure:
    count = len(scored.classes)
    figure = Figure((2.5 + 0.8 * count, 2 + 0.6 * count), dpi=150, layout="tight")
    axes, names = figure.subplots(), [printable(name) for name in scored.classes]
    shares = scored.confusion / scored.confusion.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), windows in np.ndenumerate(scored.confusion):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(windows), ha="center", va="center", color=colour)
    axes.set_xticks(
        range(count + 1), [*names, "withheld"], rotation=30, ha="right", parse_math=False
    )
    axes.set_yticks(range(count), names, parse_math=False)
    title = f"{scored.accuracy:.1%} of {scored.count} {'surrogate ' * surrogate}windows"
    axes.set(xlabel="label", ylabel="truth", title=title)
    return figure


def _title(axes: Axes, text: str) -> None:
    """A name is the user's text, and a $ in it is not mathematics."""
    axes.set_title(printable(text), loc="left", fontsize=11, parse_math=False)
