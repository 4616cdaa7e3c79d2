"""Recordings through the real commands: replay, worker and labels, beside classify."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import edfio
import msgspec
import numpy as np
import psutil
import pytest

from physiostream.model.manifest import load_task
from physiostream.replay.sources import open_recordings
from physiostream.stream.client import Client
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.records import Label
from support.processes import COMMAND, run, take, wait_until, worker
from support.signals import assert_same, simulated


@pytest.fixture(scope="module")
def served(broker):
    kafka = Kafka(broker, "live.")
    with worker(kafka, "--partitions", 2):
        yield kafka


def records(*words, kafka=None):
    out = run(*words, "--format", "jsonl", kafka=kafka).stdout
    return [msgspec.json.decode(line, type=Label) for line in out.splitlines()]


def replayed_like_classify(kafka, source, task, stream):
    expected = records("classify", source, "--task", task)
    with Client(kafka) as client:
        labels = client.labels(stream)
        run("replay", source, "--task", task, "--stream", stream, "--speed", "max", kafka=kafka)
        take(labels, len(expected))
    got = records("labels", "--stream", stream, "--from-beginning", "--idle-exit", 1, kafka=kafka)
    assert_same(got, expected)
    assert [one.time for one in got] == [one.time for one in expected]
    return got


def write_edf(path, samples):
    eeg = edfio.EdfSignal(samples.astype(float), 100, label="EEG Fpz-Cz", physical_dimension="uV")
    edfio.Edf([eeg]).write(path)
    return path


@pytest.mark.broker
@pytest.mark.data
def test_the_real_excerpt_is_staged_live_as_classify_stages_it(served, data):
    got = replayed_like_classify(served, "sleep-edf-excerpt", "sleep", "excerpt")
    task = load_task("sleep")
    (recording,) = open_recordings("sleep-edf-excerpt", task)
    truth = recording.window_truth(task, range(232))
    assert np.mean([one.label == true for one, true in zip(got, truth, strict=True)]) >= 0.85


@pytest.mark.broker
@pytest.mark.data
def test_one_worker_labels_motion_and_eeg_at_once(served, data):
    feeds = [
        ("hapt:exp03", "activity-imu", "waist"),
        ("bonn:S001", "seizure-intracranial", "skull"),
    ]
    with ThreadPoolExecutor() as pool:
        motion, eeg = pool.map(lambda feed: replayed_like_classify(served, *feed), feeds)
    assert {one.label for one in motion} >= set(load_task("activity-imu").classes)
    assert [one.label for one in eeg].count("seizure") > len(eeg) / 2


@pytest.mark.broker
def test_a_simulated_22_hours_flat_out_loses_nothing(served, tmp_path):
    path = write_edf(tmp_path / "day.edf", np.tile(simulated("sleep", 3600)[0], 22))
    assert len(replayed_like_classify(served, path, "sleep", "day")) == 2640


def test_the_demo_labels_simulated_feeds_and_leaves_nothing_after_ctrl_c(tmp_path):
    out, err = tmp_path / "out", tmp_path / "err"
    with out.open("w") as stdout, err.open("w") as stderr:
        demo = subprocess.Popen([*COMMAND, "demo"], stdout=stdout, stderr=stderr, cwd=tmp_path)
    try:
        tasks = (" sleep ", " seizure ", " activity ", " activity-imu ")
        wait_until(lambda: all(task in out.read_text() for task in tasks), 90)
        children = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    finally:
        demo.kill()
    assert children and not any(child.is_running() for child in children)
    assert all(said in err.read_text() for said in ("simulated", "sleep-edf:", "http://127.0.0.1:"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["err", "out"]


def test_the_demo_plays_a_file_to_its_end(tmp_path):
    path = write_edf(tmp_path / "nap.edf", simulated("sleep", 300)[0])
    assert_same(records("demo", path, "--speed", 300), records("classify", path, "--task", "sleep"))


@pytest.mark.parametrize("command", ["labels", "replay", "feedback", "broker"])
def test_light_commands_import_no_torch(command, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = {line.split()[-1] for line in run(command, "--help").stderr.splitlines()}
    assert "physiostream.model.errors" in imported
    assert not imported & {"torch", "scipy", "faust"}
