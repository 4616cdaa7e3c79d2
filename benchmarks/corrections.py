"""What corrections and enrolment gain on people whom a model has not met, through the core.

A simulated user watches the early part of a person's recordings, and corrects labels that are
wrong at the time, spread evenly, up to 20. Only the later part is scored: the second session of a
HAPT subject, the short trials of a MotionSense subject, the second half of each activity on a
wrist, and a night from the first change of stage after its middle. A withheld label is wrong.
"""

import argparse
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby

import numpy as np

from physiostream.model.engine import Engine
from physiostream.replay.files.signal import Interval
from physiostream.replay.recording import Recording
from physiostream.replay.simulator import simulate
from physiostream.replay.sources import open_recordings
from physiostream.stream.core import Core
from physiostream.stream.labelling.classifier import Outcome
from physiostream.stream.labelling.corrections import MAX_ATOMS
from physiostream.stream.messages import edits
from physiostream.stream.messages.edits import Edit, PersonalAtom
from physiostream.training.enroll import enroll, read_examples

SOURCES = {"activity": ["hapt", "motionsense"], "sleep": ["ucddb:ucddb018,ucddb022"]}


@dataclass(frozen=True)
class Part:
    """A recording, whose windows from `later` on are scored."""

    recording: Recording
    truth: list[str | None]
    later: int


@dataclass(frozen=True)
class Errors:
    """Errors among one person's later windows."""

    person: str
    windows: int
    corrections: float
    plain: int
    corrected: float
    enrolled: int


def people(engine: Engine, sources: Sequence[str], side: str) -> Iterator[tuple[str, list[Part]]]:
    """Each night, or each subject's recordings with the early ones first."""
    training, task = engine.bundle.training, engine.task
    met = {*training["subjects"], *training["validation"]}
    recordings = [
        each
        for source in sources
        for each in open_recordings(source, task)
        if (each.subject not in met if side == "test" else each.subject in training["validation"])
    ]

    def truth(recording: Recording) -> list[str | None]:
        return recording.window_truth(task, range(recording.windows(task)))

    if task.name == "sleep":
        for night in recordings:
            stages = truth(night)
            changes = (
                n for n in range(len(stages) // 2, len(stages)) if stages[n] != stages[n - 1]
            )
            yield night.name, [Part(night, stages, next(changes))]
        return
    recordings.sort(key=lambda each: (each.subject, each.name))
    for subject, (*own,) in groupby(recordings, lambda each: each.subject):
        if own[0].name.endswith("_wrist"):
            halves = [_half(each, bout, n) for n in (0, 1) for each in own for bout in each.truth]
            early, late = halves[: len(halves) // 2], halves[len(halves) // 2 :]
            parts = [Part(each, truth(each), each.windows(task)) for each in early]
            yield subject, parts + [Part(each, truth(each), 0) for each in late]
            continue
        # MotionSense's names are ACTIVITY_TRIAL_sub_N, and its trials from 11 on came later.
        long_trials = [each for each in own if "_sub_" in each.name and _trial(each) < 10]
        early = sorted(long_trials, key=_trial) or own[:1]
        parts = [Part(each, truth(each), each.windows(task)) for each in early]
        yield subject, parts + [Part(each, truth(each), 0) for each in own if each not in early]


def _half(recording: Recording, bout: Interval, which: int) -> Recording:
    edges = bout.start, (bout.start + bout.end) / 2, bout.end
    return replace(recording.between(*edges[which : which + 2]), name=f"from {edges[which]}")


def _trial(recording: Recording) -> int:
    return int(recording.name.split("_")[1])


def correct(core: Core, outcome: Outcome, label: str) -> None:
    was = outcome.label
    atom = PersonalAtom(was.recording, was.window, label, was.model, outcome.signature)
    core.edit(was.stream, Edit("correct", was.task, atom, edits.VERSION))


def serve(engine: Engine, parts: Sequence[Part], chances: Sequence[float]) -> tuple[int, int]:
    """Return the later errors and the corrections made.

    The user may correct one more label at each of `chances`, which are shares of the early part.
    """
    core, task = Core([engine]), engine.task
    early = sum(name is not None for part in parts for name in part.truth[: part.later])
    scored = sum(name is not None for part in parts for name in part.truth[part.later :])
    seen = made = right = 0
    for part in parts:
        seconds = task.hop_seconds if len(chances) and part.later else None
        for chunk in part.recording.chunks(task, seconds=seconds):
            for outcome in core.classifier.label(core.cut(chunk, "person")):
                label = outcome.label
                if (truth := part.truth[label.window]) is None:
                    continue
                if label.window >= part.later:
                    right += label.label == truth
                    continue
                seen += 1
                due = made < len(chances) and seen >= chances[made] * early
                if due and label.label != truth and outcome.signature:
                    correct(core, outcome, truth)
                    made += 1
    return scored - right, made


def measure(engine: Engine, person: str, parts: Sequence[Part], count: int, users: int) -> Errors:
    task = engine.task
    # The users differ in when they look, and so in which errors they correct.
    runs = [serve(engine, parts, (np.arange(count) + n / users) / count) for n in range(users)]
    errors, made = np.mean(runs, 0).tolist()
    early = [
        part.recording.between(0, (part.later - 1) * task.hop_seconds + task.window_seconds)
        for part in parts
        if part.later
    ]
    bundle = enroll(engine.bundle, task, read_examples(engine.bundle, task, early), "enrolled")
    windows = sum(name is not None for part in parts for name in part.truth[part.later :])
    plain, enrolled = (serve(each, parts, ())[0] for each in (engine, Engine(bundle, "cpu")))
    return Errors(person, windows, made, plain, errors, enrolled)


def microseconds_a_window(engine: Engine, atoms: int, streams: int = 64) -> float:
    """Windowing and labelling of simulated streams in one-second chunks, each with `atoms`."""
    core, task, spent, count = Core([engine]), engine.task, 0.0, 0
    recording = simulate(task).between(0, (atoms + 42) * task.hop_seconds)
    for chunk in recording.chunks(task, seconds=1):
        began = time.process_time()
        windows = [each for n in range(streams) for each in core.cut(chunk, str(n))]
        outcomes = core.classifier.label(windows)
        if chunk.index / recording.rate > (atoms + 4) * task.hop_seconds:
            spent, count = spent + time.process_time() - began, count + len(outcomes)
        for outcome in outcomes:
            if outcome.label.window < atoms and outcome.signature:
                correct(core, outcome, task.classes[outcome.label.window % 2])
    return 1e6 * spent / count


def gain_of(results: Sequence[Errors], method: str) -> dict[str, float]:
    plain, after = np.array([(each.plain, getattr(each, method)) for each in results]).T
    points = 100 * (plain - after) / [each.windows for each in results]
    return {"errors_removed": 100 * (1 - after.sum() / plain.sum()), "worst_points": points.min()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=list(SOURCES))
    parser.add_argument("--source", nargs="+", help="default: the task's public data")
    parser.add_argument("--side", choices=("test", "validation"), default="test")
    parser.add_argument("--corrections", type=int, default=20)
    parser.add_argument("--users", type=int, default=5, help="simulated users to average over")
    parser.add_argument("--json", action="store_true", help="one JSON object a model")
    args = parser.parse_args()
    for model in args.model:
        engine = Engine(model, "cpu")
        found = people(engine, args.source or SOURCES[engine.task.name], args.side)
        results = [measure(engine, *each, args.corrections, args.users) for each in found]
        if not results:
            parser.error(f"no {args.side} subject of {engine.id} is in the data: give --source")
        gains = {method: gain_of(results, method) for method in ("corrected", "enrolled")}
        costs = {n: microseconds_a_window(engine, n) for n in (0, 20, MAX_ATOMS)}
        if args.json:
            each = [asdict(result) for result in results]
            print(json.dumps({"model": engine.id, "people": each, **gains, "cpu_us": costs}))
            continue
        print(f"{engine.id}\n{'':16} windows  corrections  errors  corrected  enrolled")
        for result in results:
            print("{:16} {:7} {:12.1f} {:7} {:10.1f} {:9}".format(*asdict(result).values()))
        for method, gain in gains.items():
            text = "{:.1f}% of the errors removed; the worst change is {:+.1f} points"
            print(f"{method}: {text.format(*gain.values())}")
        print("CPU-us a window:", ", ".join(f"{us:.0f} with {n} atoms" for n, us in costs.items()))


if __name__ == "__main__":
    main()
