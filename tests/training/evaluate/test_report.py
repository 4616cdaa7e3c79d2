import numpy as np
import pytest

from physiostream.training.evaluate.evaluation import READOUTS, ScoredRecording
from physiostream.training.evaluate.report import accuracy_interval, calibration_error, summary


def result(subject, labels, surrogate=False, role=None):
    confidence = np.array([0.9 if label else np.nan for label in labels])
    by_readout = dict.fromkeys(READOUTS, labels)
    starts, truth = np.arange(len(labels)), ["a"] * len(labels)
    return ScoredRecording(subject, subject, surrogate, role, starts, truth, by_readout, confidence)


def test_calibration_error_is_the_weighted_gap_between_confidence_and_accuracy():
    confidence = np.array([0.9] * 10 + [0.5] * 10 + [np.nan])
    right = np.array([True] * 9 + [False] + [True] * 8 + [False] * 3)
    assert calibration_error(confidence, right) == pytest.approx(0.15)


def test_the_interval_widens_when_errors_belong_to_one_subject():
    spread = [result(f"s{n}", ["a"] * 90 + ["b"] * 10) for n in range(10)]
    bunched = [result(f"s{n}", ["a" if n else "b"] * 100) for n in range(10)]
    assert accuracy_interval(spread)[:2] == pytest.approx((0.9, 0.9))
    assert accuracy_interval(bunched)[:2] == pytest.approx((0.7, 1.0))


def test_surrogates_and_subjects_met_before_are_said_so():
    figures = summary([result("x", ["a", None], True, "training"), result("y", ["a"])], "ab", "m")
    assert "no result on real data" in figures["notes"][0]
    assert figures["notes"][1].endswith("were in training, so the figures flatter: x")
    assert figures["readouts"]["ANCR"]["accuracy"] == pytest.approx(2 / 3)
