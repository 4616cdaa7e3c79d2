"""A scorer's labels as bouts, and how far other bouts and their statistics are from them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Task
from physiostream.replay.files.signal import Interval
from physiostream.replay.truth.intervals import spans_by_class
from physiostream.replay.truth.score import score
from physiostream.stream.labelling.bouts import Bout, between
from physiostream.stream.labelling.statistics import statistics


def scored_bouts(truth: Iterable[Interval], task: Task) -> list[Bout]:
    spans = sorted(span for each in spans_by_class(truth, task.classes).values() for span in each)
    return [Bout(start, end, "ok", label) for start, end, label in spans]


def compare(task: Task, bouts: Sequence[Bout], scored: Sequence[Bout]) -> dict[str, Any] | None:
    """Compare over the time that both span, if any. What `bouts` leave unlabelled is wrong."""
    if not (bouts and scored):
        return None
    start, end = max(bouts[0].start, scored[0].start), min(bouts[-1].end, scored[-1].end)
    ours, theirs = between(bouts, start, end), between(scored, start, end)
    moments = np.arange(start + task.hop_seconds / 2, end, task.hop_seconds)
    if not (ours and theirs and len(moments)):
        return None
    agreed = score(_labels_at(theirs, moments), _labels_at(ours, moments), task.classes)
    # Both are given the same ends, so that no error comes from where one of them stops.
    edges = Bout(start, start, "gap", None), Bout(end, end, "gap", None)
    found, true = (statistics(task, [edges[0], *each, edges[1]]) for each in (ours, theirs))
    shares = {"agreement": 100 * agreed.accuracy, "kappa": agreed.kappa}
    return {
        "windows": agreed.count,
        **{name: None if math.isnan(share) else round(share, 3) for name, share in shares.items()},
        "statistics": true,
        "errors": {name: _less(found[name], true[name]) for name in true},
    }


def _less(found: float | None, true: float | None) -> float | None:
    return None if found is None or true is None else round(found - true, 3)


def _labels_at(bouts: Sequence[Bout], moments: NDArray[np.float64]) -> list[str | None]:
    places = np.searchsorted([bout.start for bout in bouts], moments, "right") - 1
    return [
        bouts[at].label if at >= 0 and moment < bouts[at].end else None
        for at, moment in zip(places.tolist(), moments.tolist(), strict=True)
    ]
