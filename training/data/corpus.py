"""The windows that a run learns from, cut by the serving code and kept on disk."""

import hashlib
import logging
import tempfile
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.training.augment.steps import Augment
from physiostream.training.data.cutting import cut_windows
from physiostream.training.data.listing import Listed
from physiostream.training.recipe import Data, Recipe

log = logging.getLogger(__name__)

UNLABELLED = -1
_NEAR = 20


@dataclass(frozen=True)
class Corpus:
    """Windows in time order, track after track. A track is one channel set of one recording."""

    samples: NDArray[Any]
    """(windows, channels, samples); or with `firsts`, (all windows' channels, 1, samples)."""
    labels: Tensor
    tracks: Tensor
    subjects: tuple[str, ...]
    """Of each track, like `data`."""
    data: tuple[Data, ...]
    surrogates: frozenset[int] = frozenset()
    """The tracks that are no real recordings."""
    firsts: Tensor | None = None
    """For a task that reads every channel: where each window's begin, and last their number."""
    vague: Tensor | None = None
    """For each window: the place of its label among the recipe's `either`, or `UNLABELLED`."""

    def windows(self, rows: Tensor, channels: int | None = None) -> Tensor:
        """Return (rows, channels, samples).

        Where their number varies, `channels` of each window are drawn at random. With None all are
        given, and zeros fill up the windows that have fewer.
        """
        if self.firsts is None:
            return self._read(rows)
        counts = (self.firsts[rows + 1] - self.firsts[rows])[:, None]
        places = torch.arange(max(int(counts.max()), channels or 0))
        if channels is None:
            read = self._read(self.firsts[rows, None] + places % counts)[:, :, 0]
            return read * (places < counts)[:, :, None]
        shuffled = (torch.rand(len(rows), len(places)) + (places >= counts)).argsort()
        chosen = self.firsts[rows, None] + shuffled.gather(1, places[:channels] % counts)
        # A lone channel would teach nothing of many, so it is joined by itself at other moments.
        near = (rows[:, None] + torch.randint(-_NEAR, _NEAR + 1, chosen.shape)).clamp(
            0, len(self.tracks) - 1
        )
        alike = (self.tracks[near] == self.tracks[rows, None]) & (
            self.labels[near] == self.labels[rows, None]
        )
        joins = alike & (counts == 1) & (places[:channels] > 0)
        return self._read(torch.where(joins, self.firsts[near], chosen))[:, :, 0]

    def encoder_inputs(self, rows: Tensor, choice: int) -> Tensor:
        """Return what the encoder reads: a window, or its channel that `choice` picks."""
        if self.firsts is None:
            return self._read(rows)
        counts = self.firsts[rows + 1] - self.firsts[rows]
        return self._read(self.firsts[rows] + (choice + self.tracks[rows]) % counts)

    def _read(self, places: Tensor) -> Tensor:
        return torch.from_numpy(self.samples[places.numpy()]).float()

    def rows_of(self, subjects: Collection[str]) -> Tensor:
        chosen = torch.tensor([subject in subjects for subject in self.subjects])
        return chosen[self.tracks].nonzero()[:, 0]

    def neighbours(self, rows: Tensor) -> Tensor:
        """Return the next window of each row's track; for its last, the one before."""
        beside = rows
        for step in (-1, 1):
            other = (rows + step).clamp(0, len(self.tracks) - 1)
            beside = torch.where(
                (self.tracks[other] == self.tracks[rows]) & (other != rows), other, beside
            )
        return beside

    def same_and_other_track(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return for each row a random one of its track, and one of another track in `rows`."""
        own = self.tracks[rows]
        first, end = (torch.searchsorted(self.tracks, own, right=side) for side in (False, True))
        choice = (torch.rand(len(rows), len(rows)) * (own[:, None] != own)).argmax(1)
        return first + (torch.rand(len(rows)) * (end - first)).long(), rows[choice]

    def weights(self, rows: Tensor, balance: float = 0) -> Tensor:
        """Return how often to draw each row: its source's weight, evened out over classes."""
        tracks, classes = self.tracks[rows], self.labels[rows] - UNLABELLED
        weights = torch.tensor([data.weight for data in self.data])[tracks].double()
        if (even := torch.tensor([data.even for data in self.data])[tracks]).any():
            sources, subjects = (_numbered(each)[tracks] for each in (self.data, self.subjects))
            shares = _even_shares(classes, sources, subjects, tracks)
            weights = torch.where(even, weights * shares, weights)
        return weights / torch.bincount(classes, weights)[classes] ** balance

    def with_label_fraction(self, fraction: float, sides: Sequence[Tensor]) -> "Corpus":
        """Keep that share of each class's labels on each side, and at least one."""
        labels = self.labels.clone()
        for rows in sides:
            for label in labels[rows].unique():
                members = rows[labels[rows] == label]
                kept = max(1, round(fraction * len(members)))
                labels[members[torch.randperm(len(members))[kept:]]] = UNLABELLED
        return replace(self, labels=labels)

    @cached_property
    def digest(self) -> str:
        """Tells this corpus from another, so that a run resumes only on the same data."""
        digest = hashlib.sha256(repr(self.subjects).encode())
        for part in (self.labels.numpy(), self.tracks.numpy(), self.samples[::97]):
            digest.update(part.tobytes())
        return digest.hexdigest()


class Backdrops:
    """Stretches of the recipe's `backdrop` class among `rows`: of real recordings, if any."""

    def __init__(self, corpus: Corpus, rows: Tensor, recipe: Recipe) -> None:
        name = recipe.tune.backdrop
        own = corpus.labels[rows] == (recipe.task.classes.index(name) if name else UNLABELLED)
        real = torch.tensor([n not in corpus.surrogates for n in range(len(corpus.subjects))])
        own = own & real[corpus.tracks[rows]] if (own & real[corpus.tracks[rows]]).any() else own
        self.corpus, self.rows = corpus, rows[own] if own.any() else rows
        self.often = corpus.weights(self.rows).cumsum(0)

    def __call__(self, count: int, length: int = 1, channels: int | None = None) -> Tensor:
        """Return (count * length, channels, samples): `count` stretches of `length` windows."""
        starts = draw(torch.arange(len(self.rows)), self.often, count)
        places = (starts[:, None] + torch.arange(length)) % len(self.rows)
        return self.corpus.windows(self.rows[places.flatten()], channels)


def _numbered(values: Sequence[object]) -> Tensor:
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return torch.tensor([numbers[value] for value in values])


def _even_shares(classes: Tensor, sources: Tensor, *levels: Tensor) -> Tensor:
    """Share each class of a source out evenly at each level, such as subjects, and then rows."""
    groups, shares = classes * (int(sources.max()) + 1) + sources, torch.ones(len(classes)).double()
    for level in (*levels, torch.arange(len(classes))):
        size = int(level.max()) + 1
        pairs, members = (groups * size + level).unique(return_inverse=True)
        shares, groups = shares / (pairs // size).bincount()[groups], members
    return shares


def draw(rows: Tensor, cumulative_weights: Tensor, count: int) -> Tensor:
    """Draw `count` of the rows, with replacement."""
    points = torch.rand(count, dtype=torch.float64) * cumulative_weights[-1]
    return rows[torch.searchsorted(cumulative_weights, points)]


def read_corpus(
    task: Task, entries: Sequence[Listed], folder: Path, either: Sequence[str] = ()
) -> Corpus:
    """Cut the recordings into a nameless file in `folder`. Only `ok` windows are kept."""
    # Half precision keeps EEG in microvolts to 66 dB below its level, in half the space.
    dtype = np.float16 if set(task.units) == {"uV"} else np.float32
    named = replace(task, classes=(*task.classes, *either))
    places = {name: place for place, name in enumerate(named.classes)}
    labels: list[int] = []
    tracks: list[int] = []
    channel_counts = [0]
    statuses: Counter[str] = Counter()
    surrogates = set()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        for track, entry in enumerate(tqdm(entries, "reading", unit="recording", disable=None)):
            part = entry.scored()
            cut = cut_windows(task, part.chunks(task))
            ok = np.array([status == "ok" for status in cut.statuses], bool)
            truth = entry.truth(part, named, cut.numbers[ok].tolist())
            own = [UNLABELLED if name is None else places[name] for name in truth]
            kept = (
                Augment(entry.data.augment, task)
                .alike(
                    torch.from_numpy(cut.samples[ok]),
                    torch.tensor(own),
                    zlib.crc32(part.name.encode(errors="replace")),
                )
                .numpy()
            )
            if task.every_channel:
                usable = kept.any(2)
                kept = kept[usable]
                channel_counts += usable.sum(1).tolist()
            largest = float(np.finfo(dtype).max)
            file.write(kept.clip(-largest, largest).astype(dtype).tobytes())
            labels += own
            tracks += [track] * len(own)
            statuses.update(cut.statuses)
            surrogates |= {track} if part.surrogate else set()
        counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        if not labels:
            raise UserError(
                f"the data has no usable window of {task.window_seconds:g} s "
                f"({counts or 'too short'}): check --channel, --unit and the task's `checks`"
            )
        kinds = f" ({len(surrogates)} of them surrogates)" if surrogates else ""
        log.info("windows in %d recordings%s: %s", len(entries), kinds, counts)
        file.flush()
        samples = np.memmap(file, dtype, "r").reshape(-1, len(task.channels), task.window)
    subjects, data = zip(*((entry.subject, entry.data) for entry in entries), strict=True)
    beyond = torch.tensor(labels) - len(task.classes)
    return Corpus(
        np.asarray(samples),
        torch.where(beyond < 0, torch.tensor(labels), UNLABELLED),
        torch.tensor(tracks),
        subjects,
        data,
        frozenset(surrogates),
        torch.tensor(channel_counts).cumsum(0) if task.every_channel else None,
        beyond.clamp(min=UNLABELLED),
    )
