"""Pretext tasks: what an encoder learns without labels. Each maps a `PretextBatch` to a loss.

The first two are MBMVCRL's. The rest are those of the review by Liu, Alavi, Li and Zhang (2023).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.nn.encoder import Encoder
from physiostream.training.augment.steps import Augment
from physiostream.training.data.corpus import Corpus
from physiostream.training.pretrain.losses import LOSSES, pair_head, relation_loss
from physiostream.training.recipe import Pretraining


class Heads(nn.Module):
    """All that the pretext tasks learn besides the encoder. None of it is kept."""

    def __init__(self, view_widths: dict[str, int], embedding: int, plan: Pretraining) -> None:
        super().__init__()
        width, views = plan.transformer_width, view_widths.items()
        layer = nn.TransformerEncoderLayer(
            width, 4, 2 * width, 0.0, batch_first=True, norm_first=True
        )
        self.transformer = nn.TransformerEncoder(
            layer, plan.transformer_layers, enable_nested_tensor=False
        )
        self.token = nn.Parameter(torch.randn(1, 1, width))
        self.enter = nn.ModuleDict({view: nn.Linear(n, width) for view, n in views})
        self.predict = nn.ModuleDict({view: nn.Linear(width, plan.ahead * n) for view, n in views})
        self.contrast = nn.ModuleDict({view: _projection(width) for view in view_widths})
        self.mapping = _projection(embedding)
        self.neighbour, self.trial = pair_head(embedding), pair_head(embedding)
        self.kind = nn.Linear(embedding, 1 + len(plan.strong))

    def summary(self, view: str, steps: Tensor) -> Tensor:
        """Sum up (batch, steps, width) features in a context token."""
        tokens = torch.cat([self.token.expand(len(steps), -1, -1), self.enter[view](steps)], 1)
        summed: Tensor = self.transformer(tokens)[:, 0]
        return summed


@dataclass
class PretextBatch:
    """Some rows of the corpus. What several tasks need is computed once."""

    encoder: Encoder
    heads: Heads
    corpus: Corpus
    rows: Tensor
    weak: Augment
    strong: Augment
    plan: Pretraining
    choice: int = 0
    """Picks the channel, where the encoder reads each alone."""

    def windows(self, rows: Tensor) -> Tensor:
        return self.corpus.encoder_inputs(rows, self.choice).to(self.heads.token.device)

    def augmented(self, augment: Augment, rows: Tensor) -> Tensor:
        return augment(
            self.windows(rows), neighbours=lambda: self.windows(self.corpus.neighbours(rows))
        )

    @cached_property
    def pair(self) -> tuple[dict[str, list[Tensor]], Tensor]:
        """The encoder's sequences for the weak augmentations, then for the strong ones."""
        both = [self.augmented(augment, self.rows) for augment in (self.weak, self.strong)]
        return self.encoder.sequences(torch.cat(both))

    @cached_property
    def splits(self) -> dict[str, tuple[Tensor, Tensor]]:
        """For each view: the context token up to a random time, and the steps after it."""
        splits = {}
        for view, sequences in self.pair[0].items():
            steps = functional.normalize(torch.cat(sequences, 3)[:, :, 0].mT, dim=2)
            ahead = min(self.plan.ahead, steps.shape[1] // 2)
            now = int(torch.randint(steps.shape[1] - ahead, ())) + 1
            splits[view] = self.heads.summary(view, steps[:, :now]), steps[:, now : now + ahead]
        return splits

    def over_views(self, loss: Callable[[str, Tensor, Tensor], Tensor]) -> Tensor:
        weights = {"time": 1.0, "spectral": self.plan.spectral_weight}
        each = [weights[view] * loss(view, *split) for view, split in self.splits.items()]
        return torch.stack(each).sum()

    def contrast(self, both: Tensor) -> Tensor:
        weak, strong = both.chunk(2)
        return LOSSES[self.plan.loss](weak, strong, self.plan.temperature)

    def relate(self, head: nn.Module, related: Tensor, others: Tensor) -> Tensor:
        windows = self.augmented(self.weak, torch.cat([self.rows, related, others]))
        anchors, near, far = self.encoder(windows)[0].chunk(3)
        return relation_loss(head, anchors, near, far)


def cross_prediction(batch: PretextBatch) -> Tensor:
    """Each augmentation's past picks out the other augmentation's future."""
    return _prediction(batch, swap=True)


def contextual_contrast(batch: PretextBatch) -> Tensor:
    """The two augmentations' context tokens pick out each other."""
    return batch.over_views(
        lambda view, token, _: batch.contrast(batch.heads.contrast[view](token))
    )


def contrastive_mapping(batch: PretextBatch) -> Tensor:
    """The two augmentations' embeddings pick out each other."""
    embeddings = batch.encoder.project(batch.encoder.pool(*batch.pair))
    return batch.contrast(batch.heads.mapping(embeddings))


def predictive_coding(batch: PretextBatch) -> Tensor:
    """A window's past picks out its own future."""
    return _prediction(batch, swap=False)


def neighbour_detection(batch: PretextBatch) -> Tensor:
    """Are two windows next to each other, or from anywhere?"""
    beside = batch.corpus.neighbours(batch.rows)
    return batch.relate(batch.heads.neighbour, beside, batch.rows.roll(1))


def trial_discrimination(batch: PretextBatch) -> Tensor:
    """Are two windows from the same recording?"""
    same, other = batch.corpus.same_and_other_track(batch.rows)
    return batch.relate(batch.heads.trial, same, other)


def augmentation_recognition(batch: PretextBatch) -> Tensor:
    """Which one of the strong augmentations was applied, if any?"""
    choices = [batch.strong.only(at) for at in range(-1, len(batch.strong.steps))]
    groups = list(zip(choices, batch.rows.tensor_split(len(choices)), strict=True))
    windows = torch.cat([batch.augmented(choice, rows) for choice, rows in groups if len(rows)])
    kinds = torch.repeat_interleave(torch.tensor([len(rows) for _, rows in groups]))
    scores = batch.heads.kind(batch.encoder(windows)[0])
    return functional.cross_entropy(scores, kinds.to(scores.device))


PRETEXTS: dict[str, Callable[[PretextBatch], Tensor]] = {
    task.__name__: task
    for task in (
        cross_prediction,
        contextual_contrast,
        contrastive_mapping,
        predictive_coding,
        neighbour_detection,
        trial_discrimination,
        augmentation_recognition,
    )
}


def _prediction(batch: PretextBatch, *, swap: bool) -> Tensor:
    def loss(view: str, tokens: Tensor, future: Tensor) -> Tensor:
        count, ahead = len(tokens) // 2, future.shape[1]
        guesses = batch.heads.predict[view](tokens).view(2, count, batch.plan.ahead, -1)
        futures = future.reshape(2, count, ahead, -1).roll(int(swap), 0)
        # InfoNCE across the batch, for each direction and each step ahead.
        scores = torch.einsum("dawf,dbwf->dwab", guesses[:, :, :ahead], futures)
        return -2 * scores.log_softmax(3).diagonal(dim1=2, dim2=3).mean()

    return batch.over_views(loss)


def _projection(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(width, 2 * width),
        nn.BatchNorm1d(2 * width),
        nn.ReLU(),
        nn.Linear(2 * width, width),
    )
