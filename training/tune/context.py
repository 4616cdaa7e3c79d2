"""Train the context on streams as they come live: from any moment, through any device."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from physiostream.model.nn.network import Network
from physiostream.training.augment.steps import Augment
from physiostream.training.data.corpus import UNLABELLED, Backdrops, Corpus, draw
from physiostream.training.loop import Run, fit
from physiostream.training.recipe import ContextTuning, Recipe
from physiostream.training.tune.head import CosineHead

_SLICE = 128
_OPENING_CHANCE = 0.15
# An opening stretch of `lead_class` repeats a few windows many times, so each counts for little.
_OPENING_WEIGHT = 0.05
# A short stream's few windows count for more, and it begins in `lead_class` this much more often.
_START_WINDOWS, _START_WEIGHT, _START_LEAD = 10, 3.0, 8.0
_SPOILT_STRETCHES, _SPOILT_WINDOWS, _SPOILT_CHANCE = 400, 8, 0.12


@dataclass(frozen=True)
class Features:
    """The encoder's output for whole tracks: as recorded, then through each imitated device."""

    rows: Tensor
    values: Tensor
    """(1 + devices, rows, width), on the CPU."""
    unfamiliar: Tensor
    """(stretches, windows, width) that must get no label; none unless the recipe makes them."""


@torch.no_grad()
def encode(
    network: Network, corpus: Corpus, rows: Tensor, recipe: Recipe, device: torch.device
) -> Features:
    given = recipe.context.augment
    augment = Augment(recipe.tune.augment if given is None else given, recipe.task)
    network.to(device).eval()
    width = network.features(corpus.windows(rows[:1]).to(device)).shape[1]
    values = torch.empty(1 + recipe.context.devices, len(rows), width)
    seeds = torch.randint(2**31, (len(values), len(corpus.subjects)))
    counts = corpus.tracks[rows].unique_consecutive(return_counts=True)[1].tolist()
    parts = [part for run in torch.arange(len(rows)).split(counts) for part in run.split(_SLICE)]
    backdrops = Backdrops(corpus, rows, recipe)

    for part in tqdm(parts, "encoding", unit="batch", disable=None):
        windows, labels = corpus.windows(rows[part]), corpus.labels[rows[part]]
        backdrop = partial(backdrops, 1, *windows.shape[:2])
        for copy, seed in enumerate(seeds[:, corpus.tracks[rows[part[0]]]].tolist()):
            changed = augment.alike(windows, labels, seed, backdrop=backdrop) if copy else windows
            values[copy, part] = network.features(changed.to(device)).cpu()

    spoil = Augment(recipe.tune.unfamiliar, recipe.task)
    unfamiliar = torch.empty(_SPOILT_STRETCHES * bool(spoil.steps), _SPOILT_WINDOWS, width)
    for stretch, seed in zip(
        unfamiliar, torch.randint(2**31, [len(unfamiliar)]).tolist(), strict=True
    ):
        some = rows[torch.randint(len(rows), [_SPOILT_WINDOWS])]
        spoilt = spoil.alike(corpus.windows(some), corpus.labels[some], seed)
        stretch[:] = network.features(spoilt.to(device))
    return Features(rows, values, unfamiliar)


def embed(network: Network, corpus: Corpus, features: Features, device: torch.device) -> Tensor:
    """Return (1 + devices, rows, embedding), each track streamed from its start."""
    counts = corpus.tracks[features.rows].unique_consecutive(return_counts=True)[1].tolist()
    return torch.cat(
        [streamed(network, each, device) for each in features.values.split(counts, 1)], 1
    )


@torch.no_grad()
def streamed(network: Network, values: Tensor, device: torch.device) -> Tensor:
    """Return the embeddings of (streams, windows, width) features."""
    count, length, _ = values.shape
    fresh = torch.zeros(count, network.sizes.context_size, device=device)
    streams = torch.arange(count, device=device).repeat_interleave(length)
    embedded, _ = network.eval().embed(values.flatten(0, 1).to(device), streams, fresh)
    return embedded.view(count, length, network.sizes.embedding).cpu()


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
        # A bout takes in the unlabelled windows before it, which lead into it.
        known = self.labels[:-1] != UNLABELLED
        self.bout = functional.pad((known & (self.labels.diff() != 0)).cumsum(0), (1, 0))
        balance = 0.5 if plan.splice > 1 else 0
        weights = corpus.weights(rows[self.places], balance)
        leading = self.labels[self.places] == (UNLABELLED if opening is None else opening)
        brief = torch.tensor([data.starts_only for data in corpus.data])
        self.often = (weights * ~brief[corpus.tracks[rows[self.places]]]).cumsum(0)
        self.often_first = torch.where(leading, _START_LEAD * weights, weights).cumsum(0)

    def short_streams(self) -> list[Tensor]:
        """Return the places of the first few windows of `starts` streams."""
        firsts = draw(self.places, self.often_first, self.plan.starts)
        ends = torch.minimum(firsts + _START_WINDOWS, self.ends[self.track[firsts]])
        return list(map(torch.arange, firsts.tolist(), ends.tolist()))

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
        places = torch.arange(start, min(start + length, int(self.ends[track])))
        if not self.plan.shuffle:
            return places
        bouts = self.bout[places] - self.bout[start]
        return places[torch.rand(int(bouts[-1]) + 1)[bouts].argsort(stable=True)]


def tune_context(
    run: Run, network: Network, corpus: Corpus, features: Features, recipe: Recipe
) -> None:
    """Train `network.context` on the features of its frozen encoder."""
    plan, classes = recipe.context, recipe.task.classes
    opening = classes.index(plan.lead_class) if plan.lead_class else None
    sampler = StreamSampler(corpus, features.rows, plan, opening)
    head = CosineHead(recipe)
    assert network.context is not None
    module = nn.ModuleList([network.context, head]).to(run.device).train()
    counts = sampler.labels[sampler.places].bincount(minlength=len(classes))
    class_weights = functional.pad((counts.max() / counts) ** plan.balance, (0, 1), value=1)
    count = plan.batch + plan.starts
    fresh = torch.zeros(count, network.sizes.context_size, device=run.device)
    spread = features.values[0].std(0)

    def loss() -> Tensor:
        drawn = [sampler.stream() for _ in range(plan.batch)]
        stretches = [each for each, _ in drawn] + sampler.short_streams()
        places, lengths = torch.cat(stretches), torch.tensor([len(each) for each in stretches])
        streams = torch.repeat_interleave(lengths)
        along = torch.arange(len(places)) - (lengths.cumsum(0) - lengths)[streams]
        leads = torch.tensor([lead for _, lead in drawn] + [0] * plan.starts)
        inputs = features.values[torch.randint(len(features.values), (count,))[streams], places]
        truth = sampler.labels[places]
        if len(features.unfamiliar):
            # Some streams have a spoilt stretch, which must not mislead the windows after it.
            since = along - (lengths * (2 * torch.rand(count) - 1).relu()).long()[streams]
            lasting = torch.randint(1, 5 * _SPOILT_WINDOWS, [count]) * (
                torch.rand(count) < _SPOILT_CHANCE
            )
            spoilt = (since >= 0) & (since < lasting[streams])
            which = torch.randint(len(features.unfamiliar), [count])[streams[spoilt]]
            inputs[spoilt] = features.unfamiliar[which, since[spoilt] % _SPOILT_WINDOWS]
            truth[spoilt] = head.unfamiliar
        # Noise on each window, and an offset on each stream, keep it from knowing the subjects.
        noise = torch.randn_like(inputs) + torch.randn(count, len(spread))[streams]
        inputs = inputs + plan.noise * spread * noise
        embeddings, _ = network.embed(inputs.to(run.device), streams.to(run.device), fresh)
        weights = class_weights[truth] * (truth != UNLABELLED)
        weights[along < leads[streams]] *= _OPENING_WEIGHT
        weights[streams >= plan.batch] *= _START_WEIGHT
        errors = head.errors(embeddings, truth.clamp(min=0).to(run.device))
        return errors @ (weights / weights.sum().clamp(min=1)).to(run.device)

    fit(run, "context", module, loss, plan)
    network.eval()
