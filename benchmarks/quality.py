"""How many simulated faults, and how many real scored windows, get no label.

The real recordings are found through PHYSIOSTREAM_DATA.
"""

import sys
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np
from scipy import signal as dsp

from physiostream.model.manifest import load_task
from physiostream.replay.sources import open_recordings
from physiostream.stream.messages.records import Label
from support.bad_signals import bad_eeg, bad_motion, hum
from support.signals import chunk, label

REAL = {
    "sleep": ("sleep-edf-excerpt", "ucddb"),
    "seizure": ("scalp-eeg",),
    "seizure-intracranial": ("bonn",),
    "activity": ("hapt", "motionsense"),
    "activity-imu": ("hapt",),
}


def report(name: str, labels: list[Label]) -> None:
    flagged = Counter(one.status for one in labels if one.status != "ok")
    print(f"{name:<60} {flagged.total() / len(labels):8.2%} of {len(labels):>6} {dict(flagged)}")


def samples_of(source: str, task: str) -> np.ndarray:
    spec = load_task(task)
    return np.hstack([piece.samples for piece in open_recordings(source, spec)[0].chunks(spec)])


def main() -> None:
    for task, sources in REAL.items():
        spec = load_task(task)
        for source in sources:
            scored = []
            for recording in open_recordings(source, spec):
                labels = label(task, recording.chunks(spec))
                truth = recording.window_truth(spec, [one.window for one in labels])
                scored += [one for one, true in zip(labels, truth, strict=True) if true]
            report(f"real: {task} on {source}", scored)
    for rate in (100, 256):
        eeg = dsp.resample_poly(samples_of("sleep-edf-excerpt", "sleep"), rate, 100, axis=1)
        for task in ("sleep", "seizure"):
            for name, (samples, _) in bad_eeg(eeg, rate, task).items():
                report(
                    f"fault: {task}, {rate} Hz, {name}",
                    label(task, [chunk(task, samples, rate=rate)]),
                )
            plain = label(task, [chunk(task, eeg, rate=rate)])
            for mains in (49.9, 60.05):
                humming = label(
                    task, [chunk(task, eeg + hum(eeg.shape[1], rate, mains, 200), rate=rate)]
                )
                same = np.mean([a.label == b.label for a, b in zip(plain, humming, strict=True)])
                print(
                    f"hum: {task}, {rate} Hz, 200 uV at {mains} Hz: {same:.2%} of labels unchanged"
                )
    for task in ("activity", "activity-imu"):
        for name, samples in bad_motion(samples_of("hapt:exp03", task)).items():
            report(f"fault: {task}, {name}", label(task, [chunk(task, samples)]))


if __name__ == "__main__":
    main()
