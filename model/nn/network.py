"""Windows to unit-length embeddings: the encoder, then context where the model has it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.architecture import Architecture
from physiostream.model.arrays import ArrayLibrary
from physiostream.model.bundle import Bundle
from physiostream.model.nn.context import Causal, Context, Trend
from physiostream.model.nn.encoder import Encoder
from physiostream.model.pooling import pooled_features
from physiostream.model.task import Task


class Network(nn.Module):
    def __init__(self, task: Task, sizes: Architecture) -> None:
        super().__init__()
        self.task, self.sizes = task, sizes
        self.encoder = Encoder(task, sizes)
        self.score = None
        if task.every_channel:
            self.score = nn.Sequential(nn.ReLU(), nn.Linear(sizes.embedding, 1))
        self.context: Causal | None = None
        if sizes.context:
            self.context = Trend(sizes) if self.score else Context(self.encoder.levels, sizes)

    @classmethod
    def of(cls, bundle: Bundle) -> "Network":
        network = cls(bundle.task, bundle.architecture)
        network.load_state_dict({name: torch.tensor(each) for name, each in bundle.weights.items()})
        return network.eval()

    def weights(self) -> dict[str, NDArray[Any]]:
        tensors = self.state_dict().items()
        return {name: each.cpu().contiguous().numpy().copy() for name, each in tensors}

    def encode(self, windows: Tensor) -> Tensor:
        """(batch, the task's channels, samples) to the embedding and what context also reads."""
        embeddings, levels = self.encoder(windows)
        if self.score:
            return torch.cat([embeddings, self.score(embeddings)], 1)
        # The encoder learns to ignore a device's gain. Context gets the raw levels as well,
        # because against the stream's own averages they do tell something.
        return torch.cat([embeddings, levels], 1) if self.context else embeddings

    def pool(self, windows: Tensor, encode: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """Return what `pooled_features` does, in torch."""
        top = self.sizes.top_channels if self.score else 0
        return pooled_features(windows, encode, top, torch_library(windows.device))

    def features(self, windows: Tensor) -> Tensor:
        """All that depends on one window alone: (batch, channels, samples) to (batch, n)."""
        return self.pool(windows, self.encode)[0]

    def embed(
        self, features: Tensor, tracks: Tensor, state: Tensor, step: int = 256
    ) -> tuple[Tensor, Tensor]:
        """Return unit-length embeddings, and `state` after these windows.

        `tracks` gives each window's row of `state`. A track's windows come in time order.
        """
        if self.context:
            features, state = self.context.along(features, tracks, state, step)
        return functional.normalize(features[:, : self.sizes.embedding]), state

    def forward(self, windows: Tensor, tracks: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.embed(self.features(windows), tracks, state)


def torch_library(device: torch.device) -> ArrayLibrary:
    put = partial(torch.tensor, device=device)
    return ArrayLibrary(torch, put, lambda rows: rows.sort().values, Tensor.detach)
