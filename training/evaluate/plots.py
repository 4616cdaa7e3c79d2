"""Draw an evaluation: the confusion matrix, and labels over time beside the truth."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from physiostream.model.task import Task
from physiostream.replay.truth.intervals import STAGES
from physiostream.replay.truth.score import Score
from physiostream.training.evaluate.evaluation import READOUTS, Result
from physiostream.training.evaluate.report import total

_PER_PAGE = 8
_MOST_PAGES = 25


def draw(results: Sequence[Result], task: Task, folder: Path) -> list[Path]:
    """Write `confusion.png`, and pages of hypnograms or timelines for up to 200 recordings."""
    folder.mkdir(parents=True, exist_ok=True)
    kind = "hypnograms" if task.classes == STAGES else "timelines"
    # Names are the user's text, and a $ in one is not mathematics.
    with matplotlib.rc_context({"text.parse_math": False}):
        paths = [folder / "confusion.png"]
        surrogate = any(result.surrogate for result in results)
        _confusion(total(results, task.classes), surrogate).savefig(paths[0], dpi=150)
        for page, at in enumerate(range(0, len(results), _PER_PAGE)[:_MOST_PAGES], 1):
            paths.append(folder / f"{kind}-{page:02}.png")
            _timelines(results[at : at + _PER_PAGE], task).savefig(paths[-1], dpi=110)
    return paths


def _confusion(scored: Score, surrogate: bool) -> Figure:
    figure = Figure(
        (2.5 + 0.8 * len(scored.classes), 2 + 0.6 * len(scored.classes)), layout="tight"
    )
    axes = figure.subplots()
    shares = scored.confusion / scored.confusion.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(scored.confusion):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(range(shares.shape[1]), [*scored.classes, "withheld"], rotation=30, ha="right")
    axes.set_yticks(range(shares.shape[0]), scored.classes)
    title = f"{scored.accuracy:.1%} of {scored.count} {'surrogate ' * surrogate}windows"
    axes.set(xlabel="label", ylabel="truth", title=title)
    return figure


def _timelines(results: Sequence[Result], task: Task) -> Figure:
    order = ("W", "REM", "N1", "N2", "N3") if task.classes == STAGES else task.classes
    figure = Figure((12, 0.6 + 1.8 * len(results)), layout="tight")
    panels = figure.subplots(len(results), squeeze=False)[:, 0]
    for axes, result in zip(panels, results, strict=True):
        numbers = np.round(result.starts / task.hop_seconds).astype(int)
        minutes = np.arange(numbers[-1] + 2) * task.hop_seconds / 60
        lines = (("truth", result.truth, "0.75", 4), ("label", result.labels[READOUTS[0]], "C0", 1))
        for name, classes, colour, width in lines:
            levels = np.full(len(minutes) - 1, np.nan)
            levels[numbers] = [order.index(each) if each else np.nan for each in classes]
            axes.stairs(levels, minutes, baseline=None, color=colour, linewidth=width, label=name)
        axes.set_yticks(range(len(order)), order)
        axes.set_ylim(len(order) - 0.5, -0.5)
        accuracy = total([result], task.classes).accuracy
        title = f"{result.recording}{' (surrogate)' * result.surrogate}: {accuracy:.1%}"
        axes.set_title(title, loc="left", fontsize=10)
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    panels[-1].set_xlabel("minutes")
    return figure
