import pytest
import torch
from torch.nn import functional

from physiostream.model.bundle import Calibration
from physiostream.training.recipe import Readout
from physiostream.training.tune.readout import (
    build_dictionary,
    calibrate,
    clear_cases,
    limit_alarms,
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_calibration_recovers_the_scale_and_bias_that_made_the_labels():
    true, residuals = Calibration(8.0, (0.5, 0.0, -0.5), 1), torch.rand(20_000, 3)
    labels = true.probabilities(residuals).multinomial(1)[:, 0]
    fitted = calibrate(residuals, labels, torch.ones(20_000).double(), torch.rand(20_000))
    assert fitted.scale == pytest.approx(8, rel=0.05)
    assert fitted.bias == pytest.approx(true.bias, abs=0.1)
    assert 1 < fitted.max_misfit < 2


def test_a_class_that_no_validation_subject_shows_is_not_ruled_out():
    labels = torch.arange(1000) % 2
    residuals = 1.0 - functional.one_hot(labels, 3)
    fitted = calibrate(residuals, labels, torch.ones(1000).double(), torch.rand(1000))
    assert fitted.probabilities(torch.tensor([[0.6, 0.6, 0.5]])).argmax() == 2


def test_the_alarm_limit_holds_and_never_makes_a_model_bolder():
    residuals, even = torch.rand(1000, 2), Calibration(5.0, (0.0, 0.0), 1)
    limited = limit_alarms(even, 0, residuals, 0.01)
    assert 8 <= (limited.probabilities(residuals).argmax(1) == 0).sum() <= 10
    assert limit_alarms(even, 0, residuals, 0.9) == even


def test_a_large_class_is_clustered_and_a_small_one_kept_whole():
    points, labels = functional.normalize(torch.randn(203, 8)), (torch.arange(203) >= 200).long()
    dictionary = build_dictionary(points, labels, ["ann"] * 200 + ["bo"] * 3, 2, 20)
    assert dictionary.classes.bincount().tolist() == [10, 3]
    assert dictionary.sources[-3:] == ("bo",) * 3 and "windows, from ann" in dictionary.sources[0]
    torch.testing.assert_close(dictionary.atoms.norm(dim=1), torch.ones(13))


def test_a_window_among_the_other_class_is_not_a_clear_case():
    labels = torch.arange(200) % 2
    points = functional.one_hot(labels) + 0.05 * torch.randn(200, 2)
    labels[:4] = 1 - labels[:4]
    assert clear_cases(points, labels, Readout()).tolist() == [False] * 4 + [True] * 196
