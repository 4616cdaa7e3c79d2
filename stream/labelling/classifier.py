"""Windows in, labels out: one micro-batch of any streams and tasks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from physiostream.model.engine import Engine, Prediction
from physiostream.model.personal import novelty_of
from physiostream.model.task import Floats, Task
from physiostream.stream.labelling.corrections import Corrections, Fits
from physiostream.stream.labelling.evidence import Boosts, explain
from physiostream.stream.labelling.state import Job, TrackState
from physiostream.stream.messages.records import VERSION, Event, Label, label_id
from physiostream.stream.signals.kinds import BASIC_CHECKS, kind_of
from physiostream.stream.signals.prepare import Prepared, prepare
from physiostream.stream.signals.resample import Sampling
from physiostream.stream.windowing.window import Window


class Outcome(msgspec.Struct, gc=False):
    """What one window gave."""

    job: Job
    label: Label
    signature: bytes = b""
    """What a personal atom would hold; empty when the window never reached the model."""
    event: Event | None = None


class Begun(NamedTuple):
    """A batch that is ready for the model."""

    outcomes: list[Outcome]
    groups: list[tuple[list[Outcome], Prepared]]
    """Those with samples, by task and sampling."""


class Classifier:
    def __init__(
        self, engines: Iterable[Engine], *, evidence: bool = False, embeddings: bool = False
    ) -> None:
        self.engines = {engine.task.name: engine for engine in engines}
        self.tasks = [engine.task for engine in self.engines.values()]
        self.models = {task: engine.name for task, engine in self.engines.items()}
        self._evidence, self._embeddings = evidence, embeddings
        self._fits = Fits()

    def label(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Return an outcome for each job, in order, and move each track's state on."""
        return self.finish(self.begin(jobs))

    def begin(self, jobs: Sequence[Job]) -> Begun:
        """Check and clean the windows. This may run ahead of `finish`, in any one thread."""
        outcomes = [Outcome(job, self._gap_record(job.window)) for job in jobs]
        alike: dict[tuple[str, Sampling], list[Outcome]] = defaultdict(list)
        for outcome in outcomes:
            if (window := outcome.job.window).raw:
                alike[window.grid.task.name, window.grid.sampling].append(outcome)
        groups = []
        for group in alike.values():
            grid, raw = group[0].job.window.grid, [each.job.window.raw for each in group]
            places = (each.job.place for each in group)
            groups.append((group, prepare(grid.task, grid.sampling, raw, places)))
        return Begun(outcomes, groups)

    def finish(self, begun: Begun) -> list[Outcome]:
        """Batches are finished in the order of their windows."""
        by_shape: dict[tuple[str, int], list[tuple[list[Outcome], Floats]]] = defaultdict(list)
        for group, prepared in begun.groups:
            grid = group[0].job.window.grid
            _mark_unworn(grid.task, group, prepared)
            for outcome, status, coverage in zip(
                group, prepared.statuses, prepared.coverage, strict=True
            ):
                outcome.label.status, outcome.label.coverage = status, coverage
            for row, dropped in prepared.dropped.items():
                names = group[row].job.window.channels
                group[row].label.dropped = {names[at]: status for at, status in dropped.items()}
            rows = [row for row, status in enumerate(prepared.statuses) if status == "ok"]
            if rows:
                samples = prepared.samples if len(rows) == len(group) else prepared.samples[rows]
                by_shape[grid.task.name, grid.sampling.channels].append(
                    ([group[row] for row in rows], samples)
                )

        for (task, _), parts in by_shape.items():
            samples = np.concatenate([part for _, part in parts]) if parts[1:] else parts[0][1]
            self._classify(self.engines[task], [o for part, _ in parts for o in part], samples)
        for outcome in begun.outcomes:
            job = outcome.job
            outcome.event = job.track.debouncer.push(job.window.grid.task, outcome.label)
        return begun.outcomes

    def _gap_record(self, window: Window) -> Label:
        """Return the record that a window has until its samples say more."""
        task, number = window.grid.task, window.number
        end = ((number + window.count - 1) * task.hop + task.window) / task.rate
        return Label(
            id=label_id(window.stream, window.recording, task.name, number),
            stream=window.stream,
            recording=window.recording,
            task=task.name,
            window=number,
            start=round(number * task.hop / task.rate, 6),
            end=round(end, 6),
            time=None if window.origin is None else round(window.origin + end, 3),
            status="gap",
            label=None,
            probabilities=None,
            model=self.models[task.name],
            coverage=round(window.coverage, 4),
            version=VERSION,
            windows=window.count,
        )

    def _classify(self, engine: Engine, outcomes: list[Outcome], samples: Floats) -> None:
        prediction = self._predict(engine, outcomes, samples)
        boosts = self._personalise(engine, outcomes, prediction)
        classes = engine.task.classes
        winners = prediction.probabilities.argmax(1).tolist()
        trusted = (prediction.familiar & np.isfinite(prediction.probabilities).all(1)).tolist()
        signatures, size = prediction.signatures.tobytes(), 4 * engine.signature_size
        for row, probabilities in enumerate(_rounded(prediction.probabilities)):
            outcome = outcomes[row]
            label = outcome.label
            outcome.signature = signatures[row * size : (row + 1) * size]
            if trusted[row]:
                label.label = classes[winners[row]]
                label.probabilities = dict(zip(classes, probabilities, strict=True))
                if engine.task.every_channel and label.label == engine.task.alarm:
                    label.channels = _showing(outcome.job.window, prediction.channel_scores[row])
            else:
                label.status = "unfamiliar"
        if self._embeddings:
            for outcome, embedding in zip(outcomes, _rounded(prediction.embeddings), strict=True):
                outcome.label.embedding = embedding
        if self._evidence:
            for outcome, evidence in zip(
                outcomes, explain(engine, prediction, boosts), strict=True
            ):
                outcome.label.evidence = evidence

    def _predict(self, engine: Engine, outcomes: list[Outcome], samples: Floats) -> Prediction:
        rows: dict[TrackState, int] = {}
        tracks = np.array([rows.setdefault(each.job.track, len(rows)) for each in outcomes])
        size = 4 * engine.context_size
        # Context that another model left is of no use, so such a track starts afresh.
        before = bytearray().join(t.context if t.model == engine.id else bytes(size) for t in rows)
        context = np.frombuffer(before, np.float32).reshape(len(rows), engine.context_size)
        if (every := engine.task.context_every) > 1:
            advances = np.array([each.label.window % every == 0 for each in outcomes])
            prediction = engine.preview(samples, tracks, context, advances, evidence=self._evidence)
        else:
            prediction = engine.predict(samples, tracks, context, evidence=self._evidence)
        after = prediction.context.tobytes()
        for track, row in rows.items():
            track.model, track.context = engine.id, after[row * size : (row + 1) * size]
        return prediction

    def _personalise(
        self, engine: Engine, outcomes: list[Outcome], prediction: Prediction
    ) -> dict[int, Boosts]:
        """Apply each stream's corrections to its rows, in place; return those rows' boosts."""
        corrected: dict[Corrections, list[int]] = defaultdict(list)
        for row, outcome in enumerate(outcomes):
            if outcome.job.corrections is not None:
                corrected[outcome.job.corrections].append(row)
        boosts: dict[int, Boosts] = {}
        if not corrected:
            return boosts
        novelty = novelty_of(engine, prediction.embeddings)
        for corrections, rows in corrected.items():
            if (fit := self._fits.of(engine, corrections)) is None:
                continue
            # A slice is much quicker to index with, and a live stream has one window at a time.
            where = rows if rows[1:] else slice(rows[0], rows[0] + 1)
            adjusted = fit.personal.adjust(
                prediction.signatures[where], novelty[where], prediction.probabilities[where]
            )
            prediction.probabilities[where] = adjusted.probabilities
            prediction.familiar[where] |= adjusted.known
            for place, row in enumerate(rows):
                outcomes[row].label.revision = corrections.revision
                if self._evidence:
                    boosts[row] = fit.atoms(corrections), adjusted.boosts[place]
        return boosts


def _mark_unworn(task: Task, outcomes: list[Outcome], prepared: Prepared) -> None:
    if task.checks != BASIC_CHECKS and (at_rest := kind_of(task).at_rest):
        statuses = prepared.statuses
        for row, resting in enumerate(at_rest(prepared.samples).tolist()):
            if statuses[row] != "gap" and outcomes[row].job.track.wear.is_unworn(task, resting):
                statuses[row] = "unworn"


def _showing(window: Window, scores: Floats) -> list[str]:
    """Return the channels that show the alarm, strongest first, and always the strongest."""
    order = np.argsort(-scores, kind="stable")[: max(1, np.count_nonzero(scores > 0))]
    return list(dict.fromkeys(window.channels[at] for at in order))


def _rounded(values: Floats) -> list[list[float]]:
    rows: list[list[float]] = values.astype(np.float64).round(6).tolist()
    return rows
