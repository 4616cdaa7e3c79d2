"""Sleep on other amplifiers, in wake, from a cold start, and how soon `sleep-fast` tells a stage.

Only real recordings of people whom the model has not met are scored. They are found through
PHYSIOSTREAM_DATA.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import signal

from physiostream.api import classify
from physiostream.model.bundle import load_bundle
from physiostream.model.manifest import load_task
from physiostream.model.task import STAGES
from physiostream.replay.files.signal import Interval
from physiostream.replay.sources import open_recordings
from physiostream.replay.truth.comparison import compare, scored_bouts
from physiostream.replay.truth.score import aligned, figure, score
from physiostream.stream.labelling.events import Debouncer
from physiostream.training.evaluate.evaluation import role_of

NIGHTS = "ucddb:ucddb018,ucddb022"
AWAKE = {
    **{f"arithmetic, on {lead}": f"scalp-eeg:eegmat/ {lead}" for lead in ("C4", "F3", "Fp1", "O2")},
    "a consumer headset": "scalp-eeg:guinea-bissau/",
    "an afternoon on Pz-Oz": "sleep-edf-daytime",
    "children": "scalp-eeg:adhd-children/",
}
# An event is right if the scorer has its stage this near.
NEAR_SECONDS = 30


@dataclass(frozen=True)
class Take:
    model: str
    samples: np.ndarray
    rate: float
    truth: list[str | None]

    def labelled(self, samples: np.ndarray | None = None, task: str = "sleep"):
        given = self.samples if samples is None else samples
        return classify(given, task, model=self.model, rate=self.rate, unit="uV", device="cpu")


def takes(model: str, source: str, label: str | None = None) -> Iterator[Take]:
    """A source may end in a space and a channel."""
    task, bundle = load_task(model), load_bundle(model)
    source, _, channel = source.partition(" ")
    for each in open_recordings(source, task, channel=channel or None):
        if not role_of(bundle, each.subject) and (count := each.windows(task)):
            truth = [label] * count if label else each.window_truth(task, range(count))
            yield Take(model, each.signal.padded(0, each.length)[0], each.rate, truth)


def accuracy(model: str, nights: list[Take], excerpt: Take) -> str:
    def band(take: Take) -> np.ndarray:
        passed = signal.butter(2, (0.5, 30), "band", fs=take.rate, output="sos")
        return signal.sosfilt(passed, take.samples)

    cases = {
        "UCD nights": (nights, lambda take: None),
        "  at half the gain": (nights, lambda take: take.samples / 2),
        "  at double": (nights, lambda take: take.samples * 2),
        "  through 0.5 to 30 Hz": (nights, band),
        "Sleep-EDF excerpt": ([excerpt], lambda take: None),
        **{
            name: (list(takes(model, each, "W")), lambda take: None) for name, each in AWAKE.items()
        },
    }
    rows = [["", "epochs", "right", *STAGES, "withheld"]]
    for name, (own, change) in cases.items():
        labels = [label for take in own for label in take.labelled(change(take)).labels]
        got = score((true for take in own for true in take.truth), labels, STAGES)
        shares = got.accuracy, *got.recall.values(), got.withheld / max(1, got.count)
        rows.append([name, str(got.count), *(figure(100 * each, ".1f") for each in shares)])
    return aligned(rows)


def summaries(nights: list[Take]) -> str:
    names, rows = ("TST", "SOL", "LPS", "WASO", "WASO_LPS"), []
    for number, take in enumerate(nights, 1):
        result = take.labelled()
        task = result.timeline.task
        truth = [Interval(30 * n, 30 * n + 30, true or "?") for n, true in enumerate(take.truth)]
        found = compare(task, result.bouts, scored_bouts(truth, task))
        errors = (f"{found['errors'][name]:+.1f}" for name in names)
        rows.append([f"night {number}, {found['agreement']:.1f}% right", *errors])
    return aligned([["error in minutes", *names], *rows])


def cold_starts(nights: list[Take], excerpt: Take) -> str:
    def first_twenty(take: Take, epoch: int) -> list:
        size = round(30 * take.rate)
        return list(take.labelled(take.samples[epoch * size : (epoch + 20) * size]))

    awake = [
        any(each.label in STAGES[1:] for each in first_twenty(take, n)[:4])
        for take in (*nights, excerpt)
        for n in range(len(take.truth) - 20)
        if set(take.truth[n : n + 10]) == {"W"}
    ]
    lossy = [
        any(each.status == "unfamiliar" for each in first_twenty(excerpt, n))
        for n in range(len(excerpt.truth) - 20)
    ]
    return (
        f"{sum(awake)} of {len(awake)} starts before five minutes of wake have sleep within two\n"
        f"{sum(lossy)} of {len(lossy)} starts in the excerpt lose a window as unfamiliar"
    )


def announcements(takes: list[Take]) -> str:
    """An onset is that of a scored bout of two minutes or more."""
    rows = [["", "onsets", "told", "median s", "events", "wrong"]]
    for stage in ("N3", "REM"):
        for name in ("sleep", "sleep-fast"):
            delays, wrong = [], []
            for take in takes:
                result, debouncer = take.labelled(task=name), Debouncer()
                task = result.timeline.task
                states = [
                    (debouncer.push(task, each), each.end, debouncer.state) for each in result
                ]
                inside = np.array([true == stage for true in take.truth])
                for first, stop in np.flatnonzero(np.diff(inside, prepend=0, append=0)).reshape(
                    -1, 2
                ):
                    if stop - first >= 4:
                        told = (
                            t
                            for _, t, now in states
                            if now == stage and 30 * first < t <= 30 * stop
                        )
                        delays.append(next(told, np.nan) - 30 * first)
                for event, end, _ in states:
                    if event and event.state == stage:
                        near = (
                            max(0, int(end - 30 - NEAR_SECONDS) // 30),
                            int(end + NEAR_SECONDS) // 30,
                        )
                        wrong.append(not inside[near[0] : near[1] + 1].any())
            told = np.array(delays)[np.isfinite(delays)]
            counts = len(delays), len(told), round(np.median(told)), len(wrong), sum(wrong)
            rows.append([f"{stage}, {name}", *map(str, counts)])
    return aligned(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sleep")
    model = parser.parse_args().model
    nights, (excerpt,) = list(takes(model, NIGHTS)), takes(model, "sleep-edf-excerpt")
    parts = accuracy(model, nights, excerpt), summaries(nights), cold_starts(nights, excerpt)
    print(load_bundle(model).id, *parts, announcements([*nights, excerpt]), sep="\n\n")


if __name__ == "__main__":
    main()
