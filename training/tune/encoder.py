"""Teach the encoder the labels, one window at a time: fine-tuning, and SemiTime."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.nn.encoder import Encoder
from physiostream.model.nn.network import Network
from physiostream.training.data.augmentations import Augment
from physiostream.training.data.corpus import UNLABELLED, Backdrops, Corpus, draw
from physiostream.training.loop import Run, fit
from physiostream.training.pretrain.losses import pair_head, relation_loss
from physiostream.training.recipe import Recipe

_SURE = 0.9
_HEAD_WEIGHT = 0.2


class CosineHead(nn.Module):
    """Class scores by angle alone, which is all that ANCR will see of an embedding."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.directions = nn.Parameter(torch.randn(width, classes))

    def forward(self, embeddings: Tensor) -> Tensor:
        return 12 * functional.normalize(embeddings) @ functional.normalize(self.directions, dim=0)


def tune_encoder(run: Run, network: Network, corpus: Corpus, rows: Tensor, recipe: Recipe) -> None:
    """Train on `rows`. Those without a label serve SemiTime and the pseudo-labels."""
    plan, task, encoder = recipe.tune, recipe.task, network.encoder
    width, labelled = recipe.architecture.embedding, rows[corpus.labels[rows] != UNLABELLED]
    often = corpus.weights(labelled, plan.balance).cumsum(0)
    any_often = corpus.weights(rows).cumsum(0)
    backdrops, steps = Backdrops(corpus, rows, recipe), Augment(plan.augment, task.rate)
    head, relation = CosineHead(width, len(task.classes)), pair_head(width)
    module = nn.ModuleList([encoder, head, relation, *filter(None, [network.score])])
    module.to(run.device).train()
    if plan.mode == "projection":
        encoder.eval().requires_grad_(False).project.requires_grad_(True)

    def augment(windows: Tensor) -> Tensor:
        count, channels, _ = windows.shape
        return steps(windows, backdrop=lambda: backdrops(count, 1, channels).to(run.device))

    def labelled_batch() -> tuple[Tensor, Tensor]:
        batch = draw(labelled, often, plan.batch)
        channels = plan.channels[int(torch.randint(len(plan.channels), ()))]
        windows, truth = corpus.windows(batch, channels).to(run.device), corpus.labels[batch]
        return augment(backdrops.disturb(windows, truth)), truth.to(run.device)

    def unlabelled() -> Tensor:
        return corpus.windows(draw(rows, any_often, plan.batch), 1).to(run.device)

    def loss() -> Tensor:
        windows, truth = labelled_batch()
        features = network.features(windows)
        scores = head(features[:, :width])
        total = functional.cross_entropy(scores, truth, label_smoothing=plan.smoothing)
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
