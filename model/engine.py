"""Serve a bundle: batches of windows in, probabilities out."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from physiostream.model.ancr import Ancr
from physiostream.model.bundle import Bundle, load_bundle
from physiostream.model.device import pick_device
from physiostream.model.task import Floats

# More windows than this at once fall out of the CPU's cache.
SLICE = 256


@dataclass(frozen=True)
class Prediction:
    probabilities: Floats
    """(windows, classes); the largest is the label."""
    familiar: NDArray[np.bool_]
    embeddings: Floats
    residuals: Floats
    context: Floats
    """(tracks, context_size), after these windows."""


class Engine:
    def __init__(self, model: Bundle | str | Path, device: str = "auto") -> None:
        self.bundle = model if isinstance(model, Bundle) else load_bundle(model)
        self.task, self.id = self.bundle.task, self.bundle.id
        self.context_size = self.bundle.network.context_size
        self.device = pick_device(device)
        self._network = copy.deepcopy(self.bundle.network).to(self.device).eval()
        atoms, classes = self.bundle.dictionary.atoms, self.bundle.dictionary.classes
        self._ancr = Ancr(atoms, classes, len(self.task.classes)).to(self.device)

    @torch.inference_mode()
    def predict(self, windows: Floats, tracks: NDArray[np.int64], context: Floats) -> Prediction:
        """Label (windows, channels, samples) in the task's units.

        `tracks` gives each window's row of `context`, where zeros mean a fresh start. A track's
        windows come in time order.
        """
        if not len(windows):
            none = np.zeros((0, len(self.task.classes)), np.float32)
            embedded = np.zeros((0, self._network.sizes.embedding), np.float32)
            return Prediction(none, np.zeros(0, bool), embedded, none, context.copy())
        samples, rows, state = (
            torch.tensor(a, device=self.device) for a in (windows, tracks, context)
        )
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            features = torch.cat([self._network.features(part) for part in samples.split(SLICE)])
        embeddings, state = self._network.embed(features, rows, state)
        codings = [self._ancr(part)[2:] for part in embeddings.split(SLICE)]
        residuals, misfit = map(torch.cat, zip(*codings, strict=True))
        calibration = self.bundle.calibration
        familiar = misfit <= calibration.max_misfit
        results = (calibration.probabilities(residuals), familiar, embeddings, residuals, state)
        return Prediction(*(result.cpu().numpy() for result in results))
