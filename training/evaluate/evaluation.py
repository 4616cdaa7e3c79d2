"""Label held-out subjects through the serving core, with a linear probe and an SVM beside ANCR."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from physiostream.model.bundle import Bundle
from physiostream.model.device import INSTALL_EXTRA
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.truth.comparison import compare, scored_bouts
from physiostream.replay.truth.event_score import EventScore, score_events
from physiostream.stream.core import Core
from physiostream.stream.labelling.bouts import Bouts
from physiostream.stream.messages.chunk import Chunk
from physiostream.training.data.listing import Listed

log = logging.getLogger(__name__)

READOUTS = ("ANCR", "linear probe", "SVM")
_PROBE_POOL = 12_000
_PROBE_WINDOWS = 4_000


@dataclass(frozen=True)
class ScoredRecording:
    """The windows of one recording that have a true class."""

    recording: str
    subject: str
    surrogate: bool
    role: str | None
    """`training` or `validation`, if the model has met this subject."""
    windows: list[int]
    truth: list[str]
    labels: dict[str, list[str | None]]
    """By readout. None is a window that was withheld."""
    confidence: NDArray[np.float64]
    """ANCR's probability of its label; NaN where withheld."""
    events: EventScore | None = None
    """For a task with an alarm."""
    night: dict[str, Any] | None = None
    """For sleep: the scorer's statistics, and the model's error in each."""

    @property
    def served(self) -> list[str | None]:
        """The labels that a worker gives."""
        return self.labels[READOUTS[0]]


@dataclass(frozen=True)
class Conditions:
    """How a recording is altered before it is labelled."""

    start: float = 0
    rotate: bool = False


def role_of(bundle: Bundle, subject: str) -> str | None:
    roles = {"training": "subjects", "validation": "validation"}
    return next((role for role in roles if subject in bundle.training.get(roles[role], ())), None)


def evaluate(
    engine: Engine, entries: Sequence[Listed], subjects: Sequence[str], conditions: Conditions
) -> list[ScoredRecording]:
    """Score `subjects`. The probes learn from the model's training subjects among `entries`."""
    bundle, rng = engine.bundle, np.random.default_rng(0)
    taught = [each for each in entries if role_of(bundle, each.subject) == "training"]
    probes = _probes(bundle, engine, taught, rng)
    results = []
    chosen = [entry for entry in entries if entry.subject in subjects]
    for entry in tqdm(chosen, "labelling", unit="recording", disable=None):
        served = _serve(engine, entry, conditions, rng)
        labels = {READOUTS[0]: served.labels}
        for name, probe in probes.items():
            guesses = iter(probe.predict(served.embeddings).tolist() if any(served.labels) else [])
            labels[name] = [label and next(guesses) for label in served.labels]
        about = (
            entry.recording.name,
            entry.subject,
            served.surrogate,
            role_of(bundle, entry.subject),
        )
        results.append(
            ScoredRecording(
                *about,
                served.windows,
                served.truth,
                labels,
                served.confidence,
                served.events,
                served.night,
            )
        )
    return [result for result in results if result.truth]


@dataclass(frozen=True)
class _Served:
    surrogate: bool
    windows: list[int]
    truth: list[str]
    labels: list[str | None]
    confidence: NDArray[np.float64]
    embeddings: Floats
    """Of the windows that got a label."""
    events: EventScore | None
    night: dict[str, Any] | None


def _serve(
    engine: Engine, entry: Listed, conditions: Conditions, rng: np.random.Generator
) -> _Served:
    task, part = engine.task, entry.scored()
    if conditions.start:
        part = part.between(part.epoch_start(conditions.start))
    chunks = _rotated(part.chunks(task), rng) if conditions.rotate else part.chunks(task)
    bouts, ok, events = Bouts(task), {}, None
    for label in Core([engine], embeddings=True).run(chunks):
        bouts.add(label)
        if label.label:
            ok[label.window] = label
    if task.alarm:
        true, after = entry.intervals(part), entry.data.aftermath
        events = score_events(task, true, bouts.finish(), part.seconds, aftermath=after)
    night = None
    if task.summary == "sleep":
        night = compare(task, bouts.finish(), scored_bouts(entry.intervals(part), task))
    # Every whole window is owed a label, also one that fell in a gap.
    count = part.windows(task)
    truth = {n: name for n, name in enumerate(entry.truth(part, task, range(count))) if name}
    records = [ok.get(number) for number in truth]
    return _Served(
        part.surrogate,
        [*truth],
        [*truth.values()],
        [each.label if each else None for each in records],
        np.array(
            [max((each.probabilities or {}).values()) if each else np.nan for each in records]
        ),
        np.array([each.embedding for each in records if each], np.float32),
        events,
        night,
    )


def _rotated(chunks: Iterator[Chunk], rng: np.random.Generator) -> Iterator[Chunk]:
    turn = np.linalg.qr(rng.standard_normal((3, 3)))[0] * rng.choice([-1, 1], 3)
    turn *= np.linalg.det(turn)
    for chunk in chunks:
        if len(chunk.layout.channels) % 3:
            raise UserError("--rotate needs channels in threes, such as x y z")
        chunk.data = (
            (np.frombuffer(chunk.data, "<f4").reshape(-1, 3) @ turn).astype("<f4").tobytes()
        )
        yield chunk


def _probes(
    bundle: Bundle, engine: Engine, entries: Sequence[Listed], rng: np.random.Generator
) -> dict[str, Any]:
    if not find_spec("sklearn"):
        log.info("For a linear probe and an SVM beside ANCR, %s", INSTALL_EXTRA)
        return {}
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import SVC

    points, classes = _probe_data(bundle, engine, entries, rng)
    fitted = (kind.fit(points, classes) for kind in (LogisticRegression(C=10, max_iter=500), SVC()))
    return dict(zip(READOUTS[1:], fitted, strict=True))


def _probe_data(
    bundle: Bundle, engine: Engine, entries: Sequence[Listed], rng: np.random.Generator
) -> tuple[Floats, NDArray[np.str_]]:
    points: list[Floats] = []
    classes: list[str] = []
    # With few labels the probes may not see more of them than ANCR did.
    few = bundle.training.get("recipe", {}).get("tune", {}).get("label_fraction", 1) < 1
    for at in rng.permutation(0 if few else len(entries)):
        served = _serve(engine, entries[at], Conditions(), rng)
        points += list(served.embeddings)
        classes += [true for true, label in zip(served.truth, served.labels, strict=True) if label]
        if len(classes) >= _PROBE_POOL:
            break
    if {*classes} != {*bundle.task.classes}:
        log.info("the linear probe and the SVM learn from the dictionary's atoms")
        names = np.array(bundle.task.classes)[bundle.dictionary.classes]
        return bundle.dictionary.atoms, names
    kept = rng.permutation(len(classes))[:_PROBE_WINDOWS]
    log.info("the linear probe and the SVM learn from %d training windows", len(kept))
    return np.array(points)[kept], np.array(classes)[kept]
