import csv
import io
import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest

from physiostream.api import UserError, classify, summarise
from support import records
from support.recordings import ACTIVITY, command, simulated, write_hypnogram, write_night

# A stray epoch of N1, 38 minutes of wake in all, and then a night with two awakenings.
RUNS = [("W", 1), ("N1", 1), ("W", 74), ("N1", 4), ("N2", 40), ("W", 6), ("N2", 8), ("?", 2)]
RUNS += [("N3", 30), ("REM", 20), ("W", 3), ("N2", 11), ("W", 10)]
NIGHT = [stage for stage, epochs in RUNS for _ in range(epochs)]
# What YASA 0.8.1's Hypnogram.sleep_statistics gives for it.
YASA = {
    "TIB": 105.0,
    "SPT": 99.5,
    "WASO": 41.5,
    "TST": 57.0,
    "SE": 54.2857,
    "SME": 57.2864,
    "SFI": 4.2105,
    "SOL": 0.5,
    "SOL_5min": 38.0,
    "Lat_REM": 83.0,
    "WAKE": 47.0,
    "N1": 2.5,
    "N2": 29.5,
    "N3": 15.0,
    "REM": 10.0,
    "%N1": 4.386,
    "%N2": 51.7544,
    "%N3": 26.3158,
    "%REM": 17.5439,
}
DUBLIN = ZoneInfo("Europe/Dublin")


@pytest.fixture
def rows(capsys):
    def run(*words):
        code, out, err = command(capsys, "summary", *words, "--format", "json")
        assert code == 0, err
        return json.loads(out)

    return run


def write_stages(path, stages):
    path.write_text("\n".join(stages) + "\n")
    return path


def labels_of(states, start, task="sleep", **fields):
    made = [records.label("bed-1", n, each, task=task, **fields) for n, each in enumerate(states)]
    return [msgspec.structs.replace(each, time=start.timestamp() + each.end) for each in made]


def test_a_hypnogram_has_yasas_statistics_and_a_latency_that_one_epoch_cannot_move(rows, tmp_path):
    (row,) = rows(write_stages(tmp_path / "night.txt", NIGHT))
    assert {name: row[name] for name in YASA} == pytest.approx(YASA, abs=1e-3)
    assert (row["SOL"], row["LPS"], row["WASO"], row["WASO_LPS"]) == (0.5, 38, 41.5, 4.5)
    assert (row["labelled_by"], row["unlabelled"], row["REM_latency"]) == ("scorer", 1, 82.5)


def test_a_night_without_sleep_differs_from_a_night_without_labels():
    start = datetime(2026, 3, 1, 23, tzinfo=DUBLIN)
    (awake,), (flat,) = (summarise(labels_of([each] * 9, start)) for each in ("W", "flat"))
    assert (awake["TST"], awake["SOL"], awake["WASO"]) == (0, None, None)
    assert (flat["TST"], flat["SE"], flat["unlabelled"]) == (None, None, 4.5)


def test_two_scorers_are_compared_with_a_third(rows, tmp_path, capsys):
    first = write_stages(tmp_path / "a.txt", NIGHT)
    second = write_stages(tmp_path / "=b.txt", ["W"] * 86 + NIGHT[86:])
    third = write_hypnogram(tmp_path / "c.edf", NIGHT)
    (row,) = rows(first, "--against", second, "--against", third)
    other, same = row["against"]
    assert other["agreement"] == pytest.approx(100 * 197 / 208, abs=1e-3)
    assert (other["errors"]["TST"], other["errors"]["LPS"]) == (5.5, -5)
    assert same["kappa"] == 1 and not any(same["errors"].values())
    words = "summary", first, "--against", second
    (flat,) = csv.DictReader(io.StringIO(command(capsys, *words, "--format", "csv")[1]))
    assert (flat["scorer"], flat["TST_error"]) == ("'=b.txt", "5.5")
    assert "+5.5" in command(capsys, *words)[1]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.tsv", "out.edf"])
def test_stored_labels_give_the_row_of_their_recording(rows, tmp_path, name):
    night = write_night(tmp_path / "night.edf", 1200)
    write_hypnogram(tmp_path / "night-hypnogram.edf", ["W"] * 5 + ["2"] * 35)
    (whole,) = rows(night, "--task", "sleep")
    assert whole["TST"] > 10 and whole["against"][0]["statistics"]["TST"] == 17.5
    assert (whole["date"], whole["start"]) == ("2024-03-20", "2024-03-20T23:58:00")
    classify(night, "sleep").save(tmp_path / name)
    (stored,) = rows(tmp_path / name, "--against", tmp_path / "night-hypnogram.edf")
    assert stored["labelled_by"].startswith("model")
    assert [stored[each] for each in YASA] == [whole[each] for each in YASA]
    assert stored["against"][0]["errors"] == whole["against"][0]["errors"]


def test_an_export_as_a_spreadsheet_saves_it_gives_the_same_row(rows, tmp_path):
    classify(write_night(tmp_path / "night.edf", 900), "sleep").save(tmp_path / "clean.csv")
    head, *body = (tmp_path / "clean.csv").read_text().replace(",", ";").splitlines()
    lines = [head, *sorted(line.replace(".", ",") for line in body), ";;;"]
    (tmp_path / "saved.csv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert rows(tmp_path / "saved.csv") == rows(tmp_path / "clean.csv")


def test_a_restart_stays_in_its_night_and_repeats_count_once():
    start = datetime(2026, 3, 1, 23, 30, tzinfo=DUBLIN)
    labels = labels_of(["N2"] * 60, start) * 2
    labels += labels_of(["N3"] * 20, start + timedelta(minutes=40), recording="night~1")
    labels += labels_of(["REM"] * 8, start + timedelta(hours=25), recording="next")
    first, second = summarise(labels[::-1], timezone="Europe/Dublin")
    assert (first["date"], first["TST"], first["unlabelled"]) == ("2026-03-01", 40, 10)
    assert (second["date"], second["start"]) == ("2026-03-02", "2026-03-03T00:30:00+00:00")


def test_two_replays_of_one_night_stay_apart_and_lost_records_are_not_sleep():
    start = datetime(2026, 3, 1, 23, tzinfo=DUBLIN)
    one, two = (labels_of(["N2"] * 60, start, recording=name) for name in "ab")
    found = summarise(one + two[:10] + two[30:])
    assert [(row["source"], row["TST"]) for row in found] == [("bed-1/a", 30), ("bed-1/b", 20)]


def test_days_end_at_local_midnight_also_when_the_clocks_change():
    start = datetime(2026, 3, 28, 23, 50, tzinfo=DUBLIN)
    walk = ["walking"] * 100 + ["other"] * 2 + ["walking"] * 100
    states = walk + ["still"] * 50 + walk + ["still"] * 66_000
    before, short, after = summarise(labels_of(states, start, "activity"), timezone=DUBLIN)
    assert (before["date"], before["recorded"], before["walking_bouts"]) == ("2026-03-28", 10, 2)
    assert before["walking_min"] == pytest.approx(400 * 1.28 / 60, abs=0.02)
    assert (before["other_bouts"], short["wear"]) == (0, 23 * 60)
    assert after["start"] == "2026-03-30T00:00:00+01:00"


@pytest.mark.parametrize(
    ("zone", "words", "start"),
    [
        ("", ["--timezone", "Asia/Tokyo"], "2026-03-01T23:59:00"),
        ("-05:00", [], "2026-03-01T23:59:00-05:00"),
        ("-05:00", ["--timezone", "America/Chicago"], "2026-03-01T22:59:00-06:00"),
    ],
)
def test_a_files_own_clock_says_what_a_day_is(rows, tmp_path, zone, words, start):
    first = datetime(2026, 3, 1, 23, 59)
    lines = [
        f"{first + timedelta(seconds=n / 50):%Y-%m-%dT%H:%M:%S.%f}{zone},{x},{y},{z}"
        for n, (x, y, z) in enumerate(simulated(ACTIVITY, 120).T)
    ]
    (tmp_path / "day.csv").write_text("\n".join(["time,x,y,z", *lines]))
    found = rows(tmp_path / "day.csv", "--task", "activity", *words)
    assert found[0]["start"] == start and len(found) == 1 + ("T23" in start)


def test_hours_on_a_table_are_not_worn_and_a_knock_does_not_end_them():
    table = np.random.default_rng(0).normal([[0], [0], [1]], 0.004, (3, 150 * 3000))
    table[2, 100 * 3000] += 1.5
    worn = simulated(ACTIVITY, 180)[:, :7000]
    result = classify(np.hstack([worn, table, worn]), "activity", rate=50, unit="g")
    statuses = [(each.start - 140) / 60 for each in result if each.status == "unworn"]
    assert statuses[0] == pytest.approx(60, abs=0.1) and statuses[-1] == pytest.approx(150, abs=0.1)
    (row,) = summarise(result)
    assert row["unworn"] == pytest.approx(150, abs=0.2) and row["still_min"] < 2
    assert row["wear"] == pytest.approx(280 / 60, abs=0.2)
    assert result.summary()["seconds"]["still"] < 120


def test_what_cannot_be_summed_up_is_named(tmp_path):
    night = write_stages(tmp_path / "night.txt", NIGHT)
    with pytest.raises(UserError, match="no time zone 'Mars'"):
        summarise(night, timezone="Mars")
    with pytest.raises(UserError, match="no labels of task activity"):
        summarise(night, "activity")
    with pytest.raises(UserError, match="ambiguous"):
        summarise(write_stages(tmp_path / "digits.txt", "0123444"))
    (tmp_path / "cut.jsonl").write_bytes(msgspec.json.encode(records.label()) + b'\n{"id": "be')
    with pytest.raises(UserError, match="line 2"):
        summarise(tmp_path / "cut.jsonl")


def test_a_summary_replaces_an_earlier_one_and_never_a_hypnogram(tmp_path, capsys):
    night = write_stages(tmp_path / "night.txt", NIGHT)
    for name in ("s.csv", "s.json", "s.txt") * 2:
        assert command(capsys, "summary", night, night, "-o", tmp_path / name)[0] == 0
    assert len(json.loads((tmp_path / "s.json").read_text())) == 2
    assert "not an export" in command(capsys, "summary", night, "-o", night)[2]


@pytest.mark.broker
def test_a_live_stream_is_summed_up_from_its_topic(rows, kafka, capsys):
    start = datetime(2026, 3, 1, 23, tzinfo=DUBLIN)
    where = "--broker", kafka.broker, "--topic-prefix", kafka.prefix
    assert "holds no labels" in command(capsys, "summary", "--stream", "bed-1", *where)[2]
    labels = labels_of([each.replace("?", "flat") for each in NIGHT], start)
    records.Publisher(kafka).labels([*labels, records.label("bed-2"), *labels[-9:]])
    (row,) = rows("--stream", "bed-1", *where)
    assert {name: row[name] for name in YASA} == pytest.approx(YASA, abs=1e-3)
