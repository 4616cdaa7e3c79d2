"""The figures of an evaluation, as text and as JSON."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from physiostream.replay.truth.event_score import event_figures, events_text
from physiostream.replay.truth.score import Score, aligned, figure, ratio, score
from physiostream.training.evaluate.evaluation import READOUTS, ScoredRecording

VERSION = 1
_BINS = 15
_BLOCK = 20
_ENOUGH_SUBJECTS = 5
_MOST_LISTED = 30
_NIGHT = ("TST", "SOL", "LPS", "WASO", "WASO_LPS", "REM_latency", "N1", "N2", "N3", "REM")


def total(
    results: Sequence[ScoredRecording], classes: Sequence[str], readout: str = READOUTS[0]
) -> Score:
    truth = (name for result in results for name in result.truth)
    return score(truth, (name for result in results for name in result.labels[readout]), classes)


def calibration_error(confidence: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    """The mean gap between confidence and accuracy, in 15 bins, over windows with a label."""
    given = ~np.isnan(confidence)
    bins = np.minimum(confidence[given] * _BINS, _BINS - 1).astype(int)
    gaps = np.bincount(bins, confidence[given] - right[given])
    return float(np.abs(gaps).sum() / given.sum()) if given.any() else math.nan


def accuracy_interval(results: Sequence[ScoredRecording]) -> tuple[float, float, str]:
    """A 95% bootstrap interval. Neighbouring windows err together, so none is drawn alone."""
    groups = [_right(each) for each in _by(results, "subject").values()]
    unit = "subjects"
    if len(groups) < _ENOUGH_SUBJECTS:
        groups = [each[at : at + _BLOCK] for each in groups for at in range(0, len(each), _BLOCK)]
        unit = f"runs of {_BLOCK} windows"
    counts = np.array([(group.sum(), len(group)) for group in groups])
    rng = np.random.default_rng(0)
    sums = np.array([rng.choice(counts, len(counts)).sum(0) for _ in range(2000)])
    low, high = np.quantile(sums[:, 0] / sums[:, 1], [0.025, 0.975])
    return float(low), float(high), unit


def summary(
    results: Sequence[ScoredRecording], classes: Sequence[str], model: str
) -> dict[str, Any]:
    """Return every figure. Shares are from 0 to 1, and NaN where they have no meaning."""
    confidence = np.concatenate([result.confidence for result in results])
    *interval, unit = accuracy_interval(results)
    sets = _by(results, "set")
    events = [(each.subject, each.events) for each in results if each.events]
    nights = {each.recording: each.night for each in results if each.night}
    extras = {"events": events and event_figures(events), "nights": nights}
    return {name: value for name, value in extras.items() if value} | {
        "version": VERSION,
        "model": model,
        "notes": _notes(results),
        "classes": list(classes),
        "recordings": len(results),
        "readouts": {name: _figures(total(results, classes, name)) for name in results[0].labels},
        "accuracy_interval": interval,
        "interval_over": unit,
        "calibration_error": calibration_error(confidence, _right(results)),
        "sets": {name: _figures(total(each, classes)) for name, each in sets.items() if name},
        "subjects": {
            name: _figures(total(each, classes)) for name, each in _by(results, "subject").items()
        },
    }


def as_text(figures: dict[str, Any]) -> str:
    classes, subjects = figures["classes"], figures["subjects"]
    ancr = Score(tuple(classes), np.array(figures["readouts"][READOUTS[0]]["confusion"]))
    low, high = figures["accuracy_interval"]
    error = figures["calibration_error"]
    tables = [figures["readouts"]]
    tables += [figures["sets"]] * (len(figures["sets"]) > 1)
    tables += [subjects] * (1 < len(subjects) <= _MOST_LISTED)
    width = max(len(name) for table in tables for name in table)
    lines = [
        f"model     {figures['model']}",
        f"subjects  {len(subjects)}, in {figures['recordings']} recordings",
        *(f"note      {note}" for note in figures["notes"]),
        ancr.report(),
        "",
        f"accuracy, 95% interval over {figures['interval_over']}: {low:.1%} to {high:.1%}",
        f"expected calibration error: {'-' if math.isnan(error) else format(error, '.1%')}",
        "",
        f"{'':{width}}  windows  accuracy  macro-F1   kappa",
    ]
    for table in tables:
        lines += [
            f"{name:{width}}  {row['windows']:7}  {row['accuracy']:8.1%}  {row['macro_f1']:8.1%}  "
            + f"{row['kappa']:6.3f}".replace("nan", "  -")
            for name, row in table.items()
        ] + [""]
    lines += [events_text(figures["events"])] if "events" in figures else []
    lines += [_nights_text(figures["nights"])] if "nights" in figures else []
    return "\n".join(lines).rstrip()


def _nights_text(nights: dict[str, Any]) -> str:
    errors = np.array(
        [[each["errors"][name] for name in _NIGHT] for each in nights.values()], float
    )
    known = ~np.isnan(errors)
    rows = [*zip(nights, errors, strict=True)] if len(nights) <= _MOST_LISTED else []
    table = [[name, *(figure(each, "+.1f") for each in row)] for name, row in rows]
    sizes = map(ratio, np.abs(errors).sum(0, where=known), known.sum(0))
    mean = ["mean size", *(figure(each, ".1f") for each in sizes)]
    return aligned([["error in minutes", *_NIGHT], *table, mean])


def _figures(scored: Score) -> dict[str, Any]:
    names = ("withheld", "accuracy", "macro_f1", "kappa", "recall", "f1")
    shares = {name: getattr(scored, name) for name in names}
    return {"windows": scored.count, **shares, "confusion": scored.confusion.tolist()}


def _notes(results: Sequence[ScoredRecording]) -> list[str]:
    notes = []
    if count := sum(result.surrogate for result in results):
        notes.append(f"{count} recordings are surrogates, so this is no result on real data")
    for role in ("training", "validation"):
        if met := sorted({result.subject for result in results if result.role == role}):
            notes.append(
                f"{len(met)} of these subjects, or their surrogates, were in {role}, so the "
                f"figures flatter: {', '.join(met[:8])}{', ...' * (len(met) > 8)}"
            )
    return notes


def _right(results: Sequence[ScoredRecording]) -> NDArray[np.bool_]:
    pairs = (zip(each.truth, each.served, strict=True) for each in results)
    return np.array([true == label for pair in pairs for true, label in pair])


def _by(results: Sequence[ScoredRecording], kind: str) -> dict[str, list[ScoredRecording]]:
    groups: dict[str, list[ScoredRecording]] = {}
    for result in sorted(results, key=lambda result: result.subject):
        name = result.subject if kind == "subject" else result.subject.rpartition(":")[0]
        groups.setdefault(name, []).append(result)
    return groups
