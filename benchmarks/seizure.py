"""Seizure alarms on unseen scalp patients and on real sleep, beside thresholds on amplitude.

A threshold is the lowest that keeps the recipe's limits on false alarms, on the validation
subjects. It sees all but the flat windows, so also some that are withheld from the model.
The recordings are found through PHYSIOSTREAM_DATA.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.signal import lfilter

from physiostream.model.engine import Engine
from physiostream.model.task import Task
from physiostream.replay.recording import Recording
from physiostream.replay.sources import open_recordings
from physiostream.stream.core import Core
from physiostream.training.data.cutting import cut_windows
from physiostream.training.data.listing import list_recordings
from physiostream.training.recipe import Recipe, load_recipe

Score = Callable[[Recording], np.ndarray]
TESTS = {
    "scalp seizure": "scalp-seizures:siena*seizure,chb01_03_Seizure",
    "their background": "scalp-seizures:siena*background,chb01_03_NonSeizure",
    "UCD nights": "ucddb:ucddb018,ucddb022",
    "Sleep-EDF excerpt": "sleep-edf-excerpt",
}


def alarms(engine: Engine, recording: Recording) -> np.ndarray:
    labels = Core([engine]).run(recording.chunks(engine.task))
    # The UCD nights hold zeros where an epoch is missing.
    return np.array([one.label == "seizure" for one in labels if one.status != "flat"])


def amplitude(task: Task, horizon: int, recording: Recording) -> np.ndarray:
    """Each window's standard deviation, averaged as the model's context averages."""
    cut = cut_windows(task, recording.chunks(task))
    logs = np.log(cut.samples[np.array(cut.statuses) != "flat", 0].std(1))
    decayed = partial(lfilter, [1], [1, 1 / horizon - 1])
    return np.exp(decayed(logs) / decayed(np.ones_like(logs)))


def threshold(recipe: Recipe, validation: Sequence[str], score: Score) -> float:
    held = [entry for entry in list_recordings(recipe) if entry.subject in validation]
    return max(
        np.quantile(
            np.concatenate([score(entry.recording) for entry in held if entry.data == data]),
            1 - data.false_alarms,
        )
        for data in recipe.data
        if data.false_alarms < 1
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=["seizure"])
    engines = [Engine(model, "cpu") for model in parser.parse_args().model]
    task, training = engines[0].task, engines[0].bundle.training
    met = {*training["subjects"], *training["validation"]}
    tests = {
        name: [each for each in open_recordings(source, task) if each.subject not in met]
        for name, source in TESTS.items()
    }

    def report(method: str, score: Score, limit: float) -> None:
        print(method)
        for name, recordings in tests.items():
            flagged = np.concatenate([score(each) > limit for each in recordings])
            print(f"  {name:<20} {flagged.mean():8.3%}: {flagged.sum()} of {len(flagged)}")

    for engine in engines:
        report(engine.id, partial(alarms, engine), 0)
    for horizon in (1, 10):
        score = partial(amplitude, task, horizon)
        limit = threshold(load_recipe(training["recipe"]), training["validation"], score)
        report(f"above {limit:.0f} uV, over {horizon} s", score, limit)


if __name__ == "__main__":
    main()
