"""Teach the encoder the labels, one window at a time: fine-tuning, and SemiTime."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.nn.encoder import Encoder
from physiostream.training.data.augmentations import Augment
from physiostream.training.data.corpus import UNLABELLED, Backdrops, Corpus, draw
from physiostream.training.loop import Run, fit
from physiostream.training.pretrain.losses import pair_head, relation_loss
from physiostream.training.recipe import Recipe

_SURE = 0.9


class CosineHead(nn.Module):
    """Class scores by angle alone, which is all that ANCR will see of an embedding."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.directions = nn.Parameter(torch.randn(width, classes))

    def forward(self, embeddings: Tensor) -> Tensor:
        return 12 * functional.normalize(embeddings) @ functional.normalize(self.directions, dim=0)


def tune_encoder(run: Run, encoder: Encoder, corpus: Corpus, rows: Tensor, recipe: Recipe) -> None:
    """Train on `rows`. Those without a label serve SemiTime and the pseudo-labels."""
    plan, width = recipe.tune, recipe.architecture.embedding
    labelled = rows[corpus.labels[rows] != UNLABELLED]
    often, any_often = (
        corpus.weights(labelled, plan.balance).cumsum(0),
        corpus.weights(rows).cumsum(0),
    )
    backdrops = Backdrops(corpus, rows, recipe)
    augment = partial(
        Augment(plan.augment, recipe.task.rate),
        backdrop=lambda: backdrops(plan.batch).to(run.device),
    )
    head, relation = CosineHead(width, len(recipe.task.classes)), pair_head(width)
    module = nn.ModuleList([encoder, head, relation]).to(run.device).train()
    if plan.mode == "projection":
        encoder.eval().requires_grad_(False).project.requires_grad_(True)

    def unlabelled() -> Tensor:
        return corpus.windows(draw(rows, any_often, plan.batch)).to(run.device)

    def loss() -> Tensor:
        batch = draw(labelled, often, plan.batch)
        scores = head(encoder(augment(corpus.windows(batch).to(run.device)))[0])
        truth = corpus.labels[batch].to(run.device)
        total = functional.cross_entropy(scores, truth, label_smoothing=plan.smoothing)
        if plan.mode == "semitime":
            total = total + semitime_loss(encoder, relation, unlabelled(), augment)
        if plan.pseudo_labels:
            windows = unlabelled()
            with torch.no_grad():
                sureness, guess = head(encoder(windows)[0]).softmax(1).max(1)
            errors = functional.cross_entropy(
                head(encoder(augment(windows))[0]), guess, reduction="none"
            )
            total = total + plan.pseudo_labels * (errors * (sureness > _SURE)).mean()
        return total

    fit(run, "tune", module, loss, plan)
    if plan.mode != "projection":
        # PretextBatch norm's averages must be those of whole windows under the final weights.
        batches = (corpus.windows(draw(labelled, often, plan.batch)) for _ in range(40))
        torch.optim.swa_utils.update_bn((augment(each.to(run.device)) for each in batches), encoder)
    encoder.eval().requires_grad_(True)


def semitime_loss(
    encoder: Encoder, head: nn.Module, windows: Tensor, augment: Callable[[Tensor], Tensor]
) -> Tensor:
    """Tell whether a past half and a future half come from one window (Fan et al., 2021)."""
    half = windows.shape[2] // 2
    halves = torch.cat([augment(windows)[..., :half], augment(windows)[..., -half:]])
    past, future = encoder(halves)[0].chunk(2)
    return relation_loss(head, past, future, future.roll(1, 0))
