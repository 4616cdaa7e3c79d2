"""Teach the encoder the labels, one window at a time: fine-tuning, and SemiTime."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.nn.encoder import Encoder
from physiostream.model.nn.network import Network
from physiostream.training.augment.steps import Augment
from physiostream.training.data.corpus import UNLABELLED, Backdrops, Corpus, draw
from physiostream.training.loop import Run, fit
from physiostream.training.pretrain.losses import pair_head, relation_loss
from physiostream.training.recipe import Recipe
from physiostream.training.tune.head import CosineHead

_SURE = 0.9
_HEAD_WEIGHT = 0.2
_FEW = 0.08


def tune_encoder(run: Run, network: Network, corpus: Corpus, rows: Tensor, recipe: Recipe) -> None:
    """Train on `rows`. Those without a label serve SemiTime and the pseudo-labels."""
    plan, task, encoder = recipe.tune, recipe.task, network.encoder
    width, labelled = recipe.architecture.embedding, rows[corpus.labels[rows] != UNLABELLED]
    often = corpus.weights(labelled, plan.balance).cumsum(0)
    any_often = corpus.weights(rows).cumsum(0)
    own = [step | {"only": [plan.backdrop]} for step in plan.backdrop_augment]
    backdrops, steps = Backdrops(corpus, rows, recipe), Augment([*own, *plan.augment], task)
    spoil = Augment(plan.unfamiliar, task)
    head, relation = CosineHead(recipe), pair_head(width)
    few = math.ceil(_FEW * plan.batch)
    vague = rows[:0] if corpus.vague is None else rows[corpus.vague[rows] != UNLABELLED]
    module = nn.ModuleList([encoder, head, relation, *filter(None, [network.score])])
    module.to(run.device).train()
    if plan.mode == "projection":
        encoder.eval().requires_grad_(False).project.requires_grad_(True)

    def augment(windows: Tensor, labels: Tensor | None = None) -> Tensor:
        count, channels, _ = windows.shape
        labels = torch.full([count], UNLABELLED) if labels is None else labels
        return steps(windows, labels, backdrop=lambda: backdrops(count, 1, channels).to(run.device))

    def labelled_batch() -> tuple[Tensor, Tensor]:
        """Return windows, and their targets for the head."""
        batch = draw(labelled, often, plan.batch)
        if len(vague):
            batch = torch.cat([batch, vague[torch.randint(len(vague), [few])]])
        channels = plan.channels[int(torch.randint(len(plan.channels), ()))]
        windows, truth = corpus.windows(batch, channels).to(run.device), corpus.labels[batch]
        if spoil.steps:
            windows[:few], truth[:few] = spoil(windows[:few], truth[:few]), head.unfamiliar
        if corpus.vague is not None:
            truth = torch.where(
                truth == UNLABELLED, head.unfamiliar + 1 + corpus.vague[batch], truth
            )
        return augment(windows, truth), truth.to(run.device)

    def unlabelled() -> Tensor:
        return corpus.windows(draw(rows, any_often, plan.batch), 1).to(run.device)

    def loss() -> Tensor:
        windows, truth = labelled_batch()
        features = network.features(windows)
        total = head.errors(features[:, :width], truth).mean()
        if task.alarm and network.score:
            # Nobody says which channels show an alarm. The score learns it from the pooled ones.
            alarmed = (truth == task.classes.index(task.alarm)).float()
            target = alarmed.lerp(torch.full_like(alarmed, 0.5), plan.smoothing)
            total = _HEAD_WEIGHT * total + functional.binary_cross_entropy_with_logits(
                features[:, -1], target
            )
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
        # Batch norm's averages must be those of whole windows under the final weights.
        shape = -1, len(task.channels), task.window
        torch.optim.swa_utils.update_bn(
            (labelled_batch()[0].reshape(shape) for _ in range(40)), encoder
        )
    encoder.eval().requires_grad_(True)


def semitime_loss(
    encoder: Encoder, head: nn.Module, windows: Tensor, augment: Callable[[Tensor], Tensor]
) -> Tensor:
    """Tell whether a past half and a future half come from one window (Fan et al., 2021)."""
    half = windows.shape[2] // 2
    halves = torch.cat([augment(windows)[..., :half], augment(windows)[..., -half:]])
    past, future = encoder(halves)[0].chunk(2)
    return relation_loss(head, past, future, future.roll(1, 0))
