"""The engine's last stage, the same on any device: from embeddings to what a label needs."""

import numpy as np

from physiostream.model.ancr import Ancr
from physiostream.model.arrays import NUMPY, Array, ArrayLibrary, softmax
from physiostream.model.bundle import Calibration, Dictionary

EVIDENCE_ATOMS = 5


class Readout:
    def __init__(
        self, dictionary: Dictionary, calibration: Calibration, library: ArrayLibrary = NUMPY
    ) -> None:
        self._ancr = Ancr(dictionary.atoms, dictionary.classes, library)
        self._calibration, self._library = calibration, library
        self._bias = library.put(np.array(calibration.bias, np.float32))

    def __call__(self, embeddings: Array, evidence: bool = False) -> list[Array]:
        """Return `Prediction`'s fields from `probabilities` on."""
        _, z, residuals, misfit = self._ancr(embeddings)
        scores = self._bias - self._calibration.scale * residuals
        familiar = misfit <= self._calibration.max_misfit
        fields = [softmax(scores, self._library.namespace), familiar, residuals]
        if evidence:
            heaviest = (-z).argsort(1)[:, :EVIDENCE_ATOMS]
            fields += [-self._library.sort_rows(-z)[:, :EVIDENCE_ATOMS], heaviest]
        return fields
