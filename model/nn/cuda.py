"""Run a bundle on a GPU.

A large batch goes in slices, so that one is copied while the one before is encoded. The encoder
and ANCR are each replayed as one CUDA graph. Context runs eagerly between them.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from physiostream.model.bundle import Bundle
from physiostream.model.errors import UserError
from physiostream.model.nn.network import Network, torch_library
from physiostream.model.readout import Readout
from physiostream.model.task import Floats

# Each bucket of batch sizes keeps its graph's memory, and `planes` needs a hundred times more.
SLICE = 2048
PLANES_SLICE = 32

# A graph's tensors are shared by all of its callers, and torch's precision by the whole process.
_ONE_AT_A_TIME = threading.Lock()

Stage: TypeAlias = Callable[[Tensor], Sequence[Tensor]]
Replay: TypeAlias = Callable[[], None]


class Gpu:
    """All that needs CUDA itself."""

    def __init__(self) -> None:
        self.device = torch.device(pick_device("cuda").type, torch.cuda.current_device())
        self._copies, self._captures = torch.cuda.Stream(), torch.cuda.Stream()

    def upload(self, array: NDArray[Any]) -> Tensor:
        """Start a copy that later work waits for, and that waits for no earlier work."""
        # torch does not reuse a pinned block before the copy from it has finished.
        pinned = torch.from_numpy(array).pin_memory()
        with torch.cuda.stream(self._copies):
            tensor = pinned.to(self.device, non_blocking=True)
        computing = torch.cuda.current_stream()
        computing.wait_stream(self._copies)
        tensor.record_stream(computing)
        return tensor

    def download(self, tensors: Sequence[Tensor]) -> list[NDArray[Any]]:
        pinned = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
        torch.cuda.current_stream().synchronize()
        return [tensor.numpy().copy() for tensor in pinned]

    def capture(self, stage: Stage, rows: Tensor) -> tuple[Replay, Sequence[Tensor]]:
        """Return a replay that reads `rows` as they then are, and the tensors that it fills."""
        # The libraries set themselves up on first use, which must not happen inside a capture.
        aside = self._captures
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            for _ in range(3):
                stage(rows)
        torch.cuda.current_stream().wait_stream(aside)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=aside, capture_error_mode="thread_local"):
            results = stage(rows)
        return graph.replay, results


class Graphed:
    """A stage that treats rows apart, captured for each power of two of rows when first needed."""

    def __init__(self, gpu: Gpu, stage: Stage) -> None:
        self._gpu, self._stage = gpu, stage
        self._buckets: dict[int, tuple[Tensor, Replay, Sequence[Tensor]]] = {}

    def __call__(self, rows: Tensor) -> list[Tensor]:
        count = len(rows)
        size = 1 << (count - 1).bit_length()
        if size not in self._buckets:
            padded = rows.new_zeros(size, *rows.shape[1:])
            self._buckets[size] = padded, *self._gpu.capture(self._stage, padded)
        padded, replay, results = self._buckets[size]
        padded[:count].copy_(rows)
        replay()
        # The next replay writes over these.
        return [result[:count].clone() for result in results]


class CudaRunner:
    def __init__(self, bundle: Bundle, gpu: Gpu) -> None:
        self._gpu = gpu
        self._slice = PLANES_SLICE if bundle.architecture.spectrum == "planes" else SLICE
        self._network = network = Network.of(bundle).to(gpu.device)
        self._encoder = Graphed(gpu, lambda windows: [network.encode(windows)])
        readout = Readout(bundle.dictionary, bundle.calibration, torch_library(gpu.device))
        self._readouts = {on: Graphed(gpu, partial(readout, evidence=on)) for on in (False, True)}

    def __call__(
        self, windows: Floats, tracks: NDArray[np.int64], context: Floats, evidence: bool
    ) -> list[NDArray[Any]]:
        """Return the features, channel scores, embeddings, context, and then the readout."""
        gpu = self._gpu
        with _ONE_AT_A_TIME, torch.inference_mode(), full_precision():
            features, scores = self._features(windows)
            state = gpu.upload(context) if context.size else features.new_zeros(context.shape)
            embeddings, state = self._network.embed(features, gpu.upload(tracks), state, SLICE)
            read = [self._readouts[evidence](part) for part in embeddings.split(SLICE)]
            joined = map(torch.cat, zip(*read, strict=True))
            return gpu.download([features, scores, embeddings, state, *joined])

    def features(self, windows: Floats) -> Sequence[Floats]:
        """Return what depends on each window alone: its features, and its channels' scores."""
        with _ONE_AT_A_TIME, torch.inference_mode(), full_precision():
            return self._gpu.download(self._features(windows))

    def _features(self, windows: Floats) -> list[Tensor]:
        size = self._slice
        if self._network.task.every_channel:
            size = max(1, size // windows.shape[1])
        parts = (self._gpu.upload(windows[at : at + size]) for at in range(0, len(windows), size))
        encoded = (self._network.pool(part, self._encode) for part in parts)
        return list(map(torch.cat, zip(*encoded, strict=True)))

    def _encode(self, rows: Tensor) -> Tensor:
        return self._encoder(rows)[0]


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, whose ten bits would make a label depend on the device and the batch size."""
    settings = torch.backends.cuda.matmul, torch.backends.cudnn.conv  # type: ignore[attr-defined]
    loose = [setting for setting in settings if setting.fp32_precision == "tf32"]
    for setting in loose:
        setting.fp32_precision = "ieee"
    try:
        yield
    finally:
        for setting in loose:
            setting.fp32_precision = "tf32"


def pick_device(name: str) -> torch.device:
    """`auto` is the GPU when there is one."""
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise UserError("torch finds no CUDA device here: use --device cpu")
    return torch.device("cpu")
