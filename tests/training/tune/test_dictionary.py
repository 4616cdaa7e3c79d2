import numpy as np
import pytest
from scipy.special import softmax

from physiostream.model.arrays import unit_rows
from physiostream.model.bundle import Calibration
from physiostream.training.recipe import ReadoutPlan
from physiostream.training.tune.dictionary import (
    build_dictionary,
    calibrate,
    clear_cases,
    limit_alarms,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_calibration_recovers_the_scale_and_bias_that_made_the_labels(rng):
    true, residuals = Calibration(8.0, (0.5, 0.0, -0.5), 1), rng.random((20_000, 3))
    labels = rng.multinomial(1, softmax(true.scores(residuals), 1)).argmax(1)
    fitted = calibrate(residuals, labels, np.ones(20_000), rng.random(20_000), 1.25)
    assert fitted.scale == pytest.approx(8, rel=0.05)
    assert fitted.bias == pytest.approx(true.bias, abs=0.1)
    assert 1 < fitted.max_misfit < 2


def test_a_class_that_no_validation_subject_shows_is_not_ruled_out(rng):
    labels = np.arange(1000) % 2
    fitted = calibrate(1 - np.eye(3)[labels], labels, np.ones(1000), rng.random(1000), 1.25)
    assert fitted.scores(np.array([[0.6, 0.6, 0.5]])).argmax() == 2


def test_the_alarm_limit_holds_and_never_makes_a_model_bolder(rng):
    residuals, even = rng.random((1000, 2)), Calibration(5.0, (0.0, 0.0), 1)
    limited = limit_alarms(even, 0, residuals, 0.01)
    assert 8 <= (limited.scores(residuals).argmax(1) == 0).sum() <= 10
    assert limit_alarms(even, 0, residuals, 0.9) == even


def test_a_large_class_is_clustered_and_a_small_one_kept_whole(rng):
    points, labels = unit_rows(rng.normal(size=(203, 8))), np.arange(203) // 200
    dictionary = build_dictionary(points, labels, ["ann"] * 200 + ["bo"] * 3, 10, rng)
    assert np.bincount(dictionary.classes).tolist() == [10, 3]
    assert dictionary.sources[-3:] == ("bo",) * 3 and "windows, from ann" in dictionary.sources[0]
    np.testing.assert_allclose(np.linalg.norm(dictionary.atoms, axis=1), 1)


def test_a_window_among_the_other_class_is_not_a_clear_case(rng):
    labels = np.arange(200) % 2
    points = np.eye(2)[labels] + 0.05 * rng.normal(size=(200, 2))
    labels[:4] = 1 - labels[:4]
    assert clear_cases(points, labels, ReadoutPlan(), rng).tolist() == [False] * 4 + [True] * 196
