import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from physiostream.model.errors import UserError
from physiostream.model.nn.network import Network
from physiostream.model.readout import Readout
from physiostream.training import loop, pipeline
from physiostream.training.data.corpus import UNLABELLED, Corpus
from physiostream.training.data.splits import Sides
from physiostream.training.pipeline import start_run, train
from physiostream.training.pretrain.pretraining import pretrain
from physiostream.training.tune import context as streams
from support.lessons import corpus_of, recipe_with

CPU = torch.device("cpu")
SIDES = Sides(("s0", "s1", "s2", "s3"), ("s4",), ("s5",))
CORPUS = corpus_of()
CONTEXT = "architecture.context=[[2,8]]"


@pytest.fixture(autouse=True)
def no_export(monkeypatch):
    """Exporting takes longer than these runs do. The commands' tests serve what they train."""
    monkeypatch.setattr(pipeline, "export_graphs", lambda network: {})


def trained(folder, *settings, corpus=CORPUS, pretrained=None):
    recipe = recipe_with(*settings)
    return train(start_run(recipe, corpus, folder, CPU), recipe, corpus, SIDES, pretrained)


def pretrained(folder, corpus=CORPUS):
    recipe = recipe_with()
    return pretrain(start_run(recipe, corpus, folder, CPU), recipe, corpus, SIDES.train)


@torch.no_grad()
def accuracy(bundle):
    rows, fresh = CORPUS.rows_of(SIDES.test), torch.zeros(1, bundle.architecture.context_size)
    embeddings, _ = Network.of(bundle)(CORPUS.windows(rows), 0 * rows, fresh)
    probabilities, *_ = Readout(bundle.dictionary, bundle.calibration)(embeddings.numpy())
    return np.mean(probabilities.argmax(1) == CORPUS.labels[rows].numpy())


@pytest.mark.parametrize(
    ("mode", "changed"),
    [
        ("frozen", set()),
        ("projection", {"project"}),
        ("finetune", {"time", "spectral", "norm", "project"}),
        ("semitime", {"time", "spectral", "norm", "project"}),
    ],
)
def test_each_mode_learns_the_task_and_changes_only_its_part(tmp_path, mode, changed):
    start = pretrained(tmp_path)
    bundle = trained(tmp_path, f"tune.mode={mode!r}", pretrained=start)
    weights = Network.of(bundle).encoder.state_dict()
    moved = [name for name in weights if not torch.equal(weights[name], start.weights[name])]
    assert {name.split(".")[0] for name in moved} == changed
    assert accuracy(bundle) > 0.9


def test_a_few_labels_with_pseudo_labels_are_enough(tmp_path):
    bundle = trained(tmp_path, "tune.label_fraction=0.05", "tune.pseudo_labels=1")
    assert bundle.training["labels"] == {"slow": 4, "fast": 4}
    assert accuracy(bundle) > 0.9


def test_atoms_from_surrogates_say_so(tmp_path):
    bundle = trained(tmp_path, corpus=replace(CORPUS, surrogates=frozenset(range(6))))
    assert all("surrogate s" in source for source in bundle.dictionary.sources)


def test_pretraining_reads_no_label(tmp_path):
    bare = replace(CORPUS, labels=torch.full_like(CORPUS.labels, UNLABELLED))
    assert pretrained(tmp_path / "a").digest == pretrained(tmp_path / "b", bare).digest


def test_the_seed_decides_the_model_and_test_subjects_do_not(tmp_path):
    samples = CORPUS.samples.copy()
    samples[CORPUS.rows_of(SIDES.test)] = np.nan
    first = trained(tmp_path / "a", CONTEXT)
    assert trained(tmp_path / "b", CONTEXT, corpus=replace(CORPUS, samples=samples)).id == first.id
    assert trained(tmp_path / "c", CONTEXT, "seed=1").id != first.id
    assert accuracy(first) > 0.9


@pytest.mark.parametrize("stage", ["tune", "context"])
def test_an_interrupted_run_resumes_to_the_same_model(tmp_path, monkeypatch, caplog, stage):
    whole = trained(tmp_path / "whole", CONTEXT)
    owner, name = (Corpus, "windows") if stage == "tune" else (streams.StreamSampler, "stream")
    original, calls = getattr(owner, name), itertools.count()

    def interrupted(*arguments):
        if next(calls) == 25:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, name, interrupted)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        trained(tmp_path / "cut", CONTEXT)
    with caplog.at_level("INFO", "physiostream"):
        assert trained(tmp_path / "cut", CONTEXT).id == whole.id
    assert f"{stage}: resuming at step {25 if stage == 'tune' else 3}" in caplog.text


def test_a_broken_checkpoint_is_named(tmp_path):
    trained(tmp_path)
    next(tmp_path.glob("checkpoint-*")).write_bytes(b"half")
    with pytest.raises(UserError, match="delete it to start over"):
        trained(tmp_path)


def test_a_class_without_labels_is_refused(tmp_path):
    with pytest.raises(UserError, match="interval of fast"):
        trained(tmp_path, corpus=replace(CORPUS, labels=0 * CORPUS.labels))


def test_context_trains_on_starts_in_mid_recording_and_on_long_leads():
    torch.manual_seed(0)
    plan = recipe_with("context.lead_windows=500").context
    sampler = streams.StreamSampler(CORPUS, CORPUS.rows_of(SIDES.train), plan, opening=0)
    drawn = [sampler.stream() for _ in range(300)]
    assert len({int(places[0]) % 40 for places, lead in drawn if not lead}) > 30
    assert max(lead for _, lead in drawn) == 500
    for places, lead in drawn:
        assert not CORPUS.labels[places[:lead]].any() and (places[lead:].diff() == 1).all()
