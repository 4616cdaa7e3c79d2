"""Run a bundle on a GPU.

A large batch goes in slices, so that one is copied while the one before is encoded. The encoder
and ANCR are each replayed as one CUDA graph. Context runs eagerly between them, once a batch,
because its steps depend on how the windows fall into tracks.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from physiostream.model.bundle import Bundle
from physiostream.model.readout import Readout
from physiostream.model.task import Floats

# Each bucket of batch sizes keeps its graph's memory, and `planes` needs a hundred times more.
SLICE = 2048
PLANES_SLICE = 32

Stage: TypeAlias = Callable[[Tensor], Sequence[Tensor]]
Replay: TypeAlias = Callable[[], None]


class Gpu:
    """All that needs CUDA itself."""

    def __init__(self) -> None:
        self.device = torch.device("cuda", torch.cuda.current_device())
        self._copies = torch.cuda.Stream()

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
        aside = torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            for _ in range(3):
                stage(rows)
        torch.cuda.current_stream().wait_stream(aside)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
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
        self._slice = PLANES_SLICE if bundle.network.sizes.spectrum == "planes" else SLICE
        self._network = network = copy.deepcopy(bundle.network).to(gpu.device).eval()
        self._encoder = Graphed(gpu, lambda windows: [network.features(windows)])
        readout = Readout(bundle, gpu.device)
        self._readouts = {on: Graphed(gpu, partial(readout, evidence=on)) for on in (False, True)}

    def __call__(
        self, windows: Floats, tracks: NDArray[np.int64], context: Floats, evidence: bool
    ) -> list[NDArray[Any]]:
        """Return the features, the embeddings, the context after them, and the readout."""
        gpu, size = self._gpu, self._slice
        with full_precision():
            parts = (gpu.upload(windows[at : at + size]) for at in range(0, len(windows), size))
            features = torch.cat([self._encoder(part)[0] for part in parts])
            state = gpu.upload(context) if context.size else features.new_zeros(context.shape)
            embeddings, state = self._network.embed(features, gpu.upload(tracks), state)
            read = [self._readouts[evidence](part) for part in embeddings.split(SLICE)]
        return gpu.download([features, embeddings, state, *map(torch.cat, zip(*read, strict=True))])


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, whose ten bits would make a label depend on the device and the batch size."""
    products = torch.backends.cuda.matmul
    was_tf32 = products.fp32_precision == "tf32"
    if was_tf32:
        products.allow_tf32 = False
    try:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield
    finally:
        if was_tf32:
            products.allow_tf32 = True
