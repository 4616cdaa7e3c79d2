import json
import subprocess
import sys

import msgspec
import pytest

from physiostream.replay.scorer import caveats
from physiostream.stream.client import Client
from physiostream.stream.kafka.settings import Kafka
from support.processes import COMMAND, kafka_options, run, wait_until, worker
from support.recordings import (
    SLEEP,
    assert_same_labels,
    classified,
    command,
    edit,
    one,
    pause,
    simulated,
    write_edf,
    write_hypnogram,
    write_night,
)

pytestmark = pytest.mark.broker


@pytest.fixture(scope="module")
def served(broker):
    """A deployment with a worker, shared because a worker takes seconds to start."""
    kafka = Kafka(broker, "replay.")
    with worker(kafka):
        yield kafka


@pytest.fixture
def collect(served):
    with Client(served) as client:
        labels, got = client.labels(), []

        def collect(stream, count):
            def own():
                got.extend(labels.poll(0.1))
                rows = [msgspec.to_builtins(label) for label in got if label.stream == stream]
                return len(rows) >= count and rows

            return wait_until(own)

        yield collect


def test_replay_gives_the_records_that_classify_gives(tmp_path, capsys, served, collect):
    path = pause(write_night(tmp_path / "night.edf", 400), after=150, seconds=100)
    write_hypnogram(tmp_path / "night-Hypnogram.edf", "WW1122223322RRWW")
    options = (path, "--task", "sleep", "--start", 45, "--end", 470)
    expected = classified(capsys, *options)
    assert "gap" in {row["status"] for row in expected}
    for speed in ("max", "600"):
        run("replay", *options, "--speed", speed, "--stream", "bed-7", kafka=served)
    rows = collect("bed-7", 2 * len(expected))
    first, second = rows[: len(expected)], rows[len(expected) :]
    assert first[0]["recording"] != second[0]["recording"]
    for ours in (first, second):
        assert_same_labels(ours, expected)
        assert [row["time"] for row in ours] == [row["time"] for row in expected]


def test_a_score_counts_every_copy_and_says_that_data_is_surrogate(tmp_path, capsys, served):
    path = edit(
        write_night(tmp_path / "n.edf", 180),
        b" " * 80 + b" " * 160 + b"uV",
        b"surrogate".ljust(240) + b"uV",
    )
    labels = [row["label"] for row in classified(capsys, path, "--task", "sleep")]
    wrong = "W" if labels[4] != "W" else "N2"
    path.with_suffix(".txt").write_text("\n".join([*labels[:4], wrong, "?"]))
    out = run(
        "replay", path, "--task", "sleep", "--speed", "max", "--copies", 3, "--score", kafka=served
    ).stdout
    for words in (
        "15 scored",
        "accuracy  80.0%",
        "macro-F1",
        "kappa",
        "latency   median",
        "surrogates",
    ):
        assert words in out


def test_a_score_says_who_was_in_training(tmp_path):
    recordings = [one(write_night(tmp_path / f"SC40{n}1E0-PSG.edf", 30)) for n in (0, 1)]
    (note,) = caveats(recordings, {"training": {"subjects": ["sleep-edf:01", "sleep-edf:02"]}})
    assert "included sleep-edf:01 (real or surrogate nights)" in note


def test_a_score_with_no_truth_or_no_worker_says_so(tmp_path, capsys, kafka):
    words = (
        "replay",
        write_night(tmp_path / "n.edf"),
        "--task",
        "sleep",
        "--speed",
        "max",
        "--score",
    )
    assert "needs true labels" in command(capsys, *words, *kafka_options(kafka))[2]
    (tmp_path / "n.txt").write_text("W\nN1\n")
    code, _, err = command(capsys, *words, "--patience", 0.3, *kafka_options(kafka))
    assert (code, "4 windows got no label" in err) == (1, True)


def test_a_22_hour_recording_flat_out_loses_nothing(tmp_path, served, collect):
    hour = simulated(SLEEP, 3600)[0]
    path = write_edf(tmp_path / "long.edf", {"EEG": (100, hour.tolist() * 22)})
    run("replay", path, "--task", "sleep", "--speed", "max", kafka=served)
    rows = collect("long", 2640)
    assert [(row["window"], row["coverage"]) for row in rows] == [(n, 1) for n in range(2640)]


def test_replay_starts_without_the_heavy_libraries():
    code = "import json, sys, physiostream.cli.replay; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-P", "-c", code]))
    assert not {"torch", "scipy.signal", "polars", "matplotlib", "pooch"} & set(loaded)


@pytest.mark.data
def test_the_real_excerpt_agrees_with_classify_and_its_hypnogram(data, capsys, served, collect):
    words = ("sleep-edf-excerpt", "--task", "sleep")
    out = run("replay", *words, "--speed", "max", "--score", kafka=served).stdout
    assert_same_labels(collect("SC4001E0", 232), classified(capsys, *words))
    figures = dict(line.split()[:2] for line in out.splitlines() if line)
    assert figures["windows"] == "232"
    assert float(figures["accuracy"].rstrip("%")) >= 85
    assert "training" not in out


@pytest.mark.data
def test_one_worker_labels_hapt_and_bonn_at_the_same_time(data, capsys, served, collect):
    sources = {
        "exp01_user01": ("hapt:exp01", "--task", "activity", "--end", "24"),
        "S001": ("bonn:S001", "--task", "seizure-intracranial"),
    }
    options = ["--speed", "20", *kafka_options(served)]
    players = [
        subprocess.Popen([*COMMAND, "replay", *words, *options]) for words in sources.values()
    ]
    assert [player.wait(60) for player in players] == [0, 0]
    for stream, words in sources.items():
        expected = classified(capsys, *words)
        assert_same_labels(collect(stream, len(expected)), expected)
