import json
from dataclasses import replace

import pytest
import torch

from physiostream.model.bundle import SOURCES, WEIGHTS, load_bundle
from physiostream.model.errors import UserError
from physiostream.model.task import MANIFEST
from support.bundles import random_bundle


def test_a_saved_bundle_loads_as_the_same_model(tmp_path):
    bundle = random_bundle(context=((2, 20),))
    bundle.save(tmp_path)
    loaded = load_bundle(tmp_path)
    inputs = torch.randn(4, 3, 128), torch.arange(4), torch.zeros(4, bundle.network.context_size)
    assert torch.equal(loaded.network(*inputs)[0], bundle.network(*inputs)[0])
    assert (loaded.id, loaded.task) == (bundle.id, bundle.task)
    assert loaded.dictionary.sources == bundle.dictionary.sources


def test_the_id_follows_what_decides_a_label_and_nothing_else():
    bundle = random_bundle()
    assert replace(bundle, training={"subjects": ["x"]}).id == bundle.id
    assert replace(bundle, calibration=replace(bundle.calibration, scale=6.0)).id != bundle.id
    assert random_bundle(seed=1).id != bundle.id


@pytest.mark.parametrize("name", [WEIGHTS, SOURCES, MANIFEST])
def test_a_cut_file_is_a_clear_error(tmp_path, name):
    random_bundle().save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(UserError, match="bundle"):
        load_bundle(tmp_path)


@pytest.mark.parametrize(
    ("part", "change"), [("task", {"classes": ["a", "b"]}), ("architecture", {"embedding": 8})]
)
def test_a_manifest_that_does_not_fit_the_weights_is_refused(tmp_path, part, change):
    random_bundle().save(tmp_path)
    manifest = json.loads((tmp_path / MANIFEST).read_text())
    manifest[part] |= change
    (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="not a whole bundle"):
        load_bundle(tmp_path)
