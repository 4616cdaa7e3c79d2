"""From embeddings to labels: choose the dictionary's atoms, and calibrate ANCR's residuals."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from physiostream.model.ancr import Ancr
from physiostream.model.arrays import unit_rows
from physiostream.model.bundle import Calibration, Dictionary
from physiostream.model.errors import UserError
from physiostream.model.task import Floats, Task
from physiostream.replay.files.signal import DAY_SECONDS
from physiostream.replay.truth.event_score import RULES
from physiostream.training.recipe import ReadoutPlan

Places: TypeAlias = NDArray[np.int64]
"""Each window's class, as its place in the task's classes."""

_MOST_CLUSTERED = 12_000
_RATES_A_DAY = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)
_USUAL_LOG_SCALE = math.log(5.0)
_MISFIT_QUANTILE = 0.999
_PART_WAY = 0.4


def clear_cases(
    embeddings: Floats, labels: Places, plan: ReadoutPlan, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Return which windows a linear probe gives their own class clearly, or most clearly.

    Where classes overlap, atoms of both would share a query between them at random.
    """
    # Each class's first window is added, because a rare class may miss the draw.
    firsts = np.unique(labels, return_index=True)[1]
    some = np.concatenate([rng.permutation(len(labels))[: 2 * _MOST_CLUSTERED], firsts])
    counts = np.bincount(labels[some])
    weights = (counts.max() / counts)[labels[some]] ** plan.balance
    probe = LogisticRegression(C=3, max_iter=500).fit(embeddings[some], labels[some], weights)
    shares, own = probe.predict_proba(embeddings), labels[:, None] == np.arange(len(counts))
    margins = shares[own] - np.where(own, 0, shares).max(1)
    least = np.array([np.quantile(margins[members], 1 - plan.least_share) for members in own.T])
    return np.asarray(margins >= np.minimum(least, plan.margin)[labels])


def build_dictionary(
    embeddings: Floats,
    labels: Places,
    subjects: Sequence[str],
    atoms_a_class: int,
    rng: np.random.Generator,
) -> Dictionary:
    """Give each class its k-means centres as atoms, or its windows if they are few."""
    centres, sources, owners = [], [], []
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))[:_MOST_CLUSTERED]
        points = embeddings[members]
        cluster = np.unique(points, axis=0, return_inverse=True)[1].ravel()
        if cluster.max() >= atoms_a_class:
            means = KMeans(atoms_a_class, n_init=1, max_iter=30, random_state=int(label))
            cluster = means.fit_predict(points)
        for number in np.unique(cluster):
            centres.append(points[cluster == number].mean(0))
            sources.append(_source([subjects[row] for row in members[cluster == number]]))
            owners.append(label)
    return Dictionary(unit_rows(np.stack(centres)), np.array(owners, np.int64), (*sources,))


def code(dictionary: Dictionary, embeddings: Floats) -> tuple[Floats, Floats]:
    """Return ANCR's (windows, classes) residuals and (windows,) misfits."""
    ancr = Ancr(dictionary.atoms, dictionary.classes)
    codings = (ancr(embeddings[at : at + 128]) for at in range(0, len(embeddings), 128))
    parts = [(each.residuals, each.misfit) for each in codings]
    residuals, misfits = map(np.concatenate, zip(*parts, strict=True))
    return residuals, misfits


def calibrate(
    residuals: Floats,
    labels: Places,
    weights: NDArray[np.float64],
    misfits: Floats,
    misfit_margin: float,
) -> Calibration:
    """Fit a scale and class biases by weighted likelihood, and the limit of the familiar."""
    truth, shares = labels[:, None] == np.arange(residuals.shape[1]), weights / weights.sum()
    # A class that no validation subject shows says nothing about its own bias.
    complete = truth.any(0).all()
    # A handful of errors, often one subject's, must not move the boundaries far.
    stiffness = np.array([1 / len(labels), *[0.005 + 2 / len(labels)] * truth.shape[1]])

    def loss(moved: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """Given how far the scale's log and the biases have moved, return it with its slope."""
        distances = math.exp(_USUAL_LOG_SCALE + moved[0]) * residuals.astype(np.float64)
        logs = special.log_softmax(moved[1:] * complete - distances, 1)
        errors = shares[:, None] * (np.exp(logs) - truth)
        slope = np.array([-(errors * distances).sum(), *errors.sum(0) * complete])
        return stiffness @ moved**2 - shares @ logs[truth], slope + 2 * stiffness * moved

    best = optimize.minimize(loss, np.zeros(len(stiffness)), jac=True, method="L-BFGS-B").x.tolist()
    limit = misfit_margin * float(np.quantile(misfits, _MISFIT_QUANTILE))
    return Calibration(math.exp(_USUAL_LOG_SCALE + best[0]), tuple(best[1:]), limit)


def limit_between(calibration: Calibration, unfamiliar_misfits: Floats) -> Calibration:
    """Widen the familiar, to where a window is nearer to those that are known not to be."""
    between = _PART_WAY * float(np.median(unfamiliar_misfits))
    return replace(calibration, max_misfit=max(calibration.max_misfit, between))


def limit_alarms(
    calibration: Calibration, alarm: int, residuals: Floats, share: float
) -> Calibration:
    """Lower the bias of class `alarm` until at most `share` of these windows get that class."""
    margins = np.sort(_margins(calibration, alarm, residuals))[::-1]
    allowed = int(share * len(margins))
    if allowed >= len(margins) or margins[allowed] < 0:
        return calibration
    bias = list(calibration.bias)
    bias[alarm] -= float(margins[allowed]) + 1e-3
    return replace(calibration, bias=tuple(bias))


def alarm_curve(
    calibration: Calibration, task: Task, residuals: Floats, usual_a_day: float
) -> tuple[tuple[float, float], ...]:
    """Return `Calibration.alarm_curve`, given consecutive windows that should raise no alarm."""
    alarm = task.classes.index(task.alarm or "")
    margins = np.pad(
        _margins(calibration, alarm, residuals), (0, task.debounce), constant_values=-np.inf
    )
    # An event begins at any threshold under the least of `debounce` margins in a row.
    levels = np.lib.stride_tricks.sliding_window_view(margins, task.debounce).min(1)
    days, reach = (
        len(residuals) * task.hop_seconds / DAY_SECONDS,
        round(RULES.minDurationBetweenEvents / task.hop_seconds),
    )
    rates = sorted({*_RATES_A_DAY, usual_a_day})
    peaks: list[float] = []
    while len(peaks) < rates[-1] * days + 2 and np.isfinite(levels[at := int(levels.argmax())]):
        peaks.append(float(levels[at]))
        levels[max(0, at - reach) : at + reach] = -np.inf
    if not peaks:
        raise UserError("false_alarms_a_day needs labelled background to calibrate on")
    # Just over the nth highest peak, n - 1 false alarms are raised.
    thresholds = np.interp(np.array(rates) * days, np.arange(len(peaks)), peaks) + 1e-3
    return tuple(
        (rate, calibration.bias[alarm] - float(t))
        for rate, t in zip(rates, thresholds, strict=True)
    )


def _margins(calibration: Calibration, alarm: int, residuals: Floats) -> NDArray[np.float64]:
    """Return by how much each window prefers the alarm to any other class, in log-odds."""
    scores = calibration.scores(residuals)
    return np.asarray(scores[:, alarm] - np.delete(scores, alarm, 1).max(1))


def _source(subjects: list[str]) -> str:
    (most, _), *others = Counter(subjects).most_common()
    if len(subjects) == 1:
        return most
    return f"mean of {len(subjects)} windows, {'most ' * bool(others)}from {most}"
