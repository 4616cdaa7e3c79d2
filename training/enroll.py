"""Add one person's labelled windows to a bundle's dictionary. The network stays as it is."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from physiostream.model.bundle import Bundle, Dictionary
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.model.task import Floats, Task
from physiostream.replay.recording import Recording
from physiostream.replay.truth.intervals import class_of
from physiostream.training.data.cutting import cut_windows
from physiostream.training.tune.dictionary import Places, build_dictionary, code

log = logging.getLogger(__name__)

ATOMS_A_CLASS = 100
_BIAS_STEPS = np.linspace(-8, 8, 161)
_BIAS_PRIOR = 0.01
_MOST_FITTED = 2000


@dataclass(frozen=True)
class Examples:
    """The windows that have a true class and pass the signal checks."""

    embeddings: Floats
    labels: Places
    """Places in the classes of the task that they were read for."""
    subjects: tuple[str, ...]


def read_examples(
    bundle: Bundle, task: Task, recordings: Iterable[Recording], label: str | None = None
) -> Examples:
    """Embed recordings as a worker would. `task` is the bundle's, with any new classes last."""
    engine = Engine(bundle, "cpu")
    fresh = np.zeros((1, engine.context_size), np.float32)
    embeddings, labels, subjects = [], [], set()
    statuses: Counter[str] = Counter()
    unused: set[str] = set()
    for recording in recordings:
        cut = cut_windows(task, recording.chunks(task))
        statuses.update(cut.statuses)
        ok = np.flatnonzero([status == "ok" for status in cut.statuses])
        embedded = engine.predict(cut.samples[ok], np.zeros(len(ok), np.int64), fresh).embeddings
        truth = [label] * len(ok) if label else recording.window_truth(task, cut.numbers[ok])
        rows = [row for row in np.flatnonzero(np.isfinite(embedded).all(1)) if truth[row]]
        embeddings.append(embedded[rows])
        labels += [task.classes.index(truth[row]) for row in rows]
        subjects.add(recording.subject or recording.name)
        if not label:
            words = {interval.label for interval in recording.truth}
            unused |= {word for word in words if not class_of(word, task.classes)}
    if unused:
        log.info("Not classes, so left out (see --new-class): %s", ", ".join(sorted(unused)[:12]))
    if not labels:
        found = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        raise UserError(
            f"no usable window ({found or 'none is whole'}) lies wholly inside a labelled interval "
            f"of {', '.join(task.classes)}: put a label file beside the recording, or give --label"
        )
    return Examples(np.concatenate(embeddings), np.array(labels), tuple(sorted(subjects)))


def enroll(bundle: Bundle, task: Task, examples: Examples, name: str) -> Bundle:
    """Return a bundle that also has the examples as atoms, clustered where they are many."""
    counts = np.bincount(examples.labels, minlength=len(task.classes)).tolist()
    new = range(len(bundle.task.classes), len(task.classes))
    if missing := [task.classes[each] for each in new if not counts[each]]:
        raise UserError(
            f"no usable window lies wholly inside an interval of {', '.join(missing)}: check "
            "its spelling in the label file, or give --label"
        )
    dictionary = _with_atoms(bundle.dictionary, examples.embeddings, examples.labels)
    added = _new_biases(bundle, examples, new) if new else []
    calibration = replace(bundle.calibration, bias=(*bundle.calibration.bias, *added))
    training = _with_subjects(bundle, examples.subjects) | {
        "enrolled": {"base": bundle.id, "windows": dict(zip(task.classes, counts, strict=True))}
    }
    return bundle.changed(
        name=name, task=task, dictionary=dictionary, calibration=calibration, training=training
    )


def agreement(bundle: Bundle, examples: Examples) -> float:
    """Return the share of the examples to which the bundle gives their own label."""
    residuals, misfits = code(bundle.dictionary, examples.embeddings)
    right = bundle.calibration.scores(residuals).argmax(1) == examples.labels
    return float((right & (misfits <= bundle.calibration.max_misfit)).mean())


def _with_atoms(old: Dictionary, embeddings: Floats, labels: Places) -> Dictionary:
    # Evidence shows an atom's source to every reader of labels, so it names no file.
    sources, rng = ["enrolment"] * len(labels), np.random.default_rng(0)
    own = build_dictionary(embeddings, labels, sources, ATOMS_A_CLASS, rng)
    classes = np.concatenate([old.classes, own.classes])
    return Dictionary(np.vstack([old.atoms, own.atoms]), classes, old.sources + own.sources)


def _new_biases(bundle: Bundle, examples: Examples, new: range) -> list[float]:
    """Return the bias that best parts each new class from the other examples and the old atoms.

    A window that is an atom itself is no test. So here the earlier half of each class makes the
    atoms, and the later half is scored.
    """
    early = np.zeros(len(examples.labels), bool)
    for each in np.unique(examples.labels):
        rows = np.flatnonzero(examples.labels == each)
        early[rows[: (len(rows) + 1) // 2]] = True
    points, labels = examples.embeddings, examples.labels
    trial = _with_atoms(bundle.dictionary, points[early], labels[early])
    known = bundle.calibration.bias
    bias = np.array([*known, *[sum(known) / len(known)] * len(new)])
    for each in new:
        own = labels == each
        groups = points[~early & own], points[~early & ~own], bundle.dictionary.atoms
        loss = _BIAS_PRIOR * _BIAS_STEPS**2
        for group, sign in zip(groups, (1, -1, -1), strict=True):
            if len(group):
                residuals, _ = code(trial, group[:: 1 + len(group) // _MOST_FITTED])
                scores = bias - bundle.calibration.scale * residuals
                others = np.logaddexp.reduce(np.delete(scores, each, 1), 1)
                odds = (scores[:, each] - others)[:, None] + _BIAS_STEPS
                loss += np.logaddexp(0, -sign * odds).mean(0)
        bias[each] += _BIAS_STEPS[loss.argmin()]
    return [float(each) for each in bias[len(known) :]]


def _with_subjects(bundle: Bundle, subjects: Sequence[str]) -> dict[str, object]:
    """Who was enrolled now counts as trained on, so that `evaluate` never calls them unseen."""
    training = dict(bundle.training)
    for side in ("validation", "test"):
        training[side] = [name for name in training.get(side, ()) if name not in subjects]
    return training | {"subjects": sorted({*training.get("subjects", ()), *subjects})}
