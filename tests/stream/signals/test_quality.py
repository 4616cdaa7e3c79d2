"""Bad signals get a status and no label; real ones are left alone."""

import numpy as np
import pytest
from scipy import signal as dsp

from physiostream.model.manifest import load_task
from physiostream.replay.sources import open_recordings
from support.bad_signals import bad_eeg, bad_motion, hum
from support.signals import chunk, label, simulated


def withheld(labels):
    assert all((one.label is None) == (one.status != "ok") for one in labels)
    return np.mean([one.status != "ok" for one in labels])


@pytest.mark.parametrize("task", ["sleep", "seizure", "seizure-intracranial"])
@pytest.mark.parametrize("rate", [100, 256])
def test_bad_eeg_is_flagged_with_its_cause(task, rate):
    good = simulated("sleep", 600, rate=rate)
    for name, (samples, status) in bad_eeg(good, rate, task).items():
        labels = label(task, [chunk(task, samples, rate=rate)])
        assert withheld(labels) >= 0.99, name
        assert np.mean([one.status == status for one in labels]) > 0.9, name


@pytest.mark.parametrize("task", ["activity", "activity-imu"])
def test_bad_acceleration_is_flagged(task):
    for name, samples in bad_motion(simulated(task, 600)).items():
        assert withheld(label(task, [chunk(task, samples)])) >= 0.99, name


@pytest.mark.data
@pytest.mark.parametrize(
    ("task", "source"),
    [
        ("sleep", "sleep-edf-excerpt"),
        ("sleep", "ucddb:ucddb018,ucddb022"),
        ("seizure-intracranial", "bonn:S,Z"),
        ("seizure", "scalp-eeg:siena/"),
        ("activity-imu", "hapt:user02"),
        ("activity", "hapt:user04"),
        ("activity", "body-worn:dsads*leg"),
    ],
)
def test_real_scored_windows_are_seldom_flagged(data, task, source):
    spec, scored = load_task(task), []
    for recording in open_recordings(source, spec):
        labels = label(task, recording.chunks(spec))
        truth = recording.window_truth(spec, [one.window for one in labels])
        scored += [one for one, true in zip(labels, truth, strict=True) if true]
    assert len(scored) > 200
    assert withheld(scored) <= 0.02


@pytest.mark.data
@pytest.mark.parametrize("rate", [100, 256])
@pytest.mark.parametrize("mains", [49.9, 60.05])
def test_hum_on_good_eeg_changes_hardly_a_label(data, rate, mains):
    spec = load_task("sleep")
    (recording,) = open_recordings("sleep-edf-excerpt", spec)
    clean = np.hstack([piece.samples for piece in recording.chunks(spec)])
    clean = dsp.resample_poly(clean, rate, 100, axis=1)
    plain, humming = (
        label("sleep", [chunk("sleep", samples, rate=rate)])
        for samples in (clean, clean + hum(clean.shape[1], rate, mains, 200))
    )
    assert withheld(humming) <= 0.01
    assert np.mean([a.label == b.label for a, b in zip(plain, humming, strict=True)]) >= 0.98
