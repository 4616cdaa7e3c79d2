"""What a stream's corrections do to its labels.

Mixed in with hundreds of others, one atom seldom changes ANCR's choice. So a personal atom acts
after ANCR instead: it shifts the log-probabilities of the windows near it. The shifts are fitted
together, by kernel logistic regression, so atoms that agree do not pile up and atoms that
disagree share the ground between them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from physiostream.model.arrays import softmax
from physiostream.model.engine import Engine
from physiostream.model.task import Floats

NEIGHBOURS = 5
LEAST_NOVELTY = 0.005
# A window's novelty is its distance from the dictionary's nearest atoms. Where the dictionary is
# dense and the model was unsure, an error is mostly chance, and acting on its correction would
# make other errors. So a personal atom's strength grows with its novelty, and its reach is about
# the novelty of the atom or of the window, whichever is less.
STRENGTH = 20.0
REACH = 0.85
SIGNAL_REACH = 2.0
# An error is not chance either when the true class had less than this log-probability.
SURPRISING = -5.0
SURPRISE_STRENGTH = 3.0
# An atom is fitted to win by this much, so that it wins a little way around itself too.
MARGIN = 2.0
# The very same signal takes an atom's label outright, whatever came before it in the stream.
EXACT_WIDTH = 0.001
EXACT_SHIFT = 30.0
_STEPS = 8
# Beyond this a kernel is nothing, and would soon be a denormal number, which is slow.
_FAR = 50


@dataclass(frozen=True)
class Adjusted:
    probabilities: Floats
    boosts: Floats
    """(windows, atoms): how far each atom raised the log-probability of its own class."""
    known: NDArray[np.bool_]
    """Whether a window is so like an atom that it is familiar, whatever the dictionary says."""


@dataclass(frozen=True)
class Personal:
    """A stream's atoms, fitted. Each has a wide kernel, then one for the very same signal."""

    signatures: Floats
    """(atoms, signature_size)"""
    parts: Floats
    """(signature_size, 2): sums squares into distances of the embedding and of the signal."""
    novelty: Floats
    shifts: Floats
    """(2, atoms, classes)"""
    classes: NDArray[np.int64]

    @classmethod
    def fit(cls, engine: Engine, signatures: Floats, classes: NDArray[np.int64]) -> "Personal":
        """Fit atoms given oldest first, as `Prediction.signatures` and places in the classes."""
        embeddings = signatures[:, : engine.bundle.architecture.embedding]
        novelty = novelty_of(engine, embeddings)
        parts = _parts(embeddings.shape[1], signatures.shape[1])
        wide, exact = _kernels(signatures, signatures, parts, np.minimum.outer(novelty, novelty))
        # Of two corrections of one signal, the later stands.
        standing = np.tril(exact, -1).max(0) < 0.99
        truth = np.eye(len(engine.task.classes))[classes]
        scores = _log(engine.probabilities_of(embeddings))
        surprise = (SURPRISING - (scores * truth).sum(1)).clip(0)
        strength = (STRENGTH * novelty + SURPRISE_STRENGTH * surprise) * standing
        weights = _fit_weights(wide * strength, scores - MARGIN * truth, truth)
        shifts = np.stack([strength[:, None] * weights, EXACT_SHIFT * standing[:, None] * truth])
        return cls(signatures, parts, novelty, shifts.astype(np.float32), classes)

    def adjust(self, signatures: Floats, novelty: Floats, probabilities: Floats) -> Adjusted:
        """Apply the atoms to windows of their stream. No window affects another."""
        lesser = np.minimum(novelty[:, None], self.novelty)
        wide, exact = _kernels(signatures, self.signatures, self.parts, lesser)
        scores = _log(probabilities) + wide @ self.shifts[0] + exact @ self.shifts[1]
        own = self.shifts[:, np.arange(len(self.classes)), self.classes]
        known = np.maximum(wide, exact).max(1) > 0.5
        return Adjusted(softmax(scores).astype(np.float32), wide * own[0] + exact * own[1], known)


def novelty_of(engine: Engine, embeddings: Floats) -> Floats:
    """Return each row's mean squared distance to the dictionary's nearest atoms."""
    rows, atoms = embeddings.astype(np.float64), engine.bundle.dictionary.atoms
    nearest = np.sort(rows @ atoms.T)[:, -NEIGHBOURS:].mean(1)
    distances = 1 + np.square(rows).sum(1) - 2 * nearest
    return np.asarray(np.maximum(distances, LEAST_NOVELTY), np.float32)


def _parts(embedding: int, size: int) -> Floats:
    parts = np.zeros((size, 2), np.float32)
    parts[:embedding, 0] = parts[-embedding:, 1] = 1
    return parts


def _kernels(
    windows: Floats, atoms: Floats, parts: Floats, novelty: Floats
) -> tuple[Floats, Floats]:
    # Differences keep small distances exact, where a dot product would round them away.
    apart = np.square(windows[:, None] - atoms) @ parts
    embedding, signal = apart[..., 0], apart[..., 1]
    wide = np.exp(-np.minimum(embedding / (REACH * novelty) + signal / SIGNAL_REACH, _FAR))
    return wide, np.exp(-np.minimum(signal / EXACT_WIDTH, _FAR))


def _fit_weights(
    kernel: NDArray[np.float64], scores: NDArray[np.float64], truth: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Solve `weights = truth - softmax(scores + kernel @ weights)`.

    The softmax's slope is at most a half, so one inverse serves for every Newton step.
    """
    step = np.linalg.inv(np.eye(len(kernel)) + kernel / 2)
    weights = np.zeros_like(truth)
    for _ in range(_STEPS):
        weights += step @ (truth - softmax(scores + kernel @ weights) - weights)
    return weights


def _log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, np.float32(1e-10)))
