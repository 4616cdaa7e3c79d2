"""Run a bundle on the CPU: the network in ONNX Runtime, and ANCR in NumPy."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from physiostream.model.arrays import unit_rows
from physiostream.model.bundle import Bundle
from physiostream.model.pooling import pooled_features
from physiostream.model.readout import Readout
from physiostream.model.task import Floats

# More windows than this at once fall out of the CPU's cache.
ENCODER_SLICE = 64
READOUT_SLICE = 128
# The context's cost for each window grows with the number of windows in a call.
CONTEXT_SLICE = 64
_LARGEST_BATCH_BYTES = 30_000_000


class CpuRunner:
    def __init__(self, bundle: Bundle) -> None:
        # Once glibc has freed a block this large it reuses smaller ones, with no page faults.
        np.empty(_LARGEST_BATCH_BYTES, np.uint8)
        self._readout = Readout(bundle.dictionary, bundle.calibration)
        self._width = bundle.architecture.embedding
        self._top = bundle.architecture.top_channels if bundle.task.every_channel else 0
        self._sessions = {name: _session(graph) for name, graph in bundle.graphs.items()}

    def __call__(
        self, windows: Floats, tracks: NDArray[np.int64], context: Floats, evidence: bool
    ) -> list[NDArray[Any]]:
        """Return the features, channel scores, embeddings, context, and then the readout."""
        features, scores = self.features(windows)
        embeddings, context = self.embed(features, tracks, context)
        return [features, scores, embeddings, context, *self.read(embeddings, evidence)]

    def features(self, windows: Floats) -> Sequence[Floats]:
        """Return what depends on each window alone: its features, and its channels' scores."""
        return pooled_features(windows, self._encode, self._top)

    def embed(
        self, features: Floats, tracks: NDArray[np.int64], context: Floats
    ) -> tuple[Floats, Floats]:
        """Return the embeddings, and `context` with each track's row moved past its windows."""
        context, parts = context.copy(), []
        if "context" not in self._sessions:
            return unit_rows(features[:, : self._width]), context
        for at in range(0, len(features), CONTEXT_SLICE):
            own = tracks[at : at + CONTEXT_SLICE]
            inputs = {
                "features": features[at : at + len(own)],
                "tracks": own,
                "before": context[own],
            }
            part, context[own] = self._sessions["context"].run(None, inputs)
            parts.append(part)
        return unit_rows(np.concatenate(parts)), context

    def read(self, embeddings: Floats, evidence: bool = False) -> list[NDArray[Any]]:
        return _in_slices(lambda part: self._readout(part, evidence), embeddings, READOUT_SLICE)

    def _encode(self, rows: Floats) -> Floats:
        run = self._sessions["encoder"].run
        return _in_slices(lambda part: run(None, {"windows": part}), rows, ENCODER_SLICE)[0]


def _in_slices(
    function: Callable[[Floats], list[NDArray[Any]]], rows: Floats, size: int
) -> list[NDArray[Any]]:
    if len(rows) <= size:
        return function(rows)
    results = [function(rows[at : at + size]) for at in range(0, len(rows), size)]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def _session(graph: bytes) -> Any:
    # Without this, ONNX Runtime reports its use to its maker. It is read at the import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # A step takes microseconds. On a busy machine, waiting for a second thread takes longer.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
