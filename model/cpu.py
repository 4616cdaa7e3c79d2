"""Run a bundle on the CPU: the network in ONNX Runtime, and ANCR in torch.

A live batch is a few windows, where torch's cost for each call is most of the time.
"""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from physiostream.model.bundle import Bundle
from physiostream.model.nn.export import export
from physiostream.model.readout import Readout
from physiostream.model.task import Floats

# More windows than this at once fall out of the CPU's cache.
ENCODER_SLICE = 32
READOUT_SLICE = 128


class CpuRunner:
    def __init__(self, bundle: Bundle, readout: Readout) -> None:
        self._readout = readout
        self._network = network = copy.deepcopy(bundle.network).cpu().eval()
        windows = torch.zeros(2, len(bundle.task.channels), bundle.task.window)
        # Only the paper's encoder has steps long enough to gain from more threads.
        threads = torch.get_num_threads() if network.sizes.spectrum == "planes" else 1
        with one_thread():
            encoder = export(lambda windows: [network.features(windows)], windows=windows)
            self._encoder = _session(encoder, threads)
            step = export(
                lambda features, state: network.embed(features, torch.arange(2), state),
                features=torch.tensor(self._encode(windows.numpy())[0]),
                state=torch.zeros(2, network.context_size),
            )
        self._step = _session(step, 1)

    def __call__(
        self, windows: Floats, tracks: NDArray[np.int64], context: Floats, evidence: bool
    ) -> list[NDArray[Any]]:
        """Return the features, the embeddings, the context after them, and the readout."""

        def read(part: Floats) -> list[NDArray[Any]]:
            return [each.numpy() for each in self._readout(torch.from_numpy(part), evidence)]

        (features,) = _in_slices(self._encode, windows, ENCODER_SLICE)
        with one_thread():
            embeddings, context = self._embed(features, tracks, context)
            return [features, embeddings, context, *_in_slices(read, embeddings, READOUT_SLICE)]

    def _encode(self, windows: Floats) -> list[Floats]:
        features: list[Floats] = self._encoder.run(None, {"windows": windows})
        return features

    def _embed(
        self, features: Floats, tracks: NDArray[np.int64], context: Floats
    ) -> Sequence[Floats]:
        if context.size and len(set(tracks.tolist())) < len(tracks):
            # The exported step has one window a track. Along a track, torch does the scan.
            inputs = map(torch.from_numpy, (features, tracks, context))
            return [each.numpy() for each in self._network.embed(*inputs)]
        inputs_by_name = {"features": features, "state": context[tracks]}
        after = context.copy()
        embeddings, after[tracks] = self._step.run(None, inputs_by_name)
        return embeddings, after


@contextmanager
def one_thread() -> Iterator[None]:
    """These steps take microseconds. On a busy machine, waiting for a second thread takes more."""
    threads = torch.get_num_threads()
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


def _in_slices(
    function: Callable[[Floats], list[NDArray[Any]]], rows: Floats, size: int
) -> list[NDArray[Any]]:
    if len(rows) <= size:
        return function(rows)
    results = [function(rows[at : at + size]) for at in range(0, len(rows), size)]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def _session(model: bytes, threads: int) -> Any:
    # Without this, ONNX Runtime reports its use to its maker. It is read at the import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
