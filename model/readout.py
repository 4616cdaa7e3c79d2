"""The engine's last stage, the same on any device: from embeddings to what a label needs."""

import torch
from torch import Tensor

from physiostream.model.ancr import Ancr
from physiostream.model.bundle import Bundle

EVIDENCE_ATOMS = 5


class Readout:
    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        atoms, classes = bundle.dictionary.atoms, bundle.dictionary.classes
        self._ancr = Ancr(atoms, classes, len(bundle.task.classes), device)
        self._calibration = bundle.calibration
        self._bias = torch.tensor(bundle.calibration.bias, device=device)
        self._shown = min(EVIDENCE_ATOMS, len(atoms))

    def __call__(self, embeddings: Tensor, evidence: bool) -> tuple[Tensor, ...]:
        """Return `Prediction`'s fields from `probabilities` on."""
        _, z, residuals, misfit = self._ancr(embeddings)
        # `Calibration.probabilities` would copy the bias to the device, which a graph cannot.
        scores = torch.sub(self._bias, residuals, alpha=self._calibration.scale)
        verdicts = scores.softmax(1), misfit <= self._calibration.max_misfit, residuals
        return (*verdicts, *z.topk(self._shown)) if evidence else verdicts
