import numpy as np
import pytest
import torch
from scipy import signal
from scipy.spatial.transform import Rotation

from physiostream.model.nn.views import Stft, band_weights, gravity_frame


def test_a_frame_of_one_sample_is_tapered_away():
    parts = torch.stack(Stft(1, 4)(torch.ones(2, 3, 17)))
    assert parts.shape == (2, 2, 3, 5, 1) and not parts.any()


@pytest.mark.parametrize(("n_fft", "hop", "length"), [(256, 32, 3000), (64, 8, 178), (33, 4, 128)])
def test_stft_matches_scipy(n_fft, hop, length):
    windows = np.random.default_rng(0).standard_normal((2, 3, length), np.float32)
    real, imaginary = Stft(n_fft, hop)(torch.tensor(windows))
    *_, expected = signal.stft(
        windows, nperseg=n_fft, noverlap=n_fft - hop, boundary=None, padded=False
    )
    np.testing.assert_allclose(torch.complex(real, imaginary).mT, expected, atol=1e-6)


def test_bands_are_averages_that_leave_out_no_bin():
    weights = band_weights(89, 24)
    np.testing.assert_allclose(weights.sum(0), 1, atol=1e-6)
    assert weights.sum(1).min() > 0


def test_the_gravity_frame_is_the_same_in_any_rotation():
    rng = np.random.default_rng(0)
    windows = 0.3 * rng.standard_normal((20, 3, 128)) + [[0], [0], [1]]
    turned = Rotation.random(20, rng).as_matrix() @ windows
    before, after = (gravity_frame(torch.tensor(each).float()) for each in (windows, turned))
    np.testing.assert_allclose(after, before, atol=1e-4)
    assert before.std((0, 2)).min() > 0.05
