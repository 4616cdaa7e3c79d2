"""The bundles in the package. Floors lie a little under the figures in docs/models.md."""

import json

import numpy as np
import pytest
from scipy import signal

from physiostream.cli.main import main
from physiostream.model.bundle import load_bundle
from physiostream.model.engine import Engine
from physiostream.model.manifest import SHIPPED, shipped_bundles
from physiostream.replay.sources import open_recordings
from physiostream.training.data.cutting import cut_windows
from physiostream.training.recipe import load_recipe
from support import signals
from support.bad_signals import car_ride, off_the_head


@pytest.mark.parametrize("task", shipped_bundles())
def test_a_bundle_is_small_pretrained_has_a_card_and_comes_from_its_recipe(task):
    bundle, folder = load_bundle(task), SHIPPED / task
    assert sum(path.stat().st_size for path in folder.iterdir()) < 2e6
    assert bundle.training["pretrained"]
    assert load_recipe(bundle.training["recipe"]) == load_recipe(bundle.name)
    assert bundle.id in (folder / "README.md").read_text()
    met = {*bundle.training["subjects"], *bundle.training["validation"]}
    assert not met & {*bundle.training["test"], "sleep-edf:00"}
    assert task != "sleep" or not met & {"ucd:018", "ucd:022"}


@pytest.mark.data
@pytest.mark.parametrize(
    ("words", "floor"),
    [
        ("sleep --data sleep-edf-excerpt", 0.88),
        ("sleep --data ucddb:ucddb018,ucddb022", 0.82),
        ("sleep --data scalp-eeg:eegmat/ --label W --channel C4", 0.9),
        ("activity --data body-worn:selfback*_wrist", 0.85),
        ("activity --data body-worn:dsads/", 0.93),
        ("seizure-intracranial --data bonn", 0.975),
        ("activity --data motionsense:sub_4 --rotate", 0.9),
        ("activity-imu --data hapt", 0.96),
    ],
)
def test_unseen_subjects_are_labelled_well(data, capsys, words, floor):
    assert main(["evaluate", "--format", "json", "--model", *words.split()]) == 0
    figures = json.loads(capsys.readouterr().out)
    ancr = figures["readouts"]["ANCR"]
    assert not figures["notes"]
    assert ancr["accuracy"] > floor and ancr["withheld"] <= 0.01 * ancr["windows"]


@pytest.mark.data
def test_a_long_seizure_is_never_taken_for_the_baseline_and_its_end_is_seen(data):
    engine = Engine("seizure-intracranial", "cpu")
    quiet, seizure = (
        cut_windows(engine.task, open_recordings(name, engine.task)[0].chunks(engine.task)).samples
        for name in ("bonn:Z010", "bonn:S010")
    )
    windows = np.concatenate([quiet, *[seizure] * 20, quiet])
    fresh = np.zeros((1, engine.context_size), np.float32)
    given = engine.predict(windows, np.zeros(len(windows), np.int64), fresh)
    alarms = given.probabilities.argmax(1) == engine.task.classes.index("seizure")
    assert not alarms[:23].any() and alarms[26:-23].all() and not alarms[-20:].any()


@pytest.fixture(scope="module")
def night(data):
    """The real excerpt's windows and stages, and a function that labels windows as one stream."""
    engine = Engine("sleep", "cpu")
    [recording] = open_recordings("sleep-edf-excerpt", engine.task)
    cut = cut_windows(engine.task, recording.chunks(engine.task))

    def label(windows):
        fresh = np.zeros((1, engine.context_size), np.float32)
        given = engine.predict(np.float32(windows), np.zeros(len(windows), np.int64), fresh)
        return np.array(engine.task.classes)[given.probabilities.argmax(1)]

    return cut.samples, np.array(recording.window_truth(engine.task, cut.numbers)), label


@pytest.mark.data
def test_eight_hours_of_wake_first_do_not_spoil_the_night(night):
    windows, truth, label = night
    day = np.resize(windows[truth == "W"], (960, 1, 3000))
    labels = label(np.concatenate([day, windows]))
    assert np.mean(labels[:960] == "W") > 0.95
    assert np.mean(labels[960:] == truth) > np.mean(label(windows) == truth) - 0.03


@pytest.mark.data
def test_a_stream_may_start_in_mid_sleep(night):
    windows, truth, label = night
    starts = np.flatnonzero(np.isin(truth, ["N2", "N3"]))[::8]
    cold = np.concatenate([label(windows[at:])[:10] == truth[at : at + 10] for at in starts])
    warm = label(windows) == truth
    assert cold.mean() > np.concatenate([warm[at : at + 10] for at in starts]).mean() - 0.1


@pytest.mark.data
@pytest.mark.parametrize("gain", [-1, 0.5, 2])
def test_sleep_labels_hold_through_another_amplifier(night, gain):
    windows, _, label = night
    other = gain * signal.sosfiltfilt(signal.butter(2, 35, fs=100, output="sos"), windows)
    assert np.mean(label(other) == label(windows)) > 0.85


@pytest.mark.data
def test_no_start_in_a_real_night_loses_a_window(night):
    windows = night[0][:, 0]
    for first in range(0, len(windows) - 8, 8):
        piece = signals.chunk("sleep", windows[first : first + 8].reshape(1, -1))
        assert {each.status for each in signals.label("sleep", [piece])} == {"ok"}


def test_a_lead_that_is_off_the_head_gets_no_stage():
    for name, samples in off_the_head(600).items():
        labels = signals.label("sleep", [signals.chunk("sleep", samples)])
        assert {each.label for each in labels} == {None}, name


@pytest.mark.parametrize("bounce_g", [0.02, 0.05, 0.1])
def test_a_simulated_car_ride_is_not_gait(bounce_g):
    labels = signals.label("activity", [signals.chunk("activity", car_ride(600, bounce_g))])
    assert np.mean([each.label == "still" for each in labels]) > 0.98
