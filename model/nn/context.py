"""Causal context: decaying averages of a stream's earlier windows inform each embedding.

Each average has a learnt gate that says how much a window counts in it, so one can follow, say,
the sleep so far and pass over hours of wake. The recurrence is linear, so a whole night takes a
few vector steps, and a batch with one window a stream takes one.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.architecture import Architecture


@dataclass(frozen=True)
class Runs:
    """Where each track lies in a batch that is sorted by track."""

    tracks: Tensor
    """The tracks that have windows."""
    first: Tensor
    last: Tensor
    place: Tensor
    """For each window, how many of its track come before it."""
    longest: int

    @classmethod
    def of(cls, sorted_tracks: Tensor) -> "Runs":
        tracks, counts = torch.unique_consecutive(sorted_tracks, return_counts=True)
        ends = counts.cumsum(0)
        first = ends - counts
        rows = torch.arange(len(sorted_tracks), device=sorted_tracks.device)
        return cls(
            tracks, first, ends - 1, rows - first.repeat_interleave(counts), int(counts.max())
        )


def decayed_sums(terms: Tensor, decay: Tensor, before: Tensor, runs: Runs) -> Tensor:
    """Return `sum[t] = decay * sum[t - 1] + terms[t]` along each run, starting from `before`.

    `terms` is (windows, averages, width), `decay` (averages, 1), `before` (runs, averages, width).
    Each step doubles how far back the sums reach.
    """
    sums, reach = terms.index_add(0, runs.first, decay * before), 1
    while reach < runs.longest:
        # Shares too small to count would become denormal numbers, which are slow.
        left = functional.threshold(decay**reach, 1e-10, 0.0)
        carried = (runs.place >= reach)[:, None, None] * left
        sums = torch.addcmul(sums, carried, sums.roll(reach, 0))
        reach *= 2
    return sums


class Memory(nn.Module):
    """One layer: a window's features, set against gated averages of the features so far."""

    decay: Tensor

    def __init__(self, width: int, horizons: tuple[float, ...]) -> None:
        super().__init__()
        self.shape = (len(horizons), width + 1)
        self.size = len(horizons) * (width + 1)
        self.register_buffer("decay", 1 - 1 / torch.tensor(horizons)[:, None], persistent=False)
        self.gates = nn.Linear(width, len(horizons))
        self.mix = nn.Sequential(
            nn.Linear(width + self.size, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )

    def forward(self, features: Tensor, state: Tensor, runs: Runs) -> tuple[Tensor, Tensor]:
        share = 1 - self.decay
        weights = torch.sigmoid(self.gates(features))[:, :, None] * share
        terms = weights * functional.pad(features, (0, 1), value=1.0)[:, None]
        sums = decayed_sums(terms, self.decay, state.unflatten(1, self.shape), runs)
        totals, mass = sums.split([self.shape[1] - 1, 1], 2)
        # An average that has seen little shrinks to zero, and its mass says so.
        mass = mass + 0.1 * share
        seen = torch.cat([features, (totals / mass).flatten(1), mass.sqrt().flatten(1)], 1)
        return features + self.mix(seen), sums[runs.last].flatten(1)


class Context(nn.Module):
    """Layers of `Memory` between the encoder and the embedding that ANCR sees."""

    def __init__(self, levels: int, sizes: Architecture) -> None:
        super().__init__()
        width = sizes.context_width
        self.norm = nn.BatchNorm1d(sizes.embedding + levels)
        self.narrow = nn.Linear(sizes.embedding + levels, width)
        layers = [Memory(width, horizons) for horizons in sizes.context]
        self.layers = nn.ModuleList(layers)
        self.sizes = [layer.size for layer in layers]
        self.widen = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, sizes.embedding)
        )

    def forward(self, features: Tensor, tracks: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return (windows, embedding) and the new (tracks, size) state.

        `tracks` gives each window's row of `state`. A track's windows come in time order.
        """
        tracks, order = torch.sort(tracks, stable=True)
        runs = Runs.of(tracks)
        hidden, after = self.narrow(self.norm(features))[order], []
        for layer, before in zip(self.layers, state[runs.tracks].split(self.sizes, 1), strict=True):
            hidden, sums = layer(hidden, before, runs)
            after.append(sums)
        embeddings = self.widen(torch.empty_like(hidden).index_copy(0, order, hidden))
        return embeddings, state.index_copy(0, runs.tracks, torch.cat(after, 1))
