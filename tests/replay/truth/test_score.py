import numpy as np
import pytest
from sklearn import metrics

from physiostream.replay.truth.score import score


def test_figures_match_scikit_learn_with_withheld_windows_wrong():
    rng = np.random.default_rng(0)
    truth = rng.choice(list("abc"), 500).tolist()
    labels = [true if rng.random() < 0.6 else rng.choice(list("abcd-")) for true in truth]
    ours = score([*truth, None], [None if x == "-" else x for x in labels] + ["a"], "abcd")
    assert (ours.count, ours.withheld) == (500, labels.count("-"))
    assert ours.accuracy == pytest.approx(metrics.accuracy_score(truth, labels))
    assert ours.kappa == pytest.approx(metrics.cohen_kappa_score(truth, labels))
    macro = metrics.f1_score(truth, labels, labels=list("abc"), average="macro")
    assert ours.macro_f1 == pytest.approx(macro)


def test_the_report_leaves_out_figures_that_have_no_meaning():
    lines = [line.split() for line in score("aa", "aa", "ab").report().splitlines()]
    assert ["kappa", "-"] in lines
    assert lines[-2:] == [["a", "2", "0", "0", "100.0%", "100.0%"], ["b", "0", "0", "0", "-", "-"]]
