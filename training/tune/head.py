"""The loss that shapes embeddings for ANCR. Its weights are thrown away after training."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from physiostream.training.recipe import Recipe

SHARPNESS = 12
# In cosines: how much further than classes from each other unfamiliar windows must lie from all.
_MARGIN = 0.5
_NEVER = -1e4


class CosineHead(nn.Module):
    """Class scores by angle alone, which is all that ANCR will see of an embedding.

    Unfamiliar windows are one more class, which gets no atoms, so that ANCR cannot rebuild them.
    A target is a place among the classes, then that one, and then the recipe's `either`.
    """

    meanings: Tensor

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        names = [*recipe.task.classes, None]
        groups = [*([name] for name in names), *recipe.tune.either.values()]
        meanings = torch.tensor([[name in each for name in names] for each in groups])
        self.register_buffer("meanings", meanings, persistent=False)
        self.unfamiliar, self._smoothing = len(names) - 1, recipe.tune.smoothing
        scored = self.unfamiliar + bool(recipe.tune.unfamiliar)
        self.directions = nn.Parameter(torch.randn(recipe.architecture.embedding, scored))

    def forward(self, embeddings: Tensor) -> Tensor:
        directions = functional.normalize(self.directions, dim=0)
        return SHARPNESS * functional.normalize(embeddings) @ directions

    def errors(self, embeddings: Tensor, targets: Tensor) -> Tensor:
        """Return each window's cross-entropy."""
        scores, spoilt = self(embeddings), targets == self.unfamiliar
        handicap = SHARPNESS * _MARGIN * torch.where(spoilt, -1, 1)[:, None]
        scores = scores + handicap * self.meanings[self.unfamiliar, : scores.shape[1]]
        logs = scores.log_softmax(1)
        right = logs.masked_fill(~self.meanings[targets, : scores.shape[1]], _NEVER).logsumexp(1)
        errors: Tensor = -right.lerp(logs[:, : self.unfamiliar].mean(1), self._smoothing * ~spoilt)
        return errors
