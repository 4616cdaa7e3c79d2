"""Whole runs, as the commands start them: read the data, learn, write the result."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from msgspec.structs import replace

from physiostream.model.bundle import Bundle
from physiostream.model.errors import UserError
from physiostream.replay.truth.intervals import class_of
from physiostream.training.data.corpus import Corpus, read_corpus
from physiostream.training.data.listing import Listed, list_recordings
from physiostream.training.data.splits import Sides, divide, folds, matching
from physiostream.training.loop import Run
from physiostream.training.pipeline import count_labels, start_run, train, train_further
from physiostream.training.pretrain.pretrained import Pretrained
from physiostream.training.pretrain.pretraining import check_toolbox, pretrain
from physiostream.training.recipe import ContextTuning, ReadoutPlan, Recipe, Tuning

log = logging.getLogger(__name__)


def pretrain_job(recipe: Recipe, folder: Path, device: torch.device) -> None:
    """Pretrain on the subjects that `train` would train on; with no labels to split, on all."""
    check_toolbox(recipe)
    entries = list_recordings(recipe)
    subjects = _sides(recipe, entries).train
    corpus = _read(recipe, entries, subjects, folder)
    run = _pretraining_run(recipe, corpus, folder, device)
    pretrain(run, recipe, corpus, subjects).save(folder)
    run.forget()


def train_job(
    recipe: Recipe, folder: Path, device: torch.device, encoder: Pretrained | None = None
) -> Bundle:
    """Train and save a bundle. The test subjects' samples are never read."""
    if encoder:
        recipe = replace(recipe, architecture=encoder.architecture_for(recipe))
    if recipe.tune.mode == "adapt":
        # The bundle's calibration stays, so nobody is held out for one.
        recipe = replace(recipe, split=replace(recipe.split, validation=(), hold_out=False))
    check_toolbox(recipe)
    entries = list_recordings(recipe)
    sides = _sides(recipe, entries)
    if recipe.tune.mode != "adapt":
        recipe = _with_classes_of(recipe, [e for e in entries if e.subject in sides.train])
    corpus = _read(recipe, entries, sides.train + sides.validation, folder)
    bundle, runs = _learn(recipe, corpus, sides, folder, device, encoder)
    bundle.save(folder)
    for run in runs:
        run.forget()
    return bundle


def fold_bundles(recipe: Recipe, name: str, folder: Path, device: torch.device) -> Iterator[Bundle]:
    """Train one bundle for each fold. Checkpoints stay until the last is done."""
    check_toolbox(recipe)
    entries = list_recordings(recipe)
    recipe = _with_classes_of(recipe, entries)
    splits = folds(_labelled(entries), recipe.split, name)
    subjects = matching((entry.subject for entry in entries), splits[0].only)
    corpus, finished = _read(recipe, entries, subjects, folder), []
    for number, split in enumerate(splits, 1):
        log.info("fold %d of %d", number, len(splits))
        fold = replace(recipe, split=split)
        bundle, runs = _learn(fold, corpus, _sides(fold, entries), folder, device, None)
        finished += runs
        yield bundle
    for run in finished:
        run.forget()


def _learn(
    recipe: Recipe,
    corpus: Corpus,
    sides: Sides,
    folder: Path,
    device: torch.device,
    encoder: Pretrained | None,
) -> tuple[Bundle, list[Run]]:
    if recipe.tune.mode == "adapt":
        run = start_run(recipe, corpus, folder, device, encoder)
        return train_further(run, recipe, corpus, sides, encoder), [run]
    count_labels(recipe, corpus, corpus.rows_of(sides.train), corpus.rows_of(sides.validation))
    runs = []
    if not encoder and recipe.pretrain.enabled:
        runs.append(_pretraining_run(recipe, corpus, folder, device))
        encoder = pretrain(runs[0], recipe, corpus, sides.train)
    if not encoder and recipe.tune.mode in ("frozen", "projection"):
        raise UserError(f"mode {recipe.tune.mode} needs a pretrained encoder: use finetune")
    runs.append(start_run(recipe, corpus, folder, device, encoder))
    return train(runs[-1], recipe, corpus, sides, encoder), runs


def _pretraining_run(recipe: Recipe, corpus: Corpus, folder: Path, device: torch.device) -> Run:
    """Later stages' settings do not count, so pretraining is kept when only they change."""
    bare = replace(recipe, tune=Tuning(), context=ContextTuning(), readout=ReadoutPlan())
    return start_run(bare, corpus, folder, device)


def _with_classes_of(recipe: Recipe, entries: Sequence[Listed]) -> Recipe:
    if not (optional := {*recipe.optional} & {*recipe.task.classes}):
        return recipe
    words = {each.label for entry in entries for each in entry.recording.load_truth()}
    found = {class_of(word, recipe.task.classes) for word in words}
    absent = optional - found - {entry.data.label for entry in entries}
    if absent:
        log.info("the data has no %s, so neither has the model", " or ".join(sorted(absent)))
    classes = tuple(name for name in recipe.task.classes if name not in absent)
    return replace(recipe, task=dataclasses.replace(recipe.task, classes=classes))


def _labelled(entries: Sequence[Listed]) -> set[str]:
    return {entry.subject for entry in entries if entry.data.label or entry.recording.load_truth()}


def _sides(recipe: Recipe, entries: Sequence[Listed]) -> Sides:
    sides = divide((entry.subject for entry in entries), recipe.split, _labelled(entries))
    counts = map(len, (sides.train, sides.validation, sides.test))
    log.info("subjects: %d train, %d validate, %d are kept for testing", *counts)
    return sides


def _read(
    recipe: Recipe, entries: Sequence[Listed], subjects: Sequence[str], folder: Path
) -> Corpus:
    chosen = [each for each in entries if each.subject in subjects]
    return read_corpus(recipe.task, chosen, folder, list(recipe.tune.either))
