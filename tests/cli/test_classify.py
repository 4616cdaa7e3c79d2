import csv
import io
import json
import zipfile

import mne
import pyedflib
import pytest
from matplotlib.image import imread

from physiostream.cli import parallel
from physiostream.cli.main import main
from support.recordings import (
    SLEEP,
    START,
    UNIX_START,
    assert_same_labels,
    classified,
    command,
    edit,
    one,
    pause,
    simulated,
    write_edf,
    write_night,
)


@pytest.fixture
def night(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pause(write_night(tmp_path / "night.edf", 300), after=120, seconds=90)


def sleep(capsys, source, *words):
    return command(capsys, "classify", source, "--task", "sleep", *words)


def test_a_pause_is_one_gap_record_and_later_windows_keep_their_time(night, capsys):
    rows = classified(capsys, night, "--task", "sleep")
    assert [row["window"] for row in rows] == [0, 1, 2, 3, 4, *range(7, 13)]
    assert (rows[4]["status"], rows[4]["windows"], rows[5]["time"]) == ("gap", 3, UNIX_START + 240)


@pytest.mark.parametrize(("unit", "factor"), [("mV", 1e-3), ("V", 1e-6)])
def test_the_unit_changes_no_label(tmp_path, capsys, unit, factor):
    eeg = simulated(SLEEP, 120)[0]
    plain = write_edf(tmp_path / "a.edf", {"EEG": (100, eeg)}, limit=500)
    other = write_edf(
        tmp_path / "b.edf", {"EEG": (100, eeg * factor)}, unit=unit, limit=round(500 * factor, 6)
    )
    assert_same_labels(
        *(classified(capsys, path, "--task", "sleep") for path in (plain, other)), 1e-3
    )


def test_csv_and_table_hold_the_labels_of_jsonl(night, capsys):
    expected = classified(capsys, night, "--task", "sleep")
    rows = list(csv.DictReader(io.StringIO(sleep(capsys, night, "--format", "csv")[1])))
    assert [row["label"] or None for row in rows] == [row["label"] for row in expected]
    assert float(rows[0]["p_N2"]) == expected[0]["probabilities"]["N2"]
    _, table, summary = sleep(capsys, night)
    assert table.splitlines()[1].split()[4:8] == [
        "2024-03-20",
        "23:58:00",
        "ok",
        expected[0]["label"],
    ]
    assert "total sleep time" in summary


def test_exports_have_onsets_true_to_the_file(night, capsys):
    sleep(capsys, night, "--start", 60, "--format", "edf")
    sleep(capsys, night, "--start", 60, "--format", "bids", "-o", ".")
    notes = mne.read_annotations("night_annotations.edf")
    events = list(
        csv.DictReader(night.with_name("night_events.tsv").read_text().splitlines(), delimiter="\t")
    )
    spans = list(zip(notes.onset, notes.duration, notes.description, strict=True))
    assert (spans[0][0], sum(notes.duration)) == (60, 330)
    assert (120, 90, "BAD_gap") in spans
    assert [(float(e["onset"]), float(e["duration"]), e["trial_type"]) for e in events] == [
        (onset, duration, text.replace("BAD_gap", "n/a")) for onset, duration, text in spans
    ]
    with pyedflib.EdfReader("night_annotations.edf") as edf:
        assert edf.getStartdatetime() == START
    assert one(night).truth == (), "a model's labels must never be taken for the truth"


def test_an_export_replaces_an_export_and_nothing_else(night, capsys):
    assert [sleep(capsys, night, "-o", "out.csv")[0] for _ in range(2)] == [0, 0]
    night.with_name("night_events.tsv").write_text("onset\tduration\ttrial_type\n0\t30\tW\n")
    before = {path: path.read_bytes() for path in night.parent.iterdir()}
    for words in (("-o", night), ("--format", "bids", "-o", ".")):
        code, _, err = sleep(capsys, night, *words)
        assert (code, "is not an export" in err) == (1, True)
    assert {path: path.read_bytes() for path in night.parent.iterdir()} == before


def test_a_bad_file_in_a_folder_is_named_and_the_rest_are_labelled(night, capsys, caplog):
    write_night(night.with_name("other.edf"), 60)
    night.with_name("broken.edf").write_text("no")
    code, _, err = sleep(capsys, ".", "-o", "all.jsonl")
    rows = map(json.loads, night.with_name("all.jsonl").read_text().splitlines())
    assert {row["stream"] for row in rows} == {"night", "other"}
    assert (code, "1 of 3" in err, "broken.edf" in caplog.text) == (1, True, True)


def test_a_folder_of_output_has_files_for_each_recording(night, capsys):
    write_night(night.with_name("$x^{$.edf"), 60)
    assert sleep(capsys, ".", "-o", "out", "--plot", "out")[0] == 0
    names = sorted(path.name for path in night.with_name("out").iterdir())
    assert names == ["$x^{$.png", "$x^{$_labels.csv", "night.png", "night_labels.csv"]
    assert imread("out/night.png").std() > 0.1


def test_a_summary_can_be_json(night, capsys):
    summary = json.loads(sleep(capsys, night, "--summary", "--format", "jsonl")[1])
    assert (summary["recorded_s"], summary["withheld_windows"]["gap"]) == (390, 3)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--end", 20], "shorter than one window"),
        (["--start", 500], "lasts 390 s"),
        (["--start", 130, "--end", 200], "paused all that time"),
        (["--start", 60, "--end", 30], "start < end"),
        (["--channel", "Resp nasal"], "rate too low"),
        (["--channel", "C3"], "'EEG Fpz-Cz'"),
        (["--unit", "g"], "needs voltage"),
        (["--rate", "nan"], "positive"),
        (["--model", "seizure"], "is for task seizure"),
        (["--plot", "a.doc"], ".png"),
    ],
)
def test_a_mistake_gets_one_message_and_no_output(night, capsys, words, reason):
    code, out, err = sleep(capsys, night, *words)
    assert (code, out) == (1, "")
    assert reason in err


def test_a_file_with_no_records_is_too_short(night, capsys):
    night.write_bytes(edit(night, b"EDF+D", b"EDF+C").read_bytes()[:1280])
    assert "shorter than one window" in sleep(capsys, night)[2]


@pytest.mark.data
def test_files_as_people_save_them(data, tmp_path, capsys):
    with zipfile.ZipFile(data / "ordinary-files.zip") as archive:
        archive.extractall(tmp_path)
    expected = classified(capsys, tmp_path / "edf/edfio__short_psg.edf", "--task", "sleep")
    changed = sorted(
        set((tmp_path / "edf-one-change").iterdir())
        - {tmp_path / "edf-one-change/edfplusd_gap.edf"}
    )
    assert (len(expected), len(changed)) == (10, 11)
    for path in changed:
        unit = ["--unit", "uV"] * (path.stem == "unit_blank")
        rows = classified(capsys, path, "--task", "sleep", *unit)
        assert_same_labels(rows, expected[: 9 if path.stem == "truncated" else 10], 1e-3)
    for folder, reason in (("axivity", "shorter than one window"), ("actigraph", "ActiGraph")):
        for path in (tmp_path / "csv" / folder).glob("*.csv"):
            assert reason in command(capsys, "classify", path, "--task", "activity")[2]
    rows = classified(
        capsys, tmp_path / "csv/sensor-logger/TotalAcceleration.csv", "--task", "activity"
    )
    assert rows[0]["time"] == pytest.approx(1679068247.376 + 2.56, abs=0.01)


@pytest.mark.parametrize(
    "words",
    [
        ("classify", "--format", "csv"),
        ("classify", "--summary"),
        ("classify", "-o", "{out}"),
        ("classify", "-o", "{out}/all.jsonl"),
        ("summary", "--format", "csv"),
    ],
)
def test_several_processes_write_what_one_does(words, tmp_path, capfd, caplog, monkeypatch):
    monkeypatch.setattr(parallel, "_WORTH_SECONDS", 0)
    (nights := tmp_path / "nights").mkdir()
    for number in range(4):
        write_night(nights / f"{number}é.edf", 300 - 60 * number)
    (nights / "2-broken.edf").write_bytes(b"0" * 300)
    results = []
    for jobs in "12":
        out = tmp_path / jobs
        line = [word.format(out=out) for word in words]
        assert main([*line, str(nights), "--task", "sleep", "--jobs", jobs]) == 1
        printed = capfd.readouterr()
        results.append((printed.out, {each.name: each.read_bytes() for each in out.glob("*")}))
    assert results[0] == results[1] and "3é" in str(results[0]).replace("\\xc3\\xa9", "é")
    assert caplog.text.count("Left out") == 2 and "1 of 5 recordings" in printed.err
