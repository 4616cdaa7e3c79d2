import hashlib
import json
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import edfio
import numpy as np
import pytest

from physiostream.cli.main import main
from physiostream.replay.datasets import catalogue as datasets
from support.lessons import write_folder
from support.processes import COMMAND


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words, fails=False):
        code = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert bool(code) == fails, err
        return err if fails else out

    return run


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A user's recordings, recipe, and the model that `train` makes of them."""
    folder = tmp_path_factory.mktemp("own")
    data, recipe = write_folder(folder, labelled=8, unlabelled=2)
    assert main(["train", f"--task={recipe}", f"--data={data}", f"--out={folder / 'model'}"]) == 0
    return data, recipe, folder / "model"


def figures(command, *words):
    return json.loads(command("evaluate", *words, "--format", "json"))


def test_a_task_of_ones_own_is_trained_evaluated_drawn_and_served(command, own, tmp_path):
    data, _, model = own
    training = json.loads((model / "bundle.json").read_text())["training"]
    assert training["pretrained"] and not list(model.glob("checkpoint*"))
    assert str(data.parent) not in json.dumps(training)
    text = command("evaluate", "--model", model, "--data", data, "--out", "plots")
    assert all(word in text for word in ("kappa", "linear probe", "SVM", "calibration error"))
    assert {path.name for path in tmp_path.glob("plots/*")} == {"confusion.png", "timelines-01.png"}
    scored = figures(command, "--model", model, "--data", data)
    assert list(scored["subjects"]) == training["test"] and not scored["notes"]
    assert min(each["accuracy"] for each in scored["readouts"].values()) > 0.95
    lines = command("classify", data / "person9.edf", "--model", model, "--format", "jsonl")
    labels = [json.loads(line)["label"] for line in lines.splitlines()]
    assert np.mean(np.array(labels) == np.repeat(["slow", "fast"] * 2, 20)) > 0.95


def test_scoring_training_subjects_says_so(command, own):
    text = command("evaluate", "--model", own[2], "--data", own[0], "--subjects", "*")
    assert "were in training" in text and "were in validation" in text


def test_a_withheld_window_counts_as_wrong(command, own, tmp_path):
    edf = edfio.read_edf(own[0] / "person0.edf")
    edf.signals[0].digital[: 20 * 64] = 0
    edf.write(tmp_path / "loose.edf")
    shutil.copy(own[0] / "person0_labels.csv", tmp_path / "loose_labels.csv")
    scored = figures(command, "--model", own[2], "--data", "loose.edf")
    for each in scored["readouts"].values():
        assert each["windows"] == 80 and each["withheld"] >= 20 and 0.7 < each["accuracy"] <= 0.75


def test_an_encoder_from_unlabelled_recordings_serves_a_few_labels(command, own, tmp_path):
    bare, recipe = write_folder(tmp_path, labelled=0, unlabelled=2)
    assert command("pretrain", "--task", recipe, "--data", bare) == "encoders/rhythm\n"
    few = ("--encoder", "encoders/rhythm", "--mode", "semitime", "--label-fraction", 0.05)
    command("train", "--task", recipe, "--data", own[0], *few)
    scored = figures(command, "--model", "models/rhythm", "--data", own[0])
    assert scored["readouts"]["ANCR"]["accuracy"] > 0.9
    other = command("train", "--task", "activity", "--encoder", "encoders/rhythm", fails=True)
    assert "the encoder reads uV at 64 Hz" in other


def test_a_bundle_is_fine_tuned_on_one_recording_and_ends_without_warnings(command, own, tmp_path):
    data, _, model = own
    words = "train", "--model", model, "--data", data / "person0.edf", "--set", "adapt.steps=20"
    done = subprocess.run([*COMMAND, *words, "--out", "mine"], capture_output=True, text=True)
    assert done.returncode == 0 and "leak" not in done.stderr, done.stderr
    before, after = (
        json.loads((each / "bundle.json").read_text()) for each in (model, tmp_path / "mine")
    )
    assert after["id"] != before["id"] and after["task"] == before["task"]
    scored = figures(command, "--model", "mine", "--data", data)
    assert scored["readouts"]["ANCR"]["accuracy"] > 0.95


def test_an_optional_class_that_the_data_lacks_is_left_out(command, own, tmp_path):
    more = 'task.classes=["slow","fast","brisk"]', 'optional=["brisk"]'
    command("train", "--task", own[1], "--data", own[0], *(f"--set={each}" for each in more))
    manifest = json.loads((tmp_path / "models" / "rhythm" / "bundle.json").read_text())
    assert manifest["task"]["classes"] == ["slow", "fast"]


def test_folds_score_every_labelled_subject_with_a_model_that_never_saw_it(command, own):
    scored = figures(command, "--model", own[2], "--data", own[0], "--folds", 2)
    assert len(scored["subjects"]) == 8 and not scored["notes"]
    assert scored["readouts"]["ANCR"]["accuracy"] > 0.95


def test_mistakes_get_one_message_and_lose_nothing(command, own):
    data, recipe, model = own
    train, before = ("train", "--task", recipe), (model / "weights.safetensors").read_bytes()
    for words, message in [
        ((*train, "--data", data, "--out", model), "--overwrite"),
        (train, "names no data"),
        ((*train, "--data", data / "person0.edf"), "two or more subjects"),
        ((*train, "--data", data, "--encoder", "none", "--mode", "frozen"), "pretrained encoder"),
        ((*train, "--data", data, "--encoder", data), "is not an encoder"),
        ((*train, "--data", data, "--label", "brisk"), "not one of the classes"),
        (("train", "--task", "dreams"), "name one of activity"),
        (("evaluate", "--model", model, "--data", data / "person9.edf"), "no window has a true"),
        (("evaluate", "--model", model, "--data", data, "--folds", 9), "8 labelled subjects"),
    ]:
        assert message in command(*words, fails=True)
    assert (model / "weights.safetensors").read_bytes() == before


def write_night(folder, subject):
    """A simulated night in the Sleep-EDF layout: two epochs a stage, each with its own rhythm."""
    rng, hz = np.random.default_rng(subject), np.fft.rfftfreq(6000, 0.01)
    shapes = [(1 + 8 * np.exp(-((hz - peak) ** 2))) / (1 + hz) for peak in (20, 7, 13, 1, 4)]
    bouts = [np.fft.irfft(np.fft.rfft(rng.normal(0, 80, 6000)) * shape) for shape in shapes]
    signal = edfio.EdfSignal(
        np.concatenate(bouts),
        100,
        label="EEG Fpz-Cz",
        physical_dimension="uV",
        physical_range=(-900, 900),
    )
    edfio.Edf([signal], data_record_duration=30).write(folder / f"SC4{subject:02}1E0-PSG.edf")
    stages = [edfio.EdfAnnotation(60 * n, 60, f"Sleep stage {s}") for n, s in enumerate("W123R")]
    edfio.Edf([], annotations=stages).write(folder / f"SC4{subject:02}1EC-Hypnogram.edf")


def test_sleep_edf_is_downloaded_checked_and_trained_on_in_one_command(
    command, tmp_path, monkeypatch
):
    (site := tmp_path / "site").mkdir()
    for subject in range(20):
        write_night(site, subject)
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        downloads = tuple(
            datasets.Download(
                path.name,
                f"http://127.0.0.1:{server.server_port}/{path.name}",
                f"sha1:{hashlib.sha1(path.read_bytes()).hexdigest()}",
            )
            for path in sorted(site.iterdir())
        )
        local = replace(datasets.DATASETS["sleep-edf"], downloads=downloads)
        monkeypatch.setitem(datasets.DATASETS, "sleep-edf", local)
        monkeypatch.setenv("PHYSIOSTREAM_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("PHYSIOSTREAM_DATA", raising=False)
        short = ["pretrain={steps=3,batch=8}", "tune={steps=40,batch=16}", "context.steps=30"]
        words = [f"--set={setting}" for setting in short]
        try:
            command("train", "--task", "sleep", "--data", "sleep-edf", "--split", "paper", *words)
        finally:
            server.shutdown()
    scored = figures(command, "--model", "models/sleep", "--split", "paper", "--out", "plots")
    assert [name[-2:] for name in scored["subjects"]] == ["02", "06", "13", "18"]
    assert scored["readouts"]["ANCR"]["accuracy"] > 0.8
    assert (tmp_path / "plots" / "hypnograms-01.png").exists()
