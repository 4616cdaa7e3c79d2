import json
from dataclasses import dataclass, replace

import numpy as np
import pytest

from physiostream.model import manifest as manifests
from physiostream.model.bundle import SOURCES, WEIGHTS, load_bundle
from physiostream.model.errors import UserError
from physiostream.model.manifest import MANIFEST
from physiostream.model.task import Task
from support.bundles import CONTEXT, random_bundle

FILES = [WEIGHTS, SOURCES, MANIFEST, "encoder.onnx", "context.onnx"]


@pytest.fixture
def saved(tmp_path):
    random_bundle(context=CONTEXT).save(tmp_path)
    return tmp_path


def test_a_saved_bundle_loads_as_the_same_model(saved):
    bundle, loaded = random_bundle(context=CONTEXT), load_bundle(saved)
    np.testing.assert_equal(loaded.weights, bundle.weights)
    assert (loaded.id, loaded.task, loaded.graphs) == (bundle.id, bundle.task, bundle.graphs)
    assert loaded.dictionary.sources == bundle.dictionary.sources


def test_a_new_id_follows_what_decides_a_label_and_nothing_else():
    bundle = random_bundle()
    assert bundle.changed(training={"subjects": ["x"]}).id == bundle.id
    assert bundle.changed(calibration=replace(bundle.calibration, scale=6.0)).id != bundle.id
    doubled = {name: 2 * weight for name, weight in bundle.weights.items()}
    assert bundle.changed(weights=doubled).id != bundle.id


def test_a_field_that_a_later_release_adds_renames_no_model(saved, monkeypatch):
    @dataclass(frozen=True)
    class LaterTask(Task):
        novelty: int = 1

    before = load_bundle(saved).id
    monkeypatch.setattr(manifests, "Task", LaterTask)
    load_bundle(saved).save(saved)
    assert (load_bundle(saved).task.novelty, load_bundle(saved).id) == (1, before)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", [lambda b: b[:-20], lambda b: b[:-120] + bytes(64) + b[-56:]])
def test_a_damaged_file_is_a_clear_error(saved, name, damage):
    (saved / name).write_bytes(damage((saved / name).read_bytes()))
    with pytest.raises(UserError, match="bundle"):
        load_bundle(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest["task"].update(classes=["a", "b"]),
        lambda manifest: manifest["calibration"].update(scale=1),
        lambda manifest: manifest.update(id="toy@123456"),
        lambda manifest: manifest.update(task=None),
    ],
)
def test_an_edited_manifest_is_refused(saved, change):
    change(manifest := json.loads((saved / MANIFEST).read_text()))
    (saved / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="copy or train"):
        load_bundle(saved)


def test_windows_line_ends_are_no_damage(saved):
    for name in (MANIFEST, SOURCES):
        (saved / name).write_bytes((saved / name).read_bytes().replace(b"\n", b"\r\n"))
    assert load_bundle(saved).id == random_bundle(context=CONTEXT).id


def test_a_graph_holds_no_path_of_the_machine_that_made_it():
    assert not any(b".py" in graph for graph in random_bundle(context=CONTEXT).graphs.values())
