"""Windows in, labels out: one micro-batch of any streams and tasks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from physiostream.model.personal import novelty_of
from physiostream.model.task import Floats
from physiostream.stream.labelling.events import next_event
from physiostream.stream.labelling.evidence import Pulls, explain
from physiostream.stream.labelling.fits import Fits
from physiostream.stream.messages.edits import Corrections
from physiostream.stream.messages.records import VERSION, Event, Label, label_id
from physiostream.stream.signals.prepare import prepare
from physiostream.stream.windowing.grid import Grid
from physiostream.stream.windowing.track import Memory
from physiostream.stream.windowing.windower import Window

if TYPE_CHECKING:
    from physiostream.model.engine import Engine, Prediction


class Outcome(msgspec.Struct, gc=False):
    """What one window gave."""

    window: Window
    label: Label
    embedding: bytes = b""
    """What a personal atom would hold; empty when the window never reached the model."""
    event: Event | None = None


class Labeller:
    def __init__(
        self, engines: Iterable["Engine"], *, evidence: bool = False, embeddings: bool = False
    ) -> None:
        self.engines = {engine.task.name: engine for engine in engines}
        self.tasks = [engine.task for engine in self.engines.values()]
        self._evidence, self._embeddings = evidence, embeddings
        self._fits = Fits()

    def label(self, windows: Sequence[Window]) -> list[Outcome]:
        """Return an outcome for each window, in order, and update each track's memory."""
        outcomes = [Outcome(window, self._unlabelled(window)) for window in windows]
        by_grid: dict[Grid, list[Outcome]] = defaultdict(list)
        for outcome in outcomes:
            if outcome.window.raw:
                by_grid[outcome.window.grid].append(outcome)

        by_task: dict[str, list[tuple[list[Outcome], Floats]]] = defaultdict(list)
        for grid, group in by_grid.items():
            prepared = prepare(grid, [outcome.window.raw for outcome in group])
            for outcome, status, coverage in zip(
                group, prepared.statuses, prepared.coverage, strict=True
            ):
                outcome.label.status, outcome.label.coverage = status, coverage
            rows = [row for row, status in enumerate(prepared.statuses) if status == "ok"]
            if rows:
                samples = prepared.samples if len(rows) == len(group) else prepared.samples[rows]
                by_task[grid.task.name].append(([group[row] for row in rows], samples))

        for task, parts in by_task.items():
            samples = np.concatenate([part for _, part in parts]) if parts[1:] else parts[0][1]
            self._classify(self.engines[task], [o for part, _ in parts for o in part], samples)
        for outcome in outcomes:
            window = outcome.window
            outcome.event = next_event(window.grid.task, window.memory, outcome.label)
        return outcomes

    def _unlabelled(self, window: Window) -> Label:
        task, number = window.grid.task, window.number
        where = window.stream, window.recording, task.name, number
        start = number * task.hop / task.rate
        end = ((number + window.count - 1) * task.hop + task.window) / task.rate
        time = None if window.origin is None else round(window.origin + end, 3)
        span = round(start, 6), round(end, 6), time
        model = self.engines[task.name].id
        return Label(
            label_id(*where), *where, *span, "gap", None, None, model, 0.0, VERSION, window.count
        )

    def _classify(self, engine: "Engine", outcomes: list[Outcome], samples: Floats) -> None:
        prediction = self._predict(engine, outcomes, samples)
        pulls = self._personalise(engine, outcomes, prediction)
        classes = engine.task.classes
        winners = prediction.probabilities.argmax(1).tolist()
        trusted = (prediction.familiar & np.isfinite(prediction.probabilities).all(1)).tolist()
        signatures, size = prediction.signatures.tobytes(), 4 * engine.signature_size
        for row, probabilities in enumerate(_rounded(prediction.probabilities)):
            outcome = outcomes[row]
            label = outcome.label
            outcome.embedding = signatures[row * size : (row + 1) * size]
            if trusted[row]:
                label.label = classes[winners[row]]
                label.probabilities = dict(zip(classes, probabilities, strict=True))
            else:
                label.status = "unfamiliar"
        if self._embeddings:
            for outcome, embedding in zip(outcomes, _rounded(prediction.embeddings), strict=True):
                outcome.label.embedding = embedding
        if self._evidence:
            for outcome, evidence in zip(outcomes, explain(engine, prediction, pulls), strict=True):
                outcome.label.evidence = evidence

    def _predict(self, engine: "Engine", outcomes: list[Outcome], samples: Floats) -> "Prediction":
        memories = {id(outcome.window.memory): outcome.window.memory for outcome in outcomes}
        rows = {key: row for row, key in enumerate(memories)}
        tracks = np.array([rows[id(outcome.window.memory)] for outcome in outcomes], np.int64)
        context = _context(engine, list(memories.values()))
        prediction = engine.predict(samples, tracks, context, evidence=self._evidence)
        after, size = prediction.context.tobytes(), 4 * engine.context_size
        for row, memory in enumerate(memories.values()):
            memory.model, memory.context = engine.id, after[row * size : (row + 1) * size]
        return prediction

    def _personalise(
        self, engine: "Engine", outcomes: list[Outcome], prediction: "Prediction"
    ) -> dict[int, Pulls]:
        """Apply each stream's corrections to its rows, in place; return those rows' pulls."""
        corrected: dict[int, tuple[Corrections, list[int]]] = {}
        for row, outcome in enumerate(outcomes):
            if (corrections := outcome.window.corrections) is not None:
                corrected.setdefault(id(corrections), (corrections, []))[1].append(row)
        pulls: dict[int, Pulls] = {}
        if not corrected:
            return pulls
        novelty = novelty_of(engine, prediction.embeddings)
        for corrections, rows in corrected.values():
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
                    pulls[row] = fit.atoms(corrections), adjusted.pulls[place]
        return pulls


def _rounded(values: Floats) -> list[list[float]]:
    rows: list[list[float]] = values.astype(np.float64).round(6).tolist()
    return rows


def _context(engine: "Engine", memories: list[Memory]) -> Floats:
    """One row a track. Context that another model left is of no use, so it starts afresh."""
    fresh = bytes(4 * engine.context_size)
    rows = bytearray().join(m.context if m.model == engine.id else fresh for m in memories)
    return np.frombuffer(rows, np.float32).reshape(len(memories), engine.context_size)
