"""Causal context: decaying averages of a stream's earlier windows inform each embedding.

Each average has a learnt gate that says how much a window counts in it, so one can follow, say,
the sleep so far and pass over hours of wake. The recurrence is linear, so for any mix of tracks in
a batch it is one matrix product, with no step that depends on a value.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.architecture import Architecture

# A lag at which every average has decayed to nothing.
_NEVER = 1e9
# In log-odds: the alarm's score for plain background, and how far above that a plain alarm lies.
_CALM, _SPAN = -3.0, 7.0
_OWN_SHARE = 0.03


def lags(tracks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Say how the rows of a batch follow each other, given each row's track.

    Return how many windows each row lies after each other, which is `_NEVER` for a later row or
    another track's; each row's count within its track, from 1; and its track's last row.
    """
    rows = torch.ones_like(tracks).cumsum(0).float()
    same = (tracks[:, None] == tracks).float()
    reaches = same * (rows[:, None] >= rows).float()
    counts = reaches.sum(1)
    between = (counts[:, None] - counts) * reaches + (1 - reaches) * _NEVER
    return between, counts, (same * rows).amax(1).long() - 1


def decayed_sums(
    terms: Tensor, decay: Tensor, before: Tensor, between: Tensor, counts: Tensor
) -> Tensor:
    """Return `sum[t] = decay * sum[t - 1] + terms[t]` along each track, starting from `before`.

    `terms` and `before` are (windows, averages, width), and `decay` is (averages, 1).
    """
    rate = decay.clamp(min=1e-10).log()
    # Shares too small to count would become denormal numbers, which are slow.
    shares = (rate[:, :, None] * between).clamp(min=-30).exp().sub(1e-12).relu()
    carried = (rate * counts[:, None, None]).clamp(min=-30).exp() * before
    return (shares @ terms.transpose(0, 1)).transpose(0, 1) + carried


class ContextLayer(nn.Module):
    """A window's features, set against gated averages of the features so far."""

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

    def forward(
        self, features: Tensor, before: Tensor, between: Tensor, counts: Tensor
    ) -> tuple[Tensor, Tensor]:
        share = 1 - self.decay
        weights = torch.sigmoid(self.gates(features))[:, :, None] * share
        terms = weights * functional.pad(features, (0, 1), value=1.0)[:, None]
        # Zero times NaN is NaN, so one window that overflowed would spoil every other track.
        terms = torch.where(terms.abs() < 1e30, terms, 0.0)
        sums = decayed_sums(terms, self.decay, before.unflatten(1, self.shape), between, counts)
        totals, mass = sums.split([self.shape[1] - 1, 1], 2)
        # An average that has seen little shrinks to zero, and its mass says so.
        mass = mass + 0.1 * share
        seen = torch.cat([features, (totals / mass).flatten(1), mass.sqrt().flatten(1)], 1)
        return features + self.mix(seen), sums.flatten(1)


class Causal(nn.Module):
    """What lies between the encoder and the embedding that ANCR sees."""

    def forward(self, features: Tensor, tracks: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings, and for each window its track's state after the whole batch.

        `before` has, for each window, its track's state before the batch. A track's windows come
        in time order.
        """
        return self._advance(self._read(features), tracks, before)

    def along(
        self, features: Tensor, tracks: Tensor, state: Tensor, step: int
    ) -> tuple[Tensor, Tensor]:
        """Do the same for any number of windows, `step` at a time. `state` has a row a track."""
        parts, hidden = [], self._read(features)
        for part, own in zip(hidden.split(step), tracks.split(step), strict=True):
            embeddings, after = self._advance(part, own, state[own])
            # A track's rows all hold the same state, so their mean is that state too.
            rows = own[:, None].expand_as(after)
            state = state.scatter_reduce(0, rows, after, "mean", include_self=False)
            parts.append(embeddings)
        return torch.cat(parts), state

    def _read(self, features: Tensor) -> Tensor:
        return features

    def _advance(self, hidden: Tensor, tracks: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class Context(Causal):
    def __init__(self, levels: int, sizes: Architecture) -> None:
        super().__init__()
        width = sizes.context_width
        self.norm = nn.BatchNorm1d(sizes.embedding + levels)
        self.narrow = nn.Linear(sizes.embedding + levels, width)
        layers = [ContextLayer(width, horizons) for horizons in sizes.context]
        self.layers = nn.ModuleList(layers)
        self.sizes = [layer.size for layer in layers]
        self.widen = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, sizes.embedding)
        )

    def _read(self, features: Tensor) -> Tensor:
        hidden: Tensor = self.narrow(self.norm(features))
        return hidden

    def _advance(self, hidden: Tensor, tracks: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        between, counts, last = lags(tracks)
        after = []
        for layer, own in zip(self.layers, before.split(self.sizes, 1), strict=True):
            hidden, sums = layer(hidden, own, between, counts)
            after.append(sums)
        return self.widen(hidden), torch.cat(after, 1).index_select(0, last)


class Trend(Causal):
    """Turns the embedding by the recent mean of the last feature, which is the alarm's score.

    It learns nothing: trained layers come to know the few patients by heart, and alarm early in a
    stream. The window's own embedding is added faintly, so that its evidence looks like it.
    """

    decay: Tensor

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        horizons = torch.tensor([horizon for layer in sizes.context for horizon in layer])
        self.shape = (len(horizons), sizes.context_width + 1)
        self.register_buffer("decay", 1 - 1 / horizons[:, None], persistent=False)

    def _advance(self, hidden: Tensor, tracks: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        between, counts, last = lags(tracks)
        rise = (hidden[:, -1:, None] - _CALM) / _SPAN
        # A window that overflowed counts as calm, so that it spoils no other track.
        terms = torch.where(rise > 0, rise.clamp(max=2), 0.0) * (1 - self.decay)
        sums = decayed_sums(terms, self.decay, before.unflatten(1, self.shape), between, counts)
        angle = sums.flatten(1).mean(1, keepdim=True).clamp(max=1.3) * math.pi / 2
        turned = functional.pad(torch.cat([angle.cos(), angle.sin()], 1), (0, hidden.shape[1] - 3))
        own = _OWN_SHARE * functional.normalize(hidden[:, :-1])
        return turned + own, sums.flatten(1).index_select(0, last)
