"""Small recordings for tests. EDF is written by pyedflib, which the reader does not use."""

import json
from datetime import UTC, datetime

import numpy as np
import pyedflib

from physiostream.cli.main import main
from physiostream.model.manifest import load_task
from physiostream.replay.simulator import simulate
from physiostream.replay.sources import open_recordings

SLEEP, SEIZURE, ACTIVITY, IMU = map(
    load_task, ("sleep", "seizure-intracranial", "activity", "activity-imu")
)
START = datetime(2024, 3, 20, 23, 58, 0)
UNIX_START = START.replace(tzinfo=UTC).timestamp()


def simulated(task, seconds, seed=0):
    """(channels, n) at the task's rate and in its units."""
    return samples_of(simulate(task, seed=seed).between(0, seconds), task)


def samples_of(recording, task):
    return np.hstack([chunk.samples for chunk in recording.chunks(task)])


def one(path, task=SLEEP, **options):
    (recording,) = open_recordings(path, task, **options)
    return recording


def write_edf(path, signals, *, unit="uV", limit=500.5, start=START, annotations=()):
    """`signals` maps a label to (rate, samples). A `.bdf` name gives BDF."""
    is_bdf = path.suffix == ".bdf"
    most = 2 ** (23 if is_bdf else 15) - 1
    kind = pyedflib.FILETYPE_BDFPLUS if is_bdf else pyedflib.FILETYPE_EDFPLUS
    ranges = {
        "physical_min": -limit,
        "physical_max": limit,
        "digital_min": -most,
        "digital_max": most,
    }
    with pyedflib.EdfWriter(str(path), len(signals), kind) as edf:
        edf.setStartdatetime(start)
        for number, (label, (rate, _)) in enumerate(signals.items()):
            edf.setSignalHeader(
                number, {"label": label, "dimension": unit, "sample_frequency": rate, **ranges}
            )
        if signals:
            edf.writeSamples([np.array(samples, float) for _, samples in signals.values()])
        for annotation in annotations:
            edf.writeAnnotation(*annotation)
    return path


def write_night(path, seconds=120, **options):
    """A file whose EEG is not its first channel, among others of other rates."""
    signals = {
        "Resp nasal": (1, np.arange(seconds) % 7),
        "EEG Fpz-Cz": (100, simulated(SLEEP, seconds)[0]),
        "EMG chin": (200, np.zeros(200 * seconds)),
    }
    return write_edf(path, signals, **options)


def write_hypnogram(path, stages, *, start=START):
    rows = [(30 * n, 30, f"Sleep stage {stage}") for n, stage in enumerate(stages)]
    return write_edf(path, {}, start=start, annotations=rows)


def edit(path, old, new):
    """Change bytes in place, as many for as many."""
    data = path.read_bytes()
    assert old in data and len(old) == len(new)
    path.write_bytes(data.replace(old, new))
    return path


def pause(path, *, after, seconds):
    """Make a file of one-second records EDF+D, with a pause. Onsets must keep their digits."""
    with pyedflib.EdfReader(str(path)) as edf:
        records = edf.datarecords_in_file
    for record in reversed(range(after, records)):
        edit(path, b"+%d\x14\x14" % record, b"+%d\x14\x14" % (record + seconds))
    return edit(path, b"EDF+C", b"EDF+D")


def command(capsys, *words):
    """Run a command in this process; return its exit code, output and error text."""
    code = main([str(word) for word in words])
    return code, *capsys.readouterr()


def classified(capsys, *words):
    code, out, err = command(capsys, "classify", *words, "--format", "jsonl")
    assert code == 0, err
    return [json.loads(line) for line in out.splitlines()]


def assert_same_labels(ours, theirs, tolerance=1e-4):
    fields = ("window", "start", "end", "status", "label")
    assert [[row[f] for f in fields] for row in ours] == [
        [row[f] for f in fields] for row in theirs
    ]
    for a, b in zip(ours, theirs, strict=True):
        shares = [list((row["probabilities"] or {}).values()) for row in (a, b)]
        np.testing.assert_allclose(*shares, atol=tolerance)
