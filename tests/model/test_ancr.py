import numpy as np
import pytest

from physiostream.model.ancr import Ancr, Simplex


@pytest.mark.data
def test_matches_the_reference_implementation(data):
    reference = np.load(data / "ancr-reference.npz")
    coding = Ancr(reference["atoms"], reference["atom_class"])(np.float32(reference["queries"]))
    for name in ("c", "z", "residuals"):
        np.testing.assert_allclose(getattr(coding, name), reference[name], atol=1e-5, rtol=0)


@pytest.mark.parametrize("length", [1, 61, 300])
@pytest.mark.parametrize("spread", [1e-3, 0.1, 1, 10])
def test_projection_equals_the_one_by_sorting(spread, length):
    rows = spread * np.random.default_rng(0).standard_normal((50, length), np.float32)
    ordered = np.sort(np.float64(rows))[:, ::-1]
    threshold = ((ordered.cumsum(1) - 1) / np.arange(1, length + 1)).max(1, keepdims=True)
    np.testing.assert_allclose(Simplex(length).project(rows), (rows - threshold).clip(0), atol=1e-5)


def test_an_atom_is_given_its_own_class_and_a_stranger_a_large_misfit():
    basis = np.eye(8, dtype=np.float32)
    coding = Ancr(basis[:6], np.arange(6) // 2)(basis)
    assert coding.residuals[:6].argmin(1).tolist() == [0, 0, 1, 1, 2, 2]
    assert coding.misfit[:6].max() < 0.05 and coding.misfit[6:].min() > 1
