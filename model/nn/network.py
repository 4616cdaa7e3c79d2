"""Windows to unit-length embeddings: the encoder, then context where the model has it."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.architecture import Architecture
from physiostream.model.bundle import Bundle
from physiostream.model.nn.context import Context
from physiostream.model.nn.encoder import Encoder
from physiostream.model.task import Task


class Network(nn.Module):
    def __init__(self, task: Task, sizes: Architecture) -> None:
        super().__init__()
        self.task, self.sizes = task, sizes
        self.encoder = Encoder(task, sizes)
        self.context = Context(self.encoder.levels, sizes) if sizes.context else None

    @classmethod
    def of(cls, bundle: Bundle) -> "Network":
        network = cls(bundle.task, bundle.architecture)
        network.load_state_dict({name: torch.tensor(each) for name, each in bundle.weights.items()})
        return network.eval()

    def weights(self) -> dict[str, NDArray[Any]]:
        tensors = self.state_dict().items()
        return {name: each.cpu().contiguous().numpy().copy() for name, each in tensors}

    def features(self, windows: Tensor) -> Tensor:
        """All that depends on one window alone: (batch, channels, samples) to (batch, n)."""
        embeddings, levels = self.encoder(windows)
        # The encoder learns to ignore a device's gain. Context gets the raw levels as well,
        # because against the stream's own averages they do tell something.
        return torch.cat([embeddings, levels], 1) if self.context else embeddings

    def embed(
        self, features: Tensor, tracks: Tensor, state: Tensor, step: int = 256
    ) -> tuple[Tensor, Tensor]:
        """Return unit-length embeddings, and `state` after these windows.

        `tracks` gives each window's row of `state`. A track's windows come in time order.
        """
        if self.context:
            features, state = self.context.along(features, tracks, state, step)
        return functional.normalize(features), state

    def forward(self, windows: Tensor, tracks: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.embed(self.features(windows), tracks, state)
