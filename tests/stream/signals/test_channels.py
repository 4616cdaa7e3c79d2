import pytest

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task
from physiostream.stream.signals.channels import find_channel, pick_channels


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["EEG Pz-Oz", "EEG Fpz-Cz", "EOG horizontal"], 1),
        (["ECG", " eeg FPZ-CZ. "], 1),
        (["EEG O1-REF", "EEG C4-REF"], 1),
        (["O2A1", "C3A2", "Lefteye"], 1),
        (["ch1"], 0),
        (["Status", "A7"], 1),
        (["Sound", "EEG"], 1),
        (["EEG(sec)", "ECG", "EEG"], 2),
        (["EEG left temporal"], 0),
        (["Delta_AF7", "RAW_TP9", "RAW_AF7", "HeadBandOn"], 2),
    ],
)
def test_the_best_eeg_channel_is_chosen(names, chosen):
    assert pick_channels(load_task("sleep"), names) == (chosen,)


@pytest.mark.parametrize(
    "names", [["ch1", "ch2"], ["ECG"], ["Lead II"], ["V5"], ["E1-M2"], ["x", "y", "z"]]
)
def test_no_clear_eeg_channel_lists_them(names):
    with pytest.raises(UserError, match=names[-1]):
        pick_channels(load_task("sleep"), names)


def test_a_name_used_twice_is_chosen_by_number():
    names = ["Fpz-Cz", "EEG Fpz-Cz"]
    with pytest.raises(UserError, match="channels 1 and 2"):
        pick_channels(load_task("sleep"), names)
    assert find_channel(load_task("sleep"), "2", names) == 1


def test_axes_are_found_in_any_order_and_spelling():
    names = ["gyro_z", "Gyroscope Y", "gx", "Z", "acc_y", "Acceleration x (m/s^2)"]
    assert pick_channels(load_task("activity-imu"), names) == (5, 4, 3, 2, 1, 0)


def test_missing_axes_are_named():
    with pytest.raises(UserError, match="needs gx gy gz"):
        pick_channels(load_task("activity-imu"), ["x", "y", "z"])


@pytest.mark.parametrize(
    ("names", "units", "chosen"),
    [
        ("FP1-F7,-,T8-P8,.,ECG,VNS,LOC-ROC,T8-P8", "", (0, 2, 7)),
        ("EEG Fp1,EKG EKG,SPO2,HR,1,2,MK,EEG F7,T3", "", (0, 7, 8)),
        ("TP9,AF7,AF8,TP10,Right AUX", "", (0, 1, 2, 3)),
        ("A1,B1,E256,x", "", (0, 1, 2)),
        ("1,2,3", "uV,,mV", (0, 2)),
    ],
)
def test_seizure_takes_every_eeg_channel_and_nothing_else(names, units, chosen):
    stated = units.split(",") if units else ()
    assert pick_channels(load_task("seizure"), names.split(","), stated) == chosen


def test_more_channels_than_the_limit_are_refused():
    with pytest.raises(UserError, match="at most 256 channels, not 257"):
        pick_channels(load_task("seizure"), [f"E{n}" for n in range(257)])
