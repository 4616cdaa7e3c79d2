import subprocess
import sys

import mne
import numpy as np
import pytest

from physiostream import api
from support.recordings import ACTIVITY, SLEEP, UNIX_START, one, samples_of, simulated, write_night


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    return write_night(tmp_path_factory.mktemp("api") / "night.edf", 300)


@pytest.fixture(scope="module")
def expected(night):
    return api.classify(night, "sleep")


@pytest.fixture(scope="module")
def eeg(night):
    return samples_of(one(night), SLEEP)[0]


def assert_same(result, expected):
    assert result.labels == expected.labels
    np.testing.assert_allclose(result.probabilities, expected.probabilities, atol=1e-4)


def test_an_array_gives_the_labels_of_its_file(eeg, expected):
    assert expected.probabilities.shape == (10, 5)
    assert_same(api.classify(eeg, "sleep", rate=100, unit="uV"), expected)
    both = np.stack([eeg[::-1], eeg], axis=1) / 1e6
    assert_same(api.classify(both, "sleep", rate=100, unit="V", channels=["O1", "C4"]), expected)


def test_an_mne_raw_gives_the_labels_of_its_file(night, expected):
    raw = mne.io.read_raw_edf(night, include=["EEG Fpz-Cz"], verbose="error")
    assert_same(api.classify(raw, "sleep"), expected)
    assert api.classify(raw.crop(60), "sleep")[0].time == UNIX_START + 90


def test_a_raws_bad_channels_and_skips_are_not_labelled(eeg, expected):
    info = mne.create_info(["Fpz-Cz", "C4", "Cz"], 100, ["eeg", "eeg", "misc"])
    raw = mne.io.RawArray(np.stack([0 * eeg, eeg, eeg]) / 1e6, info, verbose="error")
    raw.info["bads"] = ["Fpz-Cz"]
    assert_same(api.classify(raw, "sleep"), expected)
    raw.set_annotations(mne.Annotations([60], [30], ["BAD_ACQ_SKIP"]))
    assert api.classify(raw, "sleep")[2].status == "gap"


def test_motion_needs_no_unit():
    motion = simulated(ACTIVITY, 60)
    expected = api.classify(motion, "activity", rate=50, unit="g")
    assert_same(api.classify(motion.T * 9.80665, "activity", rate=50), expected)


def test_a_labeller_gives_the_same_labels_however_samples_are_cut(eeg, expected):
    labeller = api.Labeller("sleep", rate=100, unit="uV")
    labels = [label for part in np.array_split(eeg, 77) for label in labeller.push(part)]
    assert [label.label for label in labels] == expected.labels
    assert labeller.push(eeg[:3000], index=36_000)[0].windows == 2
    chunk = api.Chunk.of(eeg, index=0, rate=100, unit="uV", channels=["EEG"])
    assert [label.label for label in labeller.push(chunk, stream="other")] == expected.labels


def test_a_folder_is_labelled_a_recording_at_a_time(tmp_path):
    for name in "ab":
        write_night(tmp_path / f"{name}.edf", 60)
    assert [(each.name, len(each)) for each in api.classify_all(tmp_path, "sleep")] == [
        ("a", 2),
        ("b", 2),
    ]
    with pytest.raises(api.UserError, match="classify_all"):
        api.classify(tmp_path, "sleep")


def test_a_result_saves_itself_by_the_files_name(expected, tmp_path):
    for name in ("a.csv", "a.tsv", "a.edf"):
        expected.save(tmp_path / name)
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 11
    bouts = len((tmp_path / "a.tsv").read_text().splitlines()) - 1
    assert len(mne.read_annotations(tmp_path / "a.edf")) == bouts == len(expected.bouts)


@pytest.mark.parametrize(
    ("shape", "options", "reason"),
    [
        (3000, {"unit": "uV"}, "rate"),
        (3000, {"rate": 100}, "unit"),
        ((4, 3000), {"rate": 100}, "channels"),
    ],
)
def test_what_an_array_cannot_tell_is_asked_for(shape, options, reason):
    with pytest.raises(api.UserError, match=reason):
        api.classify(np.ones(shape), "sleep", **options)


def test_every_name_resolves_and_the_client_needs_no_torch():
    assert all(getattr(api, name).__name__ == name for name in api.__all__)
    code = "import sys; from physiostream.api import Client; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0
