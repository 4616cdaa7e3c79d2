"""Tune a whole bundle on a little data, which may be one recording and may lack some classes.

The network learns to bring the new windows to their classes' atoms. The atoms and the calibration
stay, and so does what the bundle makes of other devices, as far as augmentations imitate them.
"""

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from physiostream.model.bundle import Bundle
from physiostream.model.nn.network import Network
from physiostream.training.augment.steps import Augment
from physiostream.training.data.corpus import UNLABELLED, Backdrops, Corpus
from physiostream.training.loop import Run, fit
from physiostream.training.recipe import Recipe
from physiostream.training.tune.context import StreamSampler
from physiostream.training.tune.head import SHARPNESS

_SPOILT = 8


def adapt(run: Run, base: Bundle, corpus: Corpus, rows: Tensor, recipe: Recipe) -> Network:
    plan, task, device = recipe.adapt, recipe.task, run.device
    # Batch norm keeps its averages, which one person's windows would only spoil.
    network, teacher = Network.of(base).to(device), Network.of(base).to(device)
    atoms, owners = torch.tensor(base.dictionary.atoms), torch.tensor(base.dictionary.classes)
    sums = torch.zeros(len(task.classes), atoms.shape[1]).index_add(0, owners, atoms)
    centres = functional.normalize(sums).to(device)
    sampler = StreamSampler(corpus, rows, replace(recipe.context, length=plan.length), None)
    augment, spoil = Augment(recipe.tune.augment, task), Augment(recipe.tune.unfamiliar, task)
    backdrops = Backdrops(corpus, rows, recipe)
    fresh = torch.zeros(plan.batch + 1, base.architecture.context_size, device=device)

    def loss() -> Tensor:
        stretches = [rows[sampler.stream()[0]] for _ in range(plan.batch)]
        streams = torch.repeat_interleave(torch.tensor([len(each) for each in stretches]))
        batch = torch.cat(stretches)
        windows, truth = corpus.windows(batch), corpus.labels[batch]
        embeddings, _ = network(windows.to(device), streams.to(device), fresh)
        error = functional.cross_entropy(
            SHARPNESS * embeddings @ centres.T,
            truth.to(device),
            ignore_index=UNLABELLED,
            label_smoothing=recipe.tune.smoothing,
            reduction="sum",
        ) / len(batch)
        others = torch.cat(
            [
                augment(
                    windows, truth, backdrop=lambda: backdrops(len(batch), 1, windows.shape[1])
                ),
                spoil(windows[:_SPOILT], truth[:_SPOILT]),
            ]
        ).to(device)
        streams = functional.pad(streams, (0, len(others) - len(batch)), value=plan.batch).to(
            device
        )
        with torch.no_grad():
            before, _ = teacher(others, streams, fresh)
        drift: Tensor = (network(others, streams, fresh)[0] - before).square().sum(1).mean()
        return error + plan.anchor * drift

    fit(run, "adapt", network, loss, plan)
    return network.cpu()
