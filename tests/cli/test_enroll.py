import json

import numpy as np
import pytest

from physiostream.cli.main import main
from physiostream.model.bundle import load_bundle
from physiostream.model.engine import Engine
from physiostream.stream.core import Core
from support.processes import run, worker
from support.signals import chunk, simulated

RATE = 50


def rowing(seconds, seed):
    """Simulated: a slow, uneven stroke that is none of the model's classes."""
    random = np.random.default_rng(seed)
    phase = 2 * np.pi * np.cumsum(0.8 + 0.2 * random.normal(size=seconds * RATE)) / RATE
    stroke = np.stack([0.6 * np.sin(phase) ** 3, 0.1 * np.cos(2 * phase), np.ones_like(phase)])
    return stroke + 0.02 * random.normal(size=stroke.shape)


def write(path, samples, labels=None):
    rows = np.vstack([np.arange(samples.shape[1]) / RATE, samples]).T
    np.savetxt(path, rows, "%.4f", ",", header="time,x,y,z", comments="")
    if labels:
        path.with_suffix(".labels.csv").write_text("start,end,label\n" + "\n".join(labels))
    return path


def enroll(source, out, *words, model="activity"):
    options = ["--model", model, "--unit", "g", "--out", out, *words]
    return main(["enroll", str(source), *map(str, options)])


def labels_of(model, samples):
    core = Core([Engine(model, "cpu")])
    return np.array([label.label for label in core.push(chunk("activity", samples))])


@pytest.fixture(scope="module")
def rower(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rower")
    source = write(folder / "jane-doe.csv", rowing(90, 0), ["0,80,rowing", "80,90,stretching"])
    assert enroll(source, folder / "model", "--new-class", "rowing") == 0
    return folder / "model"


def test_a_new_class_is_found_in_a_later_recording_and_sure_labels_stay(rower):
    assert (labels_of(rower, rowing(60, 1)) == "rowing").mean() > 0.9
    usual = simulated("activity", 900)
    before = Core([Engine("activity", "cpu")]).push(chunk("activity", usual))
    after = labels_of(rower, usual)
    # A change of posture is none of the classes, and is as much like a stroke as anything.
    steady = np.array([4 <= each.start % 20 <= 15 for each in before])
    assert (after[steady] == "rowing").mean() < 0.01
    # Every atom has a part in every window's mix, so a close call may go the other way.
    kept = [
        old.label == new
        for old, new, inside in zip(before, after, steady, strict=True)
        if inside and old.label and old.probabilities[old.label] > 0.9
    ]
    assert np.mean(kept) > 0.97


def test_the_bundle_says_what_it_came_from_and_its_evidence_names_no_file(rower):
    bundle = load_bundle(rower)
    assert bundle.task.classes[-1] == "rowing" and "stretching" not in bundle.task.classes
    assert bundle.training["enrolled"]["base"] == load_bundle("activity").id
    assert "jane-doe" in bundle.training["subjects"]
    assert not any("jane" in source for source in bundle.dictionary.sources)


def test_a_persons_own_way_of_a_known_class_is_learnt_and_the_same_every_time(tmp_path):
    later = rowing(60, 1)
    before = labels_of("activity", later)
    rarest = min(load_bundle("activity").task.classes, key=list(before).count)
    source = write(tmp_path / "a.csv", rowing(200, 0))
    for name in ("one", "two"):
        assert enroll(source, tmp_path / name, "--label", rarest) == 0
    assert (before == rarest).mean() < 0.2 and (
        labels_of(tmp_path / "one", later) == rarest
    ).mean() > 0.9
    assert load_bundle(tmp_path / "one").id == load_bundle(tmp_path / "two").id


@pytest.mark.parametrize(
    ("labels", "words", "message"),
    [
        (None, [], "put a label file beside the recording"),
        (["0,20,skating"], [], "put a label file beside the recording"),
        (["0,20,walking"], ["--new-class", "rowing"], "inside an interval of rowing"),
        (None, ["--label", "skating"], "give it to --new-class too"),
        (None, ["--new-class", "Walking"], "already has the class"),
        (None, ["--new-class", "unknown"], "cannot be a class"),
        (None, ["--label", "still", "--name", "../x"], "--name takes"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, capsys, labels, words, message):
    assert enroll(write(tmp_path / "a.csv", rowing(20, 0), labels), tmp_path / "out", *words) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_an_earlier_bundle_is_not_overwritten_unasked(rower, tmp_path, capsys):
    source, before = write(tmp_path / "a.csv", rowing(20, 0)), load_bundle(rower).id
    assert enroll(source, rower, "--label", "rowing", model=rower) == 1
    assert "--overwrite" in capsys.readouterr().err and load_bundle(rower).id == before


@pytest.mark.broker
def test_a_worker_serves_the_enrolled_bundle(rower, kafka, tmp_path):
    source = write(tmp_path / "later.csv", rowing(30, 2))
    with worker(kafka, "--model", rower):
        run("replay", source, "--model", rower, "--unit", "g", "--speed", "max", kafka=kafka)
        printed = run(
            "labels", "--from-beginning", "--idle-exit", 3, "--format", "jsonl", kafka=kafka
        )
    labels = [json.loads(line) for line in printed.stdout.splitlines()]
    assert {label["model"] for label in labels} == {load_bundle(rower).id}
    assert sum(label["label"] == "rowing" for label in labels) > 0.8 * len(labels)
