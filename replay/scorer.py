"""Follow the labels of a replay, and score them against the recordings' true labels."""

import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from physiostream.model.errors import UserError
from physiostream.replay.pacing import Feed
from physiostream.replay.recording import Recording
from physiostream.replay.truth.event_score import (
    EventScore,
    event_figures,
    events_text,
    score_events,
)
from physiostream.replay.truth.score import score
from physiostream.stream.labelling.bouts import Bouts
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.messages.records import Label
from physiostream.stream.windowing.grid import Grid


@dataclass
class _Owed:
    grid: Grid
    owed: int = 0
    """How many windows the chunks sent so far complete."""
    sent: list[tuple[int, float]] = field(default_factory=list)
    """Each new value of `owed`, and when it was sent."""
    labels: dict[str, list[str | None]] = field(default_factory=dict)
    """By stream, the label of each window so far."""
    bouts: dict[str, Bouts] = field(default_factory=dict)


class Scorer:
    """`on_send` and `on_labels` may be called from two threads."""

    def __init__(self, feeds: Sequence[Feed], clock: Callable[[], float] = time.monotonic) -> None:
        task = feeds[0].task
        if not any(any(_truth(feed, feed.recording.windows(task))) for feed in feeds):
            raise UserError(
                f"--score needs true labels for task {task.name}, and none cover a window of "
                f"{feeds[0].recording.name}: put a hypnogram or label file beside the recording"
            )
        self._task, self._clock = task, clock
        self._progress = {
            feed: _Owed(
                Grid.of(task, feed.recording.rate),
                labels={s: [] for s in feed.streams},
                bouts={s: Bouts(task) for s in feed.streams},
            )
            for feed in feeds
        }
        self._by_name = {
            (s, feed.name): self._progress[feed] for feed in feeds for s in feed.streams
        }
        self._latencies: list[float] = []
        self.models: set[str] = set()

    def on_send(self, feed: Feed, chunk: Chunk) -> None:
        progress = self._progress[feed]
        owed = progress.grid.count(chunk.index + chunk.length)
        if owed > progress.owed:
            progress.sent.append((owed, self._clock()))
            progress.owed = owed

    def on_labels(self, labels: Iterable[Label]) -> list[Label]:
        """Take in those that belong to this replay, and return them."""
        now, own = self._clock(), []
        for label in labels:
            progress = self._by_name.get((label.stream, label.recording))
            if progress is None or label.task != self._task.name:
                continue
            if label.label is not None and label.label not in self._task.classes:
                raise UserError(
                    f"the worker's model, {label.model}, has other classes: give --model"
                )
            given = progress.labels[label.stream]
            given += [None] * (label.window + label.windows - len(given))
            given[label.window] = label.label
            progress.bouts[label.stream].add(label)
            at = bisect_left(progress.sent, (label.window + label.windows, -math.inf))
            self._latencies += [now - moment for _, moment in progress.sent[at : at + 1]]
            self.models.add(label.model)
            own.append(label)
        return own

    @property
    def outstanding(self) -> int:
        """How many windows have been sent and have no record yet."""
        return sum(
            max(0, progress.owed - len(given))
            for progress in self._progress.values()
            for given in progress.labels.values()
        )

    def report(self) -> str:
        truth: list[str | None] = []
        labels: list[str | None] = []
        for feed, progress in self._progress.items():
            for given in progress.labels.values():
                truth += _truth(feed, len(given))
                labels += given
        lines = [
            f"model     {', '.join(sorted(self.models))}",
            score(truth, labels, self._task.classes).report(),
        ]
        if self._task.alarm:
            lines += ["", events_text(event_figures(self._event_scores()))]
        if self._latencies:
            median, p95, p99 = np.percentile(self._latencies, (50, 95, 99)) * 1000
            lines.append(
                f"\nlatency   median {median:.0f} ms, p95 {p95:.0f} ms, p99 {p99:.0f} ms, "
                "from sending a window's last chunk to receiving its label"
            )
        return "\n".join(lines)

    def _event_scores(self) -> Iterator[tuple[str, EventScore]]:
        for feed, progress in self._progress.items():
            recording = feed.recording
            for bouts in map(Bouts.finish, progress.bouts.values()):
                # A replay that was stopped is scored as far as it got.
                if recording.truth and bouts:
                    whole = progress.owed == recording.windows(self._task)
                    seconds = recording.seconds if whole else bouts[-1].end
                    truth = [each for each in recording.truth if each.start < seconds]
                    subject = recording.subject or recording.name
                    yield subject, score_events(self._task, truth, bouts, seconds)


def caveats(recordings: Sequence[Recording], manifest: dict[str, Any]) -> list[str]:
    """Say why a score on these recordings may flatter the model that a manifest describes."""
    trained = set(manifest.get("training", {}).get("subjects", ()))
    seen = sorted({each.subject for each in recordings if each.subject} & trained)
    notes = []
    if seen:
        names = ", ".join(seen[:8]) + (f" and {len(seen) - 8} more" if len(seen) > 8 else "")
        either = " (real or surrogate nights)" * seen[0].startswith("sleep-edf")
        notes.append(f"This model's training included {names}{either}, so the score flatters it.")
    if count := sum(each.surrogate for each in recordings):
        notes.append(f"{count} of {len(recordings)} recordings are surrogates, not real EEG.")
    return notes


def _truth(feed: Feed, windows: int) -> list[str | None]:
    return feed.recording.window_truth(feed.task, np.arange(windows))
