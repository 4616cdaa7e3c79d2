import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from physiostream.model.errors import UserError
from physiostream.model.nn.encoder import Encoder
from physiostream.training.data.splits import SPLITS, divide, folds
from physiostream.training.pretrain.pretraining import check_toolbox
from physiostream.training.recipe import Split, load_recipe, shipped_recipes

CASSETTE = [f"sleep-edf:{n:02}" for n in range(83) if n not in (39, 68, 69, 78, 79)]
SLEEP_EDF = [*CASSETTE, *(f"sleep-edf:T{n:02}" for n in range(1, 23))]
PRESETS = ["paper", "single-branch", "time-only", "spectrum-only", "no-context"]


def multiply_adds(recipe):
    encoder = Encoder(recipe.task, recipe.architecture).eval()
    with FlopCounterMode(display=False) as counter:
        encoder(torch.randn(1, len(recipe.task.channels), recipe.task.window))
    return counter.get_total_flops() / 2


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_shipped_recipe_works_with_every_preset_and_is_compact_without(name):
    assert multiply_adds(load_recipe(name)) < 2e6
    sizes = set()
    for preset in PRESETS:
        check_toolbox(recipe := load_recipe(name, [preset]))
        sizes.add(multiply_adds(recipe))
    assert len(sizes) == len(PRESETS)


def test_the_paper_preset_costs_what_the_released_sleep_network_does():
    assert multiply_adds(load_recipe("sleep", ["paper"])) == pytest.approx(1931e6, rel=0.05)


def test_a_recipe_inherits_from_its_base_and_settings_come_last(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "sleep"\n[task]\nname = "nap"\n[tune]\nsteps = 7')
    recipe = load_recipe(str(tmp_path / "mine.toml"), ["paper"], ["tune.mode='semitime'"])
    assert (recipe.name, recipe.task.window, recipe.tune.steps) == ("nap", 3000, 7)
    assert recipe.tune.mode == "semitime"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("tune.stepz=5", "unknown field `stepz`"),
        ("tune.label_fraction=5", "<= 1"),
        ("tune.mode=frozen", "takes TOML"),
        ("task.hop=0", "0 < hop"),
        ("task=3", "not valid"),
        ("architecture.stride='far'", "not well defined"),
        ("architecture.pools=[50,50,50,50]", "does not fit windows of 128"),
        ("readout.alarm='fire'", "not one of the classes"),
        ("pretrain.loss='mse'", "there are nt_xent"),
        ("pretrain.pretexts.jigsaw=1", "there are cross_prediction"),
    ],
)
def test_a_mistake_is_named(setting, message):
    with pytest.raises(UserError, match=message):
        check_toolbox(load_recipe("activity", (), [setting]))


def test_the_papers_split_is_known():
    sides = divide(SLEEP_EDF, SPLITS["paper"], SLEEP_EDF)
    assert [int(name[-2:]) for name in sides.train] == [0, 4, 5, 7, 8, 9, 12, 14, 15, 16, 17, 19]
    assert [int(name[-2:]) for name in sides.test] == [2, 6, 13, 18]


@pytest.mark.parametrize(
    ("name", "count", "subjects"),
    [("sleep-edf-20", 20, CASSETTE[:20]), ("sleep-edf-78", 10, CASSETTE), ("3", 3, SLEEP_EDF)],
)
def test_folds_test_each_subject_once_and_keep_the_sides_apart(name, count, subjects):
    sides = [divide(SLEEP_EDF, split, SLEEP_EDF) for split in folds(SLEEP_EDF, Split(), name)]
    assert len(sides) == count
    assert sorted(subject for each in sides for subject in each.test) == subjects
    for each in sides:
        assert each.validation and sorted(each.train + each.validation + each.test) == subjects


def test_only_subjects_with_labels_are_held_out():
    subjects = [f"p{n}" for n in range(50)]
    sides = divide(subjects, Split(), subjects[:8])
    assert len(sides.validation) == len(sides.test) == 1
    assert {*sides.validation, *sides.test} < {*subjects[:8]}
