"""Bad signals get a status and no label; real ones are left alone."""

import numpy as np
import pytest
from scipy import signal as dsp

from physiostream.model.manifest import load_task
from physiostream.replay.sources import open_recordings
from physiostream.stream.signals.prepare import prepare
from physiostream.stream.signals.resample import Sampling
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
@pytest.mark.parametrize("rate", [100, 100.4, 255.2, 256, 257.2])
@pytest.mark.parametrize("mains", [49.9, 60.05])
def test_hum_on_good_eeg_changes_hardly_a_label(data, rate, mains):
    spec = load_task("sleep")
    (recording,) = open_recordings("sleep-edf-excerpt", spec)
    clean = np.hstack([piece.samples for piece in recording.chunks(spec)])
    clean = dsp.resample_poly(clean, round(10 * rate), 1000, axis=1)
    plain, humming = (
        label("sleep", [chunk("sleep", samples, rate=rate)])
        for samples in (clean, clean + hum(clean.shape[1], rate, mains, 200))
    )
    assert withheld(humming) <= 0.01
    assert np.mean([a.label == b.label for a, b in zip(plain, humming, strict=True)]) >= 0.98


@pytest.mark.data
@pytest.mark.parametrize("rate", [99.6, 100.4, 255.2, 257.2])
def test_a_measured_rate_gives_the_labels_of_the_round_one_at_its_own_times(data, rate):
    spec = load_task("sleep")
    (recording,) = open_recordings("sleep-edf-excerpt", spec)
    clean = np.hstack([piece.samples for piece in recording.chunks(spec)])
    own = dsp.resample_poly(clean, round(10 * rate), 1000, axis=1)
    assert Sampling.of(spec, rate, 1)[:4] == Sampling.of(spec, 100 if rate < 200 else 256, 1)[:4]
    exact, got = (
        label("sleep", [chunk("sleep", x, rate=r)]) for x, r in ((clean, 100), (own, rate))
    )
    pairs = list(zip(exact, got, strict=True))
    assert np.mean([(a.end, a.label) == (b.end, b.label) for a, b in pairs]) >= 0.98


@pytest.mark.parametrize("rate", [100, 100.5, 128, 249, 256, 257.2, 500])
@pytest.mark.parametrize("mains", [49.95, 60.05])
@pytest.mark.parametrize("task", ["sleep", "seizure-intracranial"])
def test_no_hum_is_left_at_any_rate(task, mains, rate):
    spec, sampling = load_task(task), Sampling.of(load_task(task), rate, 1)
    size = sampling.margin + sampling.length
    clean = simulated("sleep", 31, rate=round(rate))[:, :size]
    raw = [(clean + hum(size, rate, mains, height)).astype("<f4").tobytes() for height in (99, 999)]
    faint, strong = prepare(spec, sampling, raw).samples
    assert np.std(strong - faint) < 0.5
