import numpy as np
import pytest

from physiostream.api import classify
from physiostream.model.bundle import load_bundle
from physiostream.model.manifest import load_task, served_models
from physiostream.stream.core import Core
from physiostream.stream.messages import edits
from physiostream.stream.messages.edits import Edit, PersonalAtom
from support.signals import assert_same, chunk, chunks, engine, label, resume, saved, simulated

BOTH = ["sleep", "sleep-fast"]


def shares(labels):
    return np.array([list((each.probabilities or {"": 0}).values())[:1] for each in labels])


@pytest.mark.parametrize("rate", [100, 256])
def test_on_the_scorers_grid_it_is_sleep_and_it_leaves_sleep_as_it_was(rate):
    eeg = simulated("sleep", 900, rate=rate).copy()
    eeg[:, 200 * rate : 205 * rate] = np.nan
    alone = label("sleep", [chunk("sleep", eeg, rate=rate)])
    core, got = Core(list(map(engine, BOTH))), []
    for at, piece in enumerate(chunks("sleep", eeg, 3 * rate, rate=rate, tasks=BOTH)):
        if at == 111:
            resume(core, saved(core))
        got += core.push(piece)
    slow, fast = ([each for each in got if each.task == task] for task in BOTH)
    assert_same(slow, alone)
    assert [each.end for each in fast] == list(range(30, 901, 2))
    assert [each.label for each in fast[::15]] == [each.label for each in alone]
    np.testing.assert_allclose(shares(fast[::15]), shares(alone), atol=1e-4)
    assert_same(label("sleep-fast", [chunk("sleep-fast", eeg, rate=rate)]), fast)


def test_a_correction_of_sleep_holds_for_its_fast_form():
    core = Core(list(map(engine, BOTH)))
    first, rest = chunks("sleep", simulated("sleep", 600), 30_000, tasks=BOTH)
    seen = [each for each in core.classifier.label(core.cut(first)) if each.label.task == "sleep"]
    atom = PersonalAtom("default", 9, "REM", seen[-1].label.model, seen[-1].signature)
    core.edit("offline", Edit("correct", "sleep", atom, edits.VERSION))
    got = [each for each in core.push(rest) if each.end % 30 == 0]
    slow, fast = ([each for each in got if each.task == task] for task in BOTH)
    assert all(each.revision for each in got)
    np.testing.assert_allclose(shares(fast), shares(slow), atol=1e-4)


def test_a_sleep_model_of_ones_own_has_a_fast_form_too(tmp_path):
    load_bundle("sleep").changed(name="mine").save(tmp_path)
    options = {"model": tmp_path, "rate": 100, "unit": "uV"}
    result = classify(simulated("sleep", 60), "sleep-fast", **options)
    assert len(result) == 16 and result[0].model.startswith("mine@")
    served = {
        load_task(each).name: load_bundle(each).name for each in served_models([str(tmp_path)])
    }
    assert served["sleep"] == served["sleep-fast"] == "mine"
