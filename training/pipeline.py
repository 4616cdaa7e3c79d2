"""From a recipe and its windows to a bundle: pretrain, tune, add context, read out."""

import hashlib
import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from physiostream.model.bundle import Bundle, Calibration, Dictionary
from physiostream.model.errors import UserError
from physiostream.model.nn.context import Context
from physiostream.model.nn.export import export_graphs
from physiostream.model.nn.network import Network
from physiostream.training.data.corpus import UNLABELLED, Corpus
from physiostream.training.data.splits import Sides
from physiostream.training.loop import Run
from physiostream.training.pretrain.pretrained import Pretrained
from physiostream.training.recipe import Recipe, recipe_fields
from physiostream.training.tune import context as streams
from physiostream.training.tune.adapting import adapt
from physiostream.training.tune.dictionary import (
    alarm_curve,
    build_dictionary,
    calibrate,
    clear_cases,
    code,
    limit_alarms,
    limit_between,
)
from physiostream.training.tune.encoder import tune_encoder

log = logging.getLogger(__name__)


def start_run(
    recipe: Recipe,
    corpus: Corpus,
    folder: Path,
    device: torch.device,
    pretrained: Pretrained | None = None,
) -> Run:
    made_of = [recipe_fields(recipe), corpus.digest, pretrained and pretrained.digest]
    return Run(folder, hashlib.sha256(json.dumps(made_of).encode()).hexdigest()[:12], device)


def train(
    run: Run, recipe: Recipe, corpus: Corpus, sides: Sides, pretrained: Pretrained | None
) -> Bundle:
    """Learn from the training subjects' labels, and calibrate on the validation subjects'."""
    torch.manual_seed(recipe.seed)
    rows, held = corpus.rows_of(sides.train), corpus.rows_of(sides.validation)
    corpus = corpus.with_label_fraction(recipe.tune.label_fraction, [rows, held])
    counts = count_labels(recipe, corpus, rows, held)
    log.info("training labels: %s", ", ".join(f"{n} {name}" for name, n in counts.items()))
    network = Network(recipe.task, recipe.architecture)
    if pretrained:
        network.encoder.load_state_dict(pretrained.weights)
    if recipe.tune.mode != "frozen":
        tune_encoder(run, network, corpus, rows, recipe)
    whole = torch.tensor([not data.encoder_only for data in corpus.data])[corpus.tracks]
    rows, held = rows[whole[rows]], held[whole[held]]
    count_labels(recipe, corpus, rows, held)
    torch.manual_seed(recipe.seed)
    features = streams.encode(network, corpus, rows, recipe, run.device)
    if isinstance(network.context, Context):
        streams.tune_context(run, network, corpus, features, recipe)
    embeddings = streams.embed(network, corpus, features, run.device)
    spoilt = features.unfamiliar
    if len(spoilt):
        spoilt = streams.streamed(network, spoilt, run.device).flatten(0, 1)
    dictionary = _dictionary(recipe, corpus, rows, embeddings, spoilt)
    if len(held):
        features = streams.encode(network, corpus, held, recipe, run.device)
        embeddings = streams.embed(network, corpus, features, run.device)
    else:
        held = rows
    calibration = _calibration(recipe, corpus, held, embeddings, dictionary)
    if len(spoilt):
        calibration = limit_between(calibration, code(dictionary, spoilt.numpy())[1])
    network.cpu()
    return Bundle(
        name=recipe.name,
        task=recipe.task,
        architecture=recipe.architecture,
        weights=network.weights(),
        graphs=export_graphs(network),
        dictionary=dictionary,
        calibration=calibration,
        training=_provenance(recipe, corpus, sides, pretrained) | {"labels": counts},
    )


def train_further(
    run: Run, recipe: Recipe, corpus: Corpus, sides: Sides, pretrained: Pretrained | None
) -> Bundle:
    """Mode `adapt`."""
    base, rows = pretrained and pretrained.bundle, corpus.rows_of(sides.train)
    if not base or base.task.classes != recipe.task.classes:
        raise UserError("mode adapt needs a model with the same classes as --encoder")
    torch.manual_seed(recipe.seed)
    corpus = corpus.with_label_fraction(recipe.tune.label_fraction, [rows])
    if (corpus.labels[rows] == UNLABELLED).all():
        raise UserError("no window has a label: put label files beside the recordings")
    network = adapt(run, base, corpus, rows, recipe)
    return base.changed(
        name=recipe.name,
        weights=network.weights(),
        graphs=export_graphs(network),
        training=_provenance(recipe, corpus, sides, pretrained),
    )


def _provenance(
    recipe: Recipe, corpus: Corpus, sides: Sides, pretrained: Pretrained | None
) -> dict[str, Any]:
    base = pretrained and pretrained.bundle
    return {
        "subjects": sorted({*sides.train, *(pretrained.subjects if pretrained else ())}),
        "validation": sides.validation,
        "test": sides.test,
        "surrogate": bool(corpus.surrogates or (base and base.training.get("surrogate"))),
        "pretrained": pretrained is not None,
        **({"from": base.id} if base else {}),
        "recipe": recipe_fields(recipe),
    }


def count_labels(recipe: Recipe, corpus: Corpus, rows: Tensor, held: Tensor) -> dict[str, int]:
    """Return the training labels of each class, and refuse data that cannot give a model."""
    classes = recipe.task.classes
    counts = {name: int((corpus.labels[rows] == at).sum()) for at, name in enumerate(classes)}
    if missing := [name for name in classes if not counts[name]]:
        raise UserError(
            f"no training window lies wholly inside an interval of {', '.join(missing)}: put "
            "label files beside the recordings, or take the class out of the task"
        )
    if recipe.split.hold_out and (corpus.labels[held] == UNLABELLED).all():
        raise UserError(
            "no labelled window is left to calibrate on: label recordings of two or more "
            "subjects, or name one with labels as `validation` in [split]"
        )
    return counts


def _dictionary(
    recipe: Recipe, corpus: Corpus, rows: Tensor, embeddings: Tensor, spoilt: Tensor
) -> Dictionary:
    names = ["surrogate " * (n in corpus.surrogates) + s for n, s in enumerate(corpus.subjects)]
    subjects = [names[track] for track in corpus.tracks[rows].tolist()]
    copies, classes = len(embeddings), len(recipe.task.classes)
    weights = corpus.weights(rows)
    top = (
        torch.zeros(classes + 1)
        .double()
        .scatter_reduce(0, corpus.labels[rows] + 1, weights, "amax")
    )
    # A source with little weight gives few atoms.
    kept = torch.rand(len(rows)) * top[corpus.labels[rows] + 1] <= weights
    labels = torch.where(kept, corpus.labels[rows], UNLABELLED).repeat(copies).numpy()
    if len(spoilt):
        # An atom near the unfamiliar windows would make them familiar.
        nearness = embeddings.flatten(0, 1) @ spoilt.mean(0)
        labels[(nearness > (1 + nearness.median()) / 2).numpy()] = UNLABELLED
    points, known = embeddings.flatten(0, 1).numpy(), np.flatnonzero(labels != UNLABELLED)
    rng = np.random.default_rng(recipe.seed)
    # A frozen encoder's classes need not be linearly apart, and its dictionary is left unedited.
    if recipe.tune.mode != "frozen":
        known = known[clear_cases(points[known], labels[known], recipe.readout, rng)]
    sources = [subjects[row % len(rows)] for row in known]
    atoms_a_class = max(1, recipe.readout.atoms // classes)
    return build_dictionary(points[known], labels[known], sources, atoms_a_class, rng)


def _calibration(
    recipe: Recipe, corpus: Corpus, rows: Tensor, embeddings: Tensor, dictionary: Dictionary
) -> Calibration:
    residuals, misfits = code(dictionary, embeddings.flatten(0, 1).numpy())
    labelled = corpus.labels[rows] != UNLABELLED
    copies = residuals.reshape(len(embeddings), len(rows), -1)[:, labelled.numpy()]
    residuals, rows = copies[0], rows[labelled]
    labels, weights = corpus.labels[rows].numpy(), corpus.weights(rows, recipe.readout.balance)
    calibration = calibrate(
        residuals, labels, weights.numpy(), misfits, recipe.readout.misfit_margin
    )
    prior = np.log([recipe.readout.prior.get(name, 1) for name in recipe.task.classes])
    calibration = replace(calibration, bias=tuple((calibration.bias + prior).tolist()))
    if recipe.task.alarm:
        alarm = recipe.task.classes.index(recipe.task.alarm)
        for data in recipe.data:
            own = np.array([each == data for each in corpus.data])[corpus.tracks[rows].numpy()]
            quiet = residuals[own & (labels != alarm)]
            calibration = limit_alarms(calibration, alarm, quiet, data.false_alarms)
        if a_day := recipe.readout.false_alarms_a_day:
            ordinary = np.array([not each.aftermath for each in corpus.data])[
                corpus.tracks[rows].numpy()
            ]
            quiet = copies[:, ordinary & (labels != alarm)].reshape(-1, copies.shape[2])
            curve = alarm_curve(calibration, recipe.task, quiet, a_day)
            calibration = replace(calibration, alarm_curve=curve).with_false_alarms(alarm, a_day)
    right = calibration.scores(residuals).argmax(1) == labels
    log.info("calibration: %.1f%% of %d windows right", 100 * right.mean(), len(right))
    return calibration
