from datetime import timedelta

import numpy as np
import pyedflib
import pytest

from physiostream.model.errors import UserError
from physiostream.replay.excerpt import Excerpt
from support.recordings import (
    ACTIVITY,
    SLEEP,
    START,
    UNIX_START,
    edit,
    one,
    simulated,
    write_edf,
    write_hypnogram,
    write_night,
)

STAGES = ["W", "N1", None, "N3", "N3", "REM"]
RK = ["W", "1", "?", "3", "4", "R"]


@pytest.fixture
def night(tmp_path):
    return write_night(tmp_path / "night.edf", 180)


def stages(recording, task=SLEEP):
    return recording.window_truth(task, range(recording.windows(task)))


def rows(spell, header=""):
    return header + "".join(spell(n, stage) + "\n" for n, stage in enumerate(RK))


def at(n):
    return START + timedelta(seconds=30 * n)


TEXTS = {
    "night.txt": "W\nN1\n?\nN3\nN3\nREM\n",
    "hypnogram.txt": "W\nN1\n?\nN3\nN3\nREM",
    "night.hyp": "0\n1\n9\n3\n4\n5\n",
    "night_stages.csv": "\ufeffStage\r\nWake\r\nS1\r\nMT\r\nS3\r\nS4\r\nR\r\n\r\n",
    "night-hypnogram.txt": rows(lambda n, stage: f"Sleep stage {stage}"),
    "night_events.tsv": rows(lambda n, s: f"{30 * n}\t30\t{s}", "onset\tduration\ttrial_type\n"),
    "night.csv": rows(
        lambda n, s: f"{s};{30 * n},0;{30 * n + 30},0", "Scored\n\nlabel;start;end\n"
    ),
    "night_labels.csv": rows(lambda n, s: f"{30 * n},30,{s}"),
    "night_labels.txt": rows(lambda n, s: f"{30 * n} {30 * n + 30} {s}"),
    "night_scoring.csv": rows(lambda n, s: f"{n + 1},{s}", "Epoch,Stage\n"),
    "night_hyp.csv": rows(lambda n, s: f"{at(n):%H:%M:%S},{s}", "Time,Stage\n"),
    "night_hypno.csv": rows(lambda n, s: f"0:{n // 2:02}:{n % 2 * 30:02},{s}", "Time,Stage\n"),
    "night.labels.csv": f"start,stage\n{at(-2)},N2\n" + rows(lambda n, s: f"{at(n)},{s}"),
    "night_annotations.tsv": rows(
        lambda n, s: f"{30 * n}\t30\t{3000 * n + 1}\t{3000 * n + 3000}\t0\t{'018334'[n]}",
        "onset\tduration\tbegsample\tendsample\toffset\tstage_hum\n",
    ),
    "night_label.csv": rows(
        lambda n, s: f"{3000 * n + 1},{3000 * n + 3000},{s}", "begsample,endsample,stage\n"
    ),
    "night_scoring.txt": rows(
        lambda n, s: f"{s}\tLeft\t{at(n):%H.%M.%S}\tSLEEP-{s}\t30\tROC-LOC",
        "RemLogic Event Export\nRecording Date:\t21/03/2024\n\nEvents Included:\n"
        "SLEEP-S0\n\nSleep Stage\tPosition\tTime [hh:mm:ss]\tEvent\tDuration[s]\tLocation\n",
    ),
    "night_sleepscoring.txt": rows(
        lambda n, s: f"{at(n):%d.%m.%y, %H.%M.%S}, {30 * n}, 30, Sleep stage {s}, ",
        "Date, Time, Recording onset, Duration, Annotation, Linked channel\n",
    ),
    "night-nsrr.xml": rows(
        lambda n, s: (
            "<ScoredEvent><EventType>Stages|Stages</EventType><EventConcept>"
            f"Stage|{'019345'[n]}</EventConcept>"
            f"<Start>{30 * n}</Start><Duration>30</Duration></ScoredEvent>"
        ),
        "<PSGAnnotation>",
    )
    + "</PSGAnnotation>",
    "night.edf.XML": "<C>" + "".join(f"<SleepStage>{n}</SleepStage>" for n in "019345") + "</C>",
    "night_stage.csv": rows(lambda n, s: f'"{3e4 * n:,.1f}",30,{s}', "onset (ms),duration,stage\n"),
    "night.tsv": rows(
        lambda n, s: f"{UNIX_START + 30 * n}\t0.5\t{s}", "onset\tduration (min)\tstage\n"
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_every_spelling_of_a_hypnogram_gives_the_same_stages(night, name):
    night.with_name(name).write_bytes(TEXTS[name].encode())
    assert stages(one(night)) == stages(one(night.parent)) == STAGES


@pytest.mark.parametrize("early_epochs", [0, 2, 1000])
def test_a_hypnogram_is_aligned_on_absolute_time(tmp_path, early_epochs):
    psg = write_night(tmp_path / "SC4011E0-PSG.edf", 180)
    write_hypnogram(
        tmp_path / "SC4011EH-Hypnogram.edf", ["2"] * early_epochs + RK, start=at(-early_epochs)
    )
    write_hypnogram(tmp_path / "SC4012EC-Hypnogram.edf", "222222")
    recording = one(psg)
    assert (recording.name, recording.subject, stages(recording)) == (
        "SC4011E0",
        "sleep-edf:01",
        STAGES,
    )


def test_with_its_date_withheld_a_hypnogram_is_aligned_on_the_clock(night):
    path = write_hypnogram(night.with_name("night-Hypnogram.edf"), "R", start=at(5))
    edit(path, b"Startdate 21-MAR-2024", b"Startdate X          ")
    assert stages(one(night)) == [None] * 5 + ["REM"]


def test_a_files_own_annotations_are_its_truth(tmp_path):
    marks = [(30 * n, -1, f"Sleep stage {stage}") for n, stage in enumerate(RK)]
    path = write_night(
        tmp_path / "a.edf", 180, annotations=[*marks, (40, 5, "Arousal"), (50, -1, "2")]
    )
    assert stages(one(path)) == STAGES


def test_annotations_in_every_annotation_signal_are_read(tmp_path):
    with pyedflib.EdfWriter(str(tmp_path / "a.edf"), 1) as edf:
        edf.set_number_of_annotation_signals(3)
        edf.writeSamples([np.zeros(18_000)])
        for n, stage in enumerate(RK):
            edf.writeAnnotation(30 * n, 30, f"Sleep stage {stage}")
    assert stages(one(tmp_path / "a.edf", unit="uV")) == STAGES


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("0\n1\n2\n4\n", "ambiguous"),
        ("1\n2\n5\n", "ambiguous"),
        ("W\nN1\n\nN2\nN2\n", "line 3"),
        ("W\n" * 180, "do not fit"),
        ("onset,duration,stage\n0,30,W\n#REF!,30,N1\n", "line 3: 'REF!' is not a number"),
        ("0,30,W\n0,60,N1\n", "ends or durations"),
        ("10,40,N2\n", "ends or durations"),
        ("start,end,label\n30,10,W\n", "line 2: the interval ends before it starts"),
    ],
)
def test_an_ambiguous_hypnogram_is_refused_and_does_not_stop_labelling(night, text, reason):
    night.with_suffix(".txt").write_text(text)
    with pytest.raises(UserError, match=f"night.txt: .*{reason}"):
        stages(one(night))
    assert Excerpt().of(one(night), SLEEP).seconds == 180


@pytest.mark.parametrize("codes", ["4=REM", "W,N1,N2,N3,REM"])
def test_an_option_says_what_a_hypnograms_numbers_mean(night, codes):
    night.with_suffix(".txt").write_text("0\n1\n-1\n3\n3\n4\n")
    assert stages(one(night, stage_codes=codes)) == STAGES


def test_bids_names_pair_up_whatever_their_acquisition_is_called(tmp_path):
    path = write_night(tmp_path / "sub-1_acq-psg_eeg.edf", 180)
    (tmp_path / "sub-1_acq-psg_events.tsv").write_text(TEXTS["night_events.tsv"])
    assert stages(one(path)) == STAGES


def test_two_hypnograms_that_differ_are_refused(night):
    night.with_suffix(".txt").write_text("W\nW\n")
    night.with_suffix(".hyp").write_text("W\nN1\n")
    with pytest.raises(UserError, match="several label files"):
        stages(one(night))


def test_a_window_has_a_class_only_wholly_inside_one(tmp_path):
    signals = {axis: (50, row) for axis, row in zip("xyz", simulated(ACTIVITY, 13), strict=True)}
    path = write_edf(tmp_path / "a.edf", signals, unit="g", limit=4)
    text = "start,end,label\n0,2,Sitting\n2,3.84,standing\n3.84,13,walking\n10.5,11,jogging\n"
    path.with_name("a_labels.csv").write_text(text)
    expected = ["still", "still", None, *["walking"] * 4, None, None]
    assert stages(one(path, ACTIVITY), ACTIVITY) == expected


def test_the_sleep_period_has_half_an_hour_either_side(tmp_path):
    path = write_night(tmp_path / "night.edf", 5400)
    write_hypnogram(tmp_path / "night-Hypnogram.edf", "W" * 70 + "12W3R" + "W" * 200)
    period = Excerpt(sleep_period=True).of(one(path), SLEEP)
    assert (period.offset, period.time) == (300, UNIX_START + 300)
    assert stages(period) == ["W"] * 60 + ["N1", "N2", "W", "N3", "REM"] + ["W"] * 60


@pytest.mark.parametrize(("start", "offset"), [(0, 10), (39, 10), (40, 40), (75, 70)])
def test_epochs_stay_on_the_scorers_grid(night, start, offset):
    write_hypnogram(
        night.with_name("night-Hypnogram.edf"), "W12W3", start=START + timedelta(seconds=10)
    )
    part = Excerpt(start).of(one(night), SLEEP)
    assert (part.offset, stages(part)) == (offset, ["W", "N1", "N2", "W", "N3"][offset // 30 :])


def test_a_sleep_period_needs_a_hypnogram(night):
    with pytest.raises(UserError, match="no hypnogram"):
        Excerpt(sleep_period=True).of(one(night), SLEEP)
