"""Contrastive losses. Each takes (batch, width) anchors and their positives, and a temperature.

The negatives of a pair are the batch's other pairs, and similarity is the cosine.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

TRIPLET_MARGIN = 0.5


def nt_xent(anchors: Tensor, positives: Tensor, temperature: float) -> Tensor:
    """Each of the 2N embeddings picks its partner from the other 2N - 1."""
    both = torch.cat([anchors, positives])
    itself = torch.eye(len(both), dtype=torch.bool, device=both.device)
    scores = (_cosines(both, both) / temperature).masked_fill(itself, -torch.inf)
    return functional.cross_entropy(scores, _places(both).roll(len(anchors)))


def info_nce(anchors: Tensor, positives: Tensor, temperature: float) -> Tensor:
    """Each anchor picks its positive from the N positives."""
    return functional.cross_entropy(_cosines(anchors, positives) / temperature, _places(anchors))


def nce(anchors: Tensor, positives: Tensor, temperature: float) -> Tensor:
    """Logistic: is this the positive, or the one noise sample?"""
    scores = _cosines(anchors, positives) / temperature
    noise = scores.roll(1, 1).diagonal()
    return (functional.softplus(-scores.diagonal()) + functional.softplus(noise)).mean()


def triplet(anchors: Tensor, positives: Tensor, temperature: float) -> Tensor:
    """Each negative should be less similar than the positive by a margin. No temperature."""
    scores = _cosines(anchors, positives)
    hinges = (scores - scores.diagonal()[:, None] + TRIPLET_MARGIN).relu()
    return (hinges.sum() - hinges.trace()) / (len(scores) * (len(scores) - 1))


LOSSES: dict[str, Callable[[Tensor, Tensor, float], Tensor]] = {
    loss.__name__: loss for loss in (nt_xent, info_nce, nce, triplet)
}


def pair_head(width: int) -> nn.Module:
    """SemiTime's head, which says whether two embeddings are related."""
    return nn.Sequential(
        nn.Linear(2 * width, 256), nn.BatchNorm1d(256), nn.LeakyReLU(), nn.Linear(256, 1)
    )


def relation_loss(head: nn.Module, anchors: Tensor, related: Tensor, others: Tensor) -> Tensor:
    """Binary cross-entropy of `head` over as many related pairs as unrelated ones."""
    pairs = torch.cat([anchors.repeat(2, 1), torch.cat([related, others])], 1)
    truth = (_places(pairs) < len(anchors)).float()
    return functional.binary_cross_entropy_with_logits(head(pairs)[:, 0], truth)


def _cosines(left: Tensor, right: Tensor) -> Tensor:
    return functional.normalize(left) @ functional.normalize(right).T


def _places(rows: Tensor) -> Tensor:
    return torch.arange(len(rows), device=rows.device)
