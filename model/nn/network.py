"""Windows to unit-length embeddings: the encoder, then context where the model has it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.architecture import Architecture
from physiostream.model.nn.context import Context
from physiostream.model.nn.encoder import Encoder
from physiostream.model.task import Task


class Network(nn.Module):
    def __init__(self, task: Task, sizes: Architecture) -> None:
        super().__init__()
        self.sizes = sizes
        self.encoder = Encoder(task, sizes)
        self.context = Context(self.encoder.levels, sizes) if sizes.context else None
        self.context_size = sum(self.context.sizes) if self.context else 0

    def features(self, windows: Tensor) -> Tensor:
        """All that depends on one window alone: (batch, channels, samples) to (batch, n)."""
        embeddings, levels = self.encoder(windows)
        # The encoder learns to ignore a device's gain. Context gets the raw levels as well,
        # because against the stream's own averages they do tell something.
        return torch.cat([embeddings, levels], 1) if self.context else embeddings

    def embed(self, features: Tensor, tracks: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return unit-length embeddings, and `state` after these windows."""
        if self.context:
            features, state = self.context(features, tracks, state)
        return functional.normalize(features), state

    def forward(self, windows: Tensor, tracks: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.embed(self.features(windows), tracks, state)
