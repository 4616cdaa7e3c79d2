"""Seizure events on people whom the model has never seen, beside a threshold on line length.

The recipe is trained anew for each fold of people, and takes its thresholds from its training side.
Line length gets the threshold that suits the test side best, at no more false alarms.
The recordings are found through PHYSIOSTREAM_DATA.
"""

import argparse
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace

from physiostream.model.bundle import Bundle, load_bundle
from physiostream.model.engine import Engine
from physiostream.model.task import Task
from physiostream.replay.files.signal import Interval
from physiostream.replay.sources import open_recordings
from physiostream.replay.truth.event_score import EventScore, event_figures, score_events
from physiostream.stream.core import Core
from physiostream.stream.labelling.bouts import Bouts
from physiostream.stream.labelling.state import TrackState
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.messages.records import Label
from physiostream.stream.signals.kinds import kind_of
from physiostream.training.data.cutting import cut_windows
from physiostream.training.data.listing import Listed, list_recordings
from physiostream.training.jobs import fold_bundles
from physiostream.training.recipe import load_recipe

BASELINE = "line length"
ONSETS = "scalp-eeg:chbmit-2ch/"
VIEWS = {"every channel": 0, "one temporal channel": 1, "two channels": 2}


@dataclass
class Trial:
    """One recording in one view."""

    fold: int
    entry: Listed
    truth: Sequence[Interval]
    seconds: float
    labels: list[Label]
    margins: dict[str | float, np.ndarray]
    """By method, or by false alarms allowed: a value a window, which alarms above a threshold."""

    def score(self, task: Task, method: str | float, threshold: float = 0) -> EventScore:
        bouts = Bouts(task)
        for label, margin in zip(self.labels, self.margins[method].tolist(), strict=True):
            label.label = label.label and task.classes[int(margin <= threshold)]
            bouts.add(label)
        after = self.entry.data.aftermath
        return score_events(task, self.truth, bouts.finish(), self.seconds, aftermath=after)


def narrowed(task: Task, chunks: list[Chunk], count: int) -> list[Chunk]:
    layout = chunks[0].layout
    if not 0 < count < len(layout.channels):
        return chunks
    keys = list(map(kind_of(task).channel_key, layout.channels))
    rows = [[key[:2] for key in keys].index(place) for place in ("t7", "t8")[:count]]
    few = replace(layout, channels=tuple(layout.channels[at] for at in rows), unit=layout.units[0])
    return [replace(each, layout=few, data=each.samples[rows].tobytes("F")) for each in chunks]


def line_lengths(task: Task, chunks: list[Chunk], labels: list[Label]) -> np.ndarray:
    """The log of the largest over the channels, in the windows that the model is served."""
    cut = cut_windows(task, chunks)
    logs = np.log(np.abs(np.diff(cut.samples)).mean(2).max(1) + 0.1)
    rows = np.searchsorted(cut.numbers, [one.window for one in labels])
    return logs[rows.clip(max=len(logs) - 1)]


def after_background(engine: Engine) -> bytes:
    """Return a stream's context. A fresh one reacts sooner, and flatters an excerpt from onset."""
    core, awake = Core([engine]), open_recordings("scalp-eeg:eegmat/", engine.task)[0]
    jobs = [job for chunk in awake.chunks(engine.task) for job in core.cut(chunk)]
    core.classifier.label(jobs)
    return jobs[-1].track.context


def trials(fold: int, bundle: Bundle, entries: list[Listed]) -> Iterator[tuple[str, Trial]]:
    engine, task, calibration = Engine(bundle, "cpu"), bundle.task, bundle.calibration
    warm = after_background(engine)
    for entry in entries:
        part = entry.scored()
        whole, done = list(part.chunks(task)), {}
        for view, count in VIEWS.items():
            if entry.data.source == ONSETS and count != 2:
                continue
            chunks = narrowed(task, whole, count)
            if (key := chunks[0].layout) not in done:
                core = Core([engine])
                if any(each.start < 1 and each.label == task.alarm for each in part.truth):
                    track = "offline", chunks[0].recording, task.name
                    core.labelling.tracks[track] = TrackState(engine.id, warm)
                labels = list(core.run(chunks))
                shares = np.array([(one.probabilities or {}).get(task.alarm, 0) for one in labels])
                odds = np.log((shares + 1e-7) / (1 - shares + 1e-7)) - calibration.bias[0]
                margins = {a_day: odds + bias for a_day, bias in calibration.alarm_curve}
                margins[BASELINE] = line_lengths(task, chunks, labels) if labels else odds
                done[key] = labels, margins
            if done[key][0]:
                yield view, Trial(fold, entry, entry.intervals(part), part.seconds, *done[key])


def figures(task: Task, some: list[Trial], method: str | float, threshold: float = 0) -> dict:
    scores = ((each.entry.subject, each.score(task, method, threshold)) for each in some)
    return event_figures(scores)["overall"]


def show(name: str, found: dict) -> None:
    print(
        f"  {name:<34} {found['mean_sensitivity']:6.1%} ({found['found']} of {found['events']}), "
        f"delay {found['median_delay_s']:4.1f} s, F1 {found['f1']:.2f}; "
        f"{found['background_alarms']} false in {found['background_hours']:.1f} h, "
        f"{found['background_alarms_a_day']:.1f} a day; "
        f"{found['aftermath_alarms']} in {found['aftermath_hours']:.1f} h after seizures",
        flush=True,
    )


def at_equal_alarms(task: Task, some: list[Trial], method: str, alarms: int) -> dict:
    peaks = sorted(each.margins[method].max() for each in some)
    low, high = peaks[len(peaks) // 2], peaks[-1]
    for _ in range(8):
        middle = (low + high) / 2
        over = figures(task, some, method, middle)["background_alarms"] > alarms
        low, high = (middle, high) if over else (low, middle)
    return figures(task, some, method, high)


def report(task: Task, view: str, some: list[Trial]) -> None:
    if VIEWS[view] == 2:
        # Its seizures are those of the onset files; the other files give it their background.
        some = [
            each
            for each in some
            if each.entry.data.source == ONSETS or task.alarm not in {i.label for i in each.truth}
        ]
    print(view)
    ictal = [
        label
        for each in some
        for label in each.labels
        if any(
            a <= label.start and label.end <= b for a, b, name in each.truth if name == task.alarm
        )
    ]
    print(f"  withheld: {sum(one.status != 'ok' for one in ictal)} of {len(ictal)} seizure windows")
    for a_day in [key for key in some[0].margins if not isinstance(key, str)]:
        if not VIEWS[view] or math.log2(a_day) in (0, 4):
            show(f"--false-alarms {a_day:g}", found := figures(task, some, a_day))
        if math.log2(a_day) in (0, 4):
            show(f"  {BASELINE}", at_equal_alarms(task, some, BASELINE, found["background_alarms"]))
    groups = defaultdict(list)
    for each in () if VIEWS[view] else some:
        groups[f"fold {each.fold}"].append(each)
        groups[each.entry.data.source].append(each)
    for name in sorted(groups):
        show(name, figures(task, groups[name], 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("models/seizure-folds"))
    parser.add_argument("--folds", default="4")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--model", nargs="+", help="score these on whom they have not met")
    args = parser.parse_args()
    logging.basicConfig(level="INFO")
    recipe = load_recipe("seizure", (), args.set)
    entries, by_view = list_recordings(recipe), defaultdict(list)
    trained = fold_bundles(recipe, args.folds, args.out, torch.device("cpu"))
    for fold, bundle in enumerate(map(load_bundle, args.model) if args.model else trained, 1):
        if not args.model:
            bundle.save(args.out / str(fold))
        unseen = [each for each in entries if each.subject not in bundle.training["subjects"]]
        for view, trial in trials(fold, bundle, unseen):
            by_view[view].append(trial)
    for view, some in by_view.items():
        report(recipe.task, view, some)


if __name__ == "__main__":
    main()
