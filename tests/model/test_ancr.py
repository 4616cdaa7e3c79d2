import numpy as np
import pytest
import torch

from physiostream.model.ancr import Ancr, Simplex


@pytest.mark.data
def test_matches_the_reference_implementation(data):
    reference = {name: torch.tensor(v) for name, v in np.load(data / "ancr-reference.npz").items()}
    coding = Ancr(reference["atoms"], reference["atom_class"], 5)(reference["queries"].float())
    for name in ("c", "z", "residuals"):
        np.testing.assert_allclose(getattr(coding, name), reference[name], atol=1e-5, rtol=0)


@pytest.mark.parametrize("spread", [1e-3, 0.1, 1, 10])
def test_projection_equals_the_one_by_sorting(spread):
    rows = spread * torch.randn(50, 300, generator=torch.Generator().manual_seed(0))
    ordered = rows.double().sort(descending=True).values
    threshold = ((ordered.cumsum(1) - 1) / torch.arange(1, 301)).amax(1, keepdim=True)
    np.testing.assert_allclose(Simplex(300).project(rows), (rows - threshold).relu(), atol=1e-5)


def test_an_atom_is_given_its_own_class_and_a_stranger_a_large_misfit():
    basis = torch.eye(8)
    coding = Ancr(basis[:6], torch.arange(6) // 2, 3)(basis)
    assert coding.residuals[:6].argmin(1).tolist() == [0, 0, 1, 1, 2, 2]
    assert coding.misfit[:6].max() < 0.05 and coding.misfit[6:].min() > 1
