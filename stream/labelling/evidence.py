"""Why windows got their labels, as a label's record tells it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from physiostream.model.engine import Engine, Prediction
from physiostream.model.task import Floats
from physiostream.stream.messages.edits import PersonalAtom
from physiostream.stream.messages.records import Atom, Evidence

Boosts: TypeAlias = tuple[Sequence[PersonalAtom], Floats]
"""A stream's atoms, and how far each raised the log-probability of its class for one window."""

_DIGITS = 4
_LEAST_BOOST = 0.01


def explain(
    engine: Engine, prediction: Prediction, boosts: Mapping[int, Boosts]
) -> Iterator[Evidence | None]:
    """Yield each window's evidence, from a prediction made with `evidence`."""
    assert prediction.weights is not None and prediction.atoms is not None
    classes, dictionary = engine.task.classes, engine.bundle.dictionary
    labels = dictionary.classes[prediction.atoms].tolist()
    weights = prediction.weights.astype(np.float64).round(_DIGITS).tolist()
    residuals = prediction.residuals.astype(np.float64).round(_DIGITS).tolist()
    finite = np.isfinite(prediction.residuals.sum(1)).tolist()
    for row, places in enumerate(prediction.atoms.tolist()):
        if not finite[row]:
            yield None
            continue
        atoms = [
            Atom(weight, classes[label], dictionary.sources[place])
            for weight, label, place in zip(weights[row], labels[row], places, strict=True)
            if weight > 0
        ]
        if row in boosts:
            atoms = _with_personal(atoms, *boosts[row], most=len(places))
        yield Evidence(dict(zip(classes, residuals[row], strict=True)), atoms)


def _with_personal(
    shared: list[Atom], own: Sequence[PersonalAtom], boosts: Floats, most: int
) -> list[Atom]:
    """The whole dictionary counts as a boost of one, so that the weights still sum to one."""
    felt = [(boost, at) for at, boost in enumerate(boosts.tolist()) if boost >= _LEAST_BOOST]
    if not felt:
        return shared
    total = 1 + sum(boost for boost, _ in felt)
    atoms = [Atom(round(atom.weight / total, _DIGITS), atom.label, atom.source) for atom in shared]
    for boost, at in sorted(felt)[-most:]:
        source = f"correction of window {own[at].window} of {own[at].recording}"
        atoms.append(Atom(round(boost / total, _DIGITS), own[at].label, source))
    return sorted(atoms, key=lambda atom: -atom.weight)[:most]
