"""What a stream's corrections do to its labels.

Mixed in with hundreds of others, one atom seldom changes ANCR's choice. So a personal atom acts
after ANCR instead: it shifts the log-probabilities of the windows near it. The shifts are fitted
together, by kernel logistic regression, so atoms that agree do not pile up and atoms that
disagree share the ground between them.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from physiostream.model.task import Floats

if TYPE_CHECKING:
    from physiostream.model.engine import Engine

# An atom reaches this many times as far as its nearest atoms of the dictionary lie. Where the
# dictionary is dense an error is mostly chance, and where it is thin the person is different.
REACH = 2.0
NEIGHBOURS = 5
# Squared distances between unit vectors, which are 2 at a right angle.
WIDTHS = (0.005, 0.2)
SIGNAL_WIDTH = 2.0
STRENGTH = 8.0
# The very same signal takes an atom's label outright, whatever came before it in the stream.
TWIN_WIDTH = 0.002
TWIN_SHIFT = 30.0
_STEPS = 20


@dataclass(frozen=True)
class Adjusted:
    probabilities: Floats
    pulls: Floats
    """(windows, atoms): how far each atom raised the log-probability of its own class."""
    known: NDArray[np.bool_]
    """Whether a window is so like an atom that it is familiar, whatever the dictionary says."""


@dataclass(frozen=True)
class Personal:
    """A stream's atoms, fitted. Each has two kernels: the wide one, then its twin's."""

    signatures: Floats
    """(atoms, signature_size)"""
    parts: Floats
    """(signature_size, 2): sums squares into distances of the embedding and of the signal."""
    sharpness: Floats
    """(atoms,) one over each atom's width."""
    shifts: Floats
    """(2, atoms, classes)"""
    classes: NDArray[np.int64]

    @classmethod
    def fit(cls, engine: "Engine", signatures: Floats, classes: NDArray[np.int64]) -> "Personal":
        """Fit atoms given oldest first, as `Prediction.signatures` and places in the classes."""
        dictionary = engine.bundle.dictionary.atoms.numpy()
        embeddings = signatures[:, : dictionary.shape[1]]
        nearest = np.sort(2 - 2 * embeddings @ dictionary.T)[:, :NEIGHBOURS]
        sharpness = 1 / (REACH * nearest.mean(1)).clip(*WIDTHS)
        parts = _parts(dictionary.shape[1], signatures.shape[1])
        wide, twin = _kernels(signatures, signatures, parts, sharpness)
        # Of two corrections of one signal, the later stands.
        standing = np.tril(twin, -1).max(0) < 0.99
        truth = np.eye(len(engine.task.classes))[classes]
        kernel = STRENGTH * wide.astype(np.float64) * standing
        weights = _fit_weights(kernel, _log(engine.probabilities_of(embeddings)), truth)
        shifts = np.stack([STRENGTH * weights, TWIN_SHIFT * truth]) * standing[:, None]
        return cls(signatures, parts, sharpness, shifts.astype(np.float32), classes)

    def adjust(self, signatures: Floats, probabilities: Floats) -> Adjusted:
        """Apply the atoms to windows of their stream. No window affects another."""
        wide, twin = _kernels(signatures, self.signatures, self.parts, self.sharpness)
        scores = _log(probabilities) + wide @ self.shifts[0] + twin @ self.shifts[1]
        own = self.shifts[:, np.arange(len(self.classes)), self.classes]
        known = np.maximum(wide, twin).max(1) > 0.5
        return Adjusted(_softmax(scores), wide * own[0] + twin * own[1], known)


def _parts(embedding: int, size: int) -> Floats:
    parts = np.zeros((size, 2), np.float32)
    parts[:embedding, 0] = parts[-embedding:, 1] = 1
    return parts


def _kernels(
    windows: Floats, atoms: Floats, parts: Floats, sharpness: Floats
) -> tuple[Floats, Floats]:
    # Differences keep small distances exact, where a dot product would round them away.
    apart = np.square(windows[:, None] - atoms) @ parts
    embedding, signal = apart[..., 0], apart[..., 1]
    wide = np.exp(-(embedding * sharpness + signal / SIGNAL_WIDTH))
    return wide, np.exp(-np.minimum(signal / TWIN_WIDTH, 50))


def _fit_weights(
    kernel: NDArray[np.float64], scores: Floats, truth: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Solve `weights = truth - softmax(scores + kernel @ weights)`.

    The softmax's slope is at most a half, so one inverse serves for every Newton step.
    """
    step = np.linalg.inv(np.eye(len(kernel)) + kernel / 2)
    weights = np.zeros_like(truth)
    for _ in range(_STEPS):
        weights += step @ (truth - _softmax(scores + kernel @ weights) - weights)
    return weights


def _log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, np.float32(1e-10)))


def _softmax(scores: NDArray[np.floating]) -> Floats:
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True), np.float32)
