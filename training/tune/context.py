"""Train the context on streams as they come live: from any moment, through any device."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from physiostream.model.nn.network import Network
from physiostream.training.data.augmentations import Augment
from physiostream.training.data.corpus import UNLABELLED, Backdrops, Corpus, draw
from physiostream.training.loop import Run, fit
from physiostream.training.recipe import ContextTuning, Recipe
from physiostream.training.tune.encoder import CosineHead

_SLICE = 128
_OPENING_CHANCE = 0.15
# An opening stretch of `lead_class` repeats a few windows many times, so each counts for little.
_OPENING_WEIGHT = 0.05


@dataclass(frozen=True)
class Features:
    """The encoder's output for whole tracks: as recorded, then through each imitated device."""

    rows: Tensor
    values: Tensor
    """(1 + devices, rows, width), on the CPU."""


@torch.no_grad()
def encode(
    network: Network, corpus: Corpus, rows: Tensor, recipe: Recipe, device: torch.device
) -> Features:
    augment = Augment(recipe.context.augment, recipe.task.rate)
    network.to(device).eval()
    width = network.features(corpus.windows(rows[:1]).to(device)).shape[1]
    values = torch.empty(1 + recipe.context.devices, len(rows), width)
    seeds = torch.randint(2**31, (len(values), len(corpus.subjects)))
    counts = corpus.tracks[rows].unique_consecutive(return_counts=True)[1].tolist()
    parts = [part for run in torch.arange(len(rows)).split(counts) for part in run.split(_SLICE)]
    backdrops = Backdrops(corpus, rows, recipe)

    def through_device(windows: Tensor) -> Tensor:
        # As channels of one window, they all get the same draw.
        shape = (1, -1, windows.shape[2])
        changed = augment(
            windows.view(shape), backdrop=lambda: backdrops(1, *windows.shape[:2]).view(shape)
        )
        return changed.reshape(windows.shape)

    with torch.random.fork_rng([]):
        for part in tqdm(parts, "encoding", unit="batch", disable=None):
            windows = corpus.windows(rows[part])
            for copy, seed in enumerate(seeds[:, corpus.tracks[rows[part[0]]]].tolist()):
                torch.default_generator.manual_seed(seed)
                changed = through_device(windows) if copy else windows
                values[copy, part] = network.features(changed.to(device)).cpu()
    return Features(rows, values)


@torch.no_grad()
def embed(network: Network, corpus: Corpus, features: Features, device: torch.device) -> Tensor:
    """Return (1 + devices, rows, embedding), each track streamed from its start."""
    counts = corpus.tracks[features.rows].unique_consecutive(return_counts=True)[1].tolist()
    copies = len(features.values)
    fresh = torch.zeros(copies, network.sizes.context_size, device=device)
    embeddings = []
    for track in features.values.split(counts, 1):
        streams = torch.arange(copies, device=device).repeat_interleave(track.shape[1])
        embedded, _ = network.eval().embed(track.flatten(0, 1).to(device), streams, fresh)
        embeddings.append(embedded.unflatten(0, (copies, -1)).cpu())
    return torch.cat(embeddings, 1)


class StreamSampler:
    """Draws streams as places in `rows`, which hold whole tracks."""

    def __init__(
        self, corpus: Corpus, rows: Tensor, plan: ContextTuning, opening: int | None
    ) -> None:
        self.plan, self.opening, self.labels = plan, opening, corpus.labels[rows]
        _, self.track, counts = corpus.tracks[rows].unique_consecutive(True, True)
        self.ends = counts.cumsum(0)
        self.starts = self.ends - counts
        self.places = (self.labels != UNLABELLED).nonzero()[:, 0]
        balance = 0.5 if plan.splice > 1 else 0
        self.often = corpus.weights(rows[self.places], balance).cumsum(0)

    def stream(self) -> tuple[Tensor, int]:
        """Return the places of one stream's windows, and how many open it as `lead_class`."""
        pieces = int(torch.randint(self.plan.splice, ())) + 1
        stretches = [self._stretch(int(each)) for each in draw(self.places, self.often, pieces)]
        places = torch.cat(stretches)
        if self.opening is None or torch.rand(()) > _OPENING_CHANCE:
            return places, 0
        track = self.track[places[0]]
        own = ((self.track == track) & (self.labels == self.opening)).nonzero()[:, 0]
        if not len(own):
            return places, 0
        count = int(self.plan.lead_windows * (0.2 + torch.rand(())).clamp(max=1))
        night = torch.arange(int(self.starts[track]), int(self.ends[track]))[: self.plan.length]
        return torch.cat([own[torch.arange(count) % len(own)], night]), count

    def _stretch(self, around: int) -> Tensor:
        length = 1 + int(self.plan.length * torch.rand(()).sqrt())
        start = around - int(torch.randint(length, ()))
        track = self.track[around]
        start = max(start, int(self.starts[track]))
        return torch.arange(start, min(start + length, int(self.ends[track])))


def tune_context(
    run: Run, network: Network, corpus: Corpus, features: Features, recipe: Recipe
) -> None:
    """Train `network.context` on the features of its frozen encoder."""
    plan, classes = recipe.context, recipe.task.classes
    opening = classes.index(plan.lead_class) if plan.lead_class else None
    sampler = StreamSampler(corpus, features.rows, plan, opening)
    head = CosineHead(recipe.architecture.embedding, len(classes))
    assert network.context is not None
    module = nn.ModuleList([network.context, head]).to(run.device).train()
    counts = sampler.labels[sampler.places].bincount(minlength=len(classes))
    class_weights = (counts.max() / counts) ** plan.balance
    fresh = torch.zeros(plan.batch, network.sizes.context_size, device=run.device)
    spread = features.values[0].std(0)

    def loss() -> Tensor:
        drawn = [sampler.stream() for _ in range(plan.batch)]
        places = torch.cat([each for each, _ in drawn])
        streams = torch.repeat_interleave(torch.tensor([len(each) for each, _ in drawn]))
        in_opening = torch.cat([torch.arange(len(each)) < count for each, count in drawn])
        copies = torch.randint(len(features.values), (plan.batch,))[streams]
        inputs = features.values[copies, places]
        # Noise on each window, and an offset on each stream, keep it from knowing the subjects.
        noise = torch.randn_like(inputs) + torch.randn(plan.batch, len(spread))[streams]
        inputs = inputs + plan.noise * spread * noise
        embeddings, _ = network.embed(inputs.to(run.device), streams.to(run.device), fresh)
        truth = sampler.labels[places]
        weights = (
            class_weights[truth]
            * (truth != UNLABELLED)
            * torch.where(in_opening, _OPENING_WEIGHT, 1)
        )
        errors = functional.cross_entropy(
            head(embeddings),
            truth.clamp(min=0).to(run.device),
            reduction="none",
            label_smoothing=recipe.tune.smoothing,
        )
        return errors @ (weights / weights.sum().clamp(min=1)).to(run.device)

    fit(run, "context", module, loss, plan)
    network.eval()
