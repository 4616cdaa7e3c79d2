"""Activity on people, and on whole data sets, that the model has never seen.

The recipe is trained anew for each fold of people, and once without each data set. Bundles are kept
in --out, so a run can be resumed, or shared out with --train. PHYSIOSTREAM_DATA has the data.
"""

import argparse
import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace

from physiostream.model.engine import Engine
from physiostream.model.manifest import is_bundle
from physiostream.model.task import Task
from physiostream.replay.truth.score import aligned, figure, score
from physiostream.stream.core import Core
from physiostream.training.data.listing import Listed, list_recordings
from physiostream.training.data.splits import folds, matching
from physiostream.training.jobs import train_job
from physiostream.training.recipe import Split, load_recipe

FOLDS = 4
FIVE = ("walking", "upstairs", "downstairs", "jogging", "still")
GAIT = FIVE[:4]


def place_of(entry: Listed) -> str:
    data_set, name = entry.subject.partition(":")[0], entry.recording.name
    place = name.rpartition("_")[2].removeprefix("left").removeprefix("right")
    return f"{data_set}, {place}" if name.startswith("sub-") else data_set


def table(runs: dict[Path, Split], entries: list[Listed], full: Task) -> str:
    """`full` has every class, also those that a model without its data set lacks."""
    pairs, lags, classes = defaultdict(list), [], full.classes
    for folder, split in runs.items():
        engine = Engine(folder, "cpu")
        tested = matching((entry.subject for entry in entries), split.test)
        for entry in (each for each in entries if each.subject in tested):
            part, task = entry.scored(), engine.task
            given = {each.window: each.label for each in Core([engine]).run(part.chunks(task))}
            truth = part.window_truth(full, range(part.windows(task)))
            own = [(true, given.get(n)) for n, true in enumerate(truth) if true]
            pairs[place_of(entry)] += own
            right = np.array([true == label for true, label in own])
            changes = [n for n in range(1, len(own) - 4) if own[n][0] != own[n - 1][0]]
            lags += [right[n : n + 4] for n in changes]
    rows = [["", "five classes", *classes, "withheld", "other as gait"]]
    for place, own in pairs.items():
        whole = score(*zip(*own, strict=True), classes)
        five = score(*zip(*(pair for pair in own if pair[0] in FIVE), strict=True), classes)
        daily = [label in GAIT for true, label in own if true == "other"] or [np.nan]
        shares = five.accuracy, *whole.recall.values(), whole.withheld / whole.count, np.mean(daily)
        rows.append([place, *(figure(100 * each, ".1f") for each in shares)])
    after = " ".join(f"{100 * each:.0f}" for each in np.mean(lags, 0))
    return f"{aligned(rows)}\nright in the first four whole windows after a change: {after}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("models/activity-benchmark"))
    parser.add_argument(
        "--train", nargs="+", metavar="RUN", help="only train these, by folder name"
    )
    args = parser.parse_args()
    logging.basicConfig(level=logging.WARNING)
    recipe = load_recipe("activity")
    entries = list_recordings(recipe)
    subjects = {entry.subject for entry in entries}
    by_person = folds(subjects, recipe.split, str(FOLDS))
    data_sets = sorted({subject.partition(":")[0] for subject in subjects})
    plans = {
        "People never seen": {args.out / f"fold-{n}": each for n, each in enumerate(by_person, 1)},
        "Data set never seen": {
            args.out / name: replace(recipe.split, test=(f"{name}:*",)) for name in data_sets
        },
    }
    for title, runs in plans.items():
        for folder, split in runs.items():
            if not is_bundle(folder) and folder.name in (args.train or [folder.name]):
                train_job(replace(recipe, split=split), folder, torch.device("cpu"))
        if not args.train:
            print(f"{title}\n{table(runs, entries, recipe.task)}\n", flush=True)


if __name__ == "__main__":
    main()
