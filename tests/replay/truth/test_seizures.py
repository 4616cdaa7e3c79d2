"""Seizure annotations as their publishers write them, and alarms scored against them."""

import json
import zipfile

import numpy as np
import pytest

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task
from physiostream.replay.files.signal import Interval
from physiostream.replay.sources import open_recordings
from physiostream.replay.truth.event_score import event_figures, score_events
from physiostream.stream.labelling.bouts import Bout
from support.recordings import command, one, write_edf
from support.signals import simulated

TASK = load_task("seizure")
ONE = [(0, 40, "background"), (40, 60, "seizure"), (60, 90, "background")]
NONE = [(0, 90, "background")]
SZCORE = "onset\tduration\teventType\tconfidence\tchannels\tdateTime\trecordingDuration\n"
TUSZ = "# version = csv_v1.0.0\n# bname = a\n# montage_file = x.txt\n#\n"
TUSZ += "channel,start_time,stop_time,label,confidence\n"


def write_bed(path):
    """It starts at 23:58:00, and has a simulated seizure from 40 to 60 s."""
    samples = simulated("seizure", 90)
    signals = {f"EEG E{n}": (100, row) for n, row in enumerate(samples)}
    return write_edf(path, signals | {"EKG": (200, np.zeros(18_000))}, limit=1000)


@pytest.mark.parametrize(
    ("name", "labels", "text", "truth"),
    [
        ("a_eeg", "a_events.tsv", SZCORE + "40.00\t20.00\tsz_foc_ia\tn/a\tn/a\tn/a\t90.00\n", ONE),
        ("a_eeg", "a_events.tsv", SZCORE + "0.00\t90.00\tbckg\tn/a\tn/a\tn/a\t90.00\n", NONE),
        ("a", "a.csv_bi", TUSZ + "TERM,40.0000,60.0000,seiz,1.0000\n", ONE),
        ("a", "a_labels.csv", "onset,duration,label\n40,20,Seizure\n", ONE),
        (
            "chb01_02",
            "chb01-summary.txt",
            "File Name: chb01_01.edf\nSeizure Start Time: 1 seconds\nSeizure End Time: 9 seconds\n"
            "File Name: chb01_02.edf\nFile Start Time: 23:58:00\nFile End Time: 23:59:30\n"
            "Seizure 1 Start Time: 40 seconds\nSeizure 1 End Time:  60 seconds\n",
            ONE,
        ),
        (
            "chb01_02",
            "chb01-summary.txt",
            "File Name: chb01_02.edf\nNumber of Seizures in File: 0",
            NONE,
        ),
        ("chb01_02", "chb01-summary.txt", "File Name: chb01_01.edf\n", []),
        (
            "PN06-1",
            "Seizures-list-PN06.txt",
            "Seizure n 1\r\nFile name: PNO6-1.edf\r\nRegistration start time: 2 3.58.00\r\n"
            "Seizure start time: 23.58.40 (CLINICAL ONSET); 23.58.45 (ELECTRIC ONSET)\r\n"
            "Seizure end time:23:59.00 opure 23.59.10\r\n",
            ONE,
        ),
        (
            "PN01-1",
            "Seizures-list-PN01.txt",
            "File name: PN01.edf\nStart time: 23.58.40\nEnd time: 00.59.00",
            ONE,
        ),
    ],
)
def test_a_seizure_file_is_read_and_its_other_time_is_background(
    tmp_path, name, labels, text, truth
):
    path = write_bed(tmp_path / f"{name}.edf")
    (tmp_path / labels).write_text(text)
    assert list(one(path, TASK).truth) == list(one(tmp_path, TASK).truth) == truth


@pytest.mark.parametrize("lines", ["Seizure End Time: 9 seconds", "Seizure Start Time: soon"])
def test_a_broken_list_is_refused_with_its_line(tmp_path, lines):
    (tmp_path / "chb01-summary.txt").write_text(f"File Name: chb01_01.edf\n{lines}")
    with pytest.raises(UserError, match=r"chb01-summary\.txt: line 2"):
        _ = one(write_bed(tmp_path / "chb01_01.edf"), TASK).truth


@pytest.mark.data
@pytest.mark.parametrize("folder", ["szcore", "chbmit", "tusz"])
def test_the_sample_folders_have_their_one_seizure(data, tmp_path, folder):
    zipfile.ZipFile(data / "failing-files.zip").extractall(tmp_path)
    (recording,) = open_recordings(next(tmp_path.rglob(folder)), TASK)
    assert list(recording.truth) == [
        (0, 100, "background"),
        (100, 160, "seizure"),
        (160, 360, "background"),
    ]


def scored(seizures, alarms, seconds=7200):
    truth = [Interval(*span, "seizure") for span in seizures]
    bouts = [Bout(0, seconds, "ok", "background")]
    bouts += [Bout(start, end, "ok", "seizure", raised=start + 5) for start, end in alarms]
    return score_events(TASK, truth, bouts, seconds)


def test_events_are_scored_by_szcores_rules():
    alarms = [(1010, 1020), (2110, 2120), (2300, 2310), (5000, 5010), (5060, 5070)]
    figures = scored([(1000, 1060), (2000, 2060), (4000, 4060)], alarms).figures()
    assert (figures["found"], figures["false_alarms"], figures["median_delay_s"]) == (2, 2, 65)
    assert (figures["precision"], figures["f1"], figures["false_alarms_a_day"]) == (0.5, 4 / 7, 24)
    assert (figures["aftermath_alarms"], figures["background_alarms"]) == (1, 1)
    assert figures["background_hours"] == pytest.approx((7200 - 3 * 360) / 3600)


def test_each_patient_counts_once_in_the_mean():
    found, missed = scored([(10, 20)], [(12, 20)]), scored([(10, 20)], [])
    overall = event_figures([("a", found)] * 3 + [("b", missed), ("c", scored([], []))])["overall"]
    assert (overall["sensitivity"], overall["mean_sensitivity"]) == (0.75, 0.5)


def test_a_folder_is_scored_exported_and_drawn(tmp_path, capsys):
    (folder := tmp_path / "chb30").mkdir()
    path = write_bed(folder / "chb30_01.edf")
    listed = "File Name: chb30_01.edf\nSeizure Start Time: 40 seconds\nSeizure End Time: 60 seconds"
    (folder / "chb30-summary.txt").write_text(listed)
    words = "--task", "seizure", "--format"
    assert (
        command(capsys, "classify", path, *words, "szcore", "-o", folder, "--plot", tmp_path)[0]
        == 0
    )
    header, row = (
        line.split("\t") for line in (folder / "chb30_01_events.tsv").read_text().splitlines()
    )
    assert header[:7] == SZCORE.split() and (tmp_path / "chb30_01.png").exists()
    assert (row[2], row[5], row[6]) == ("sz", "2024-03-20 23:58:00", "90.00") and "EEG E1" in row[4]
    # The export now lies beside the recording, and is not taken for a second truth.
    _, out, _ = command(capsys, "evaluate", *words, "json", "--data", folder)
    figures = json.loads(out)["events"]["subjects"]["chb-mit:30"]
    assert (figures["sensitivity"], figures["false_alarms"]) == (1, 0)
    assert 2 < figures["median_delay_s"] < 15
