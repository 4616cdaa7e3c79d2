"""Serve a bundle: batches of windows in, probabilities out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from physiostream.model.bundle import Bundle, load_bundle
from physiostream.model.cpu import CpuRunner, one_thread
from physiostream.model.nn.cuda import CudaRunner, Gpu
from physiostream.model.nn.device import pick_device
from physiostream.model.readout import Readout
from physiostream.model.task import Floats


@dataclass(frozen=True)
class Prediction:
    embeddings: Floats
    signatures: Floats
    """What a correction keeps of a window: its embedding, then, where the model has context, the
    encoder's own, which is the same whatever came before."""
    context: Floats
    """(tracks, context_size), after these windows."""
    probabilities: Floats
    """(windows, classes); the largest is the label."""
    familiar: NDArray[np.bool_]
    residuals: Floats
    weights: Floats | None = None
    """(windows, a few): with `evidence`, the heaviest weights, and the `atoms` that have them."""
    atoms: NDArray[np.int64] | None = None


class Engine:
    def __init__(self, model: Bundle | str | Path, device: str = "auto") -> None:
        self.bundle = model if isinstance(model, Bundle) else load_bundle(model)
        self.task, self.id = self.bundle.task, self.bundle.id
        self.context_size = self.bundle.network.context_size
        self._width = self.bundle.network.sizes.embedding
        self.signature_size = self._width * (2 if self.context_size else 1)
        self.device = pick_device(device)
        with one_thread():
            self._readout = Readout(self.bundle, torch.device("cpu"))
        self._runner = (
            CudaRunner(self.bundle, Gpu())
            if self.device.type == "cuda"
            else CpuRunner(self.bundle, self._readout)
        )

    @torch.inference_mode()
    def predict(
        self, windows: Floats, tracks: NDArray[np.int64], context: Floats, *, evidence: bool = False
    ) -> Prediction:
        """Label (windows, channels, samples) in the task's units.

        `tracks` gives each window's row of `context`, where zeros mean a fresh start. A track's
        windows come in time order.
        """
        windows, tracks = _plain(windows, np.float32), _plain(tracks, np.int64)
        context = _plain(context, np.float32)
        if len(windows):
            features, embeddings, context, *read = self._runner(windows, tracks, context, evidence)
        else:
            features = embeddings = np.zeros((0, self._width), np.float32)
            read = [part.numpy() for part in self._readout(torch.tensor(embeddings), evidence)]
            context = context.copy()
        signatures = embeddings
        if self.context_size:
            own = features[:, : self._width]
            lengths = np.sqrt(np.square(own).sum(1, keepdims=True) + 1e-24)
            signatures = np.concatenate([embeddings, own / lengths], 1)
        return Prediction(embeddings, signatures, context, *read)

    @torch.inference_mode()
    def probabilities_of(self, embeddings: Floats) -> Floats:
        """Return what the dictionary makes of embeddings that `predict` gave earlier."""
        with one_thread():
            return self._readout(torch.tensor(embeddings), False)[0].numpy()


def _plain(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    """Contiguous and writeable, as torch and ONNX Runtime need; copied only if it is not."""
    return (
        array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")
    )
