"""Pretrain an encoder on a recipe's pretext tasks. No label is read."""

import math

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from physiostream.model.errors import UserError
from physiostream.model.nn.encoder import Encoder
from physiostream.training.augment.steps import Augment
from physiostream.training.data.corpus import Corpus, draw
from physiostream.training.loop import Run, fit
from physiostream.training.pretrain.losses import LOSSES
from physiostream.training.pretrain.pretexts import PRETEXTS, Heads, PretextBatch
from physiostream.training.pretrain.pretrained import Pretrained
from physiostream.training.recipe import Recipe


def check_toolbox(recipe: Recipe) -> None:
    """Refuse a misspelt name or an unfit size before any data is read."""
    plan = recipe.pretrain
    for kind, names, known in (("pretext", plan.pretexts, PRETEXTS), ("loss", [plan.loss], LOSSES)):
        if unknown := sorted({*names} - {*known}):
            raise UserError(f"no {kind} {unknown[0]!r}: there are {', '.join(known)}")
    if not any(plan.pretexts.values()):
        raise UserError("[pretrain] needs a pretext with a weight above 0")
    windows = torch.randn(2, len(recipe.task.channels), recipe.task.window)
    try:
        for steps in (plan.weak, plan.strong):
            Augment(steps, recipe.task)(windows, neighbours=lambda: windows)
        tune = recipe.tune
        backdrop = {"backdrop": lambda: windows} if tune.backdrop else {}
        steps = (
            *tune.augment,
            *tune.backdrop_augment,
            *tune.unfamiliar,
            *(recipe.context.augment or ()),
        )
        Augment(steps, recipe.task)(windows, torch.zeros(2, dtype=torch.long), **backdrop)
        halved = windows[..., : windows.shape[2] // (1 + (recipe.tune.mode == "semitime"))]
        Encoder(recipe.task, recipe.architecture)(halved)
    except RuntimeError as error:
        raise UserError(
            f"the recipe does not fit windows of {recipe.task.window} samples, or with semitime "
            f"their halves ({error}): lower stride, pools or n_fft in [architecture]"
        ) from None


def pretrain(run: Run, recipe: Recipe, corpus: Corpus, subjects: tuple[str, ...]) -> Pretrained:
    torch.manual_seed(recipe.seed)
    plan, sizes, rows = recipe.pretrain, recipe.architecture, corpus.rows_of(subjects)
    if not len(rows):
        raise UserError("the training subjects have no usable window: check --channel and --unit")
    if plan.epochs:
        plan = replace(plan, steps=math.ceil(plan.epochs * len(rows) / plan.batch))
    encoder = Encoder(recipe.task, sizes)
    widths = {"time": sizes.widths[-1], "spectral": sizes.spectral_width}
    heads = Heads(widths, sizes.embedding, plan)
    module = nn.ModuleList([encoder, heads]).to(run.device).train()
    weak, strong = Augment(plan.weak, recipe.task), Augment(plan.strong, recipe.task)
    often = corpus.weights(rows).cumsum(0)

    def loss() -> Tensor:
        drawn, choice = draw(rows, often, plan.batch), int(torch.randint(2**16, ()))
        batch = PretextBatch(encoder, heads, corpus, drawn, weak, strong, plan, choice)
        tasks = [weight * PRETEXTS[name](batch) for name, weight in plan.pretexts.items() if weight]
        return torch.stack(tasks).sum()

    fit(run, "pretrain", module, loss, plan)
    batches = [draw(rows, often, 128) for _ in range(32)]
    _fit_projection(
        encoder, [corpus.encoder_inputs(batch, n).to(run.device) for n, batch in enumerate(batches)]
    )
    weights = {name: value.cpu().contiguous() for name, value in encoder.state_dict().items()}
    return Pretrained(recipe.task, sizes, weights, subjects)


@torch.no_grad()
def _fit_projection(encoder: Encoder, batches: list[Tensor]) -> None:
    """Project on the features' principal components, so the frozen encoder gives embeddings."""
    torch.optim.swa_utils.update_bn(batches, encoder)
    encoder.eval()
    features = torch.cat([encoder.pool(*encoder.sequences(batch)) for batch in batches])
    components = torch.linalg.eigh(features.T.cov()).eigenvectors.flip(1).T
    weight = encoder.project.weight.zero_()
    weight[: len(components)] = components[: len(weight)]
    encoder.project.bias.copy_(-weight @ features.mean(0))
