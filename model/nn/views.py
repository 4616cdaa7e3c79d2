"""Fixed transforms of a window: its short-time spectrum, and the frame of gravity."""

import numpy as np
import torch
from torch import Tensor, nn

GRAVITY_CHANNELS = 6


class Stft(nn.Module):
    """The Hann-windowed STFT with no padding, scaled as `scipy.signal.stft` scales it.

    It is matrix products, which at these sizes are quicker than an FFT and export anywhere. The
    taper is symmetric, so each frame is first folded about its middle, which halves them.
    """

    basis: Tensor

    def __init__(self, n_fft: int, hop: int, bins: int | None = None) -> None:
        super().__init__()
        self.n_fft, self.hop, self.bins = n_fft, hop, bins or n_fft // 2 + 1
        turn = 2 * np.pi * np.arange(1, max(1, n_fft // 2) + 1) / n_fft
        taper = (1 - np.cos(turn))[:, None] / n_fft
        # The middle sample of an even frame is folded onto itself.
        taper[-1] /= 2 - n_fft % 2
        phase = np.outer(turn, np.arange(self.bins))
        basis = np.stack([np.cos(phase), -np.sin(phase)]) * taper
        self.register_buffer("basis", torch.tensor(basis, dtype=torch.float32), persistent=False)

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, channels, samples) to real and imaginary (batch, channels, frames, bins)."""
        starts = torch.arange(0, windows.shape[2] - self.n_fft + 1, self.hop, device=windows.device)
        steps = torch.arange(1, self.basis.shape[1] + 1, device=windows.device)[:, None]
        # With the batch last, ONNX Runtime gathers whole rows, far faster than single samples.
        samples = windows.flatten(0, 1).T
        rising, falling = (
            samples.index_select(0, (starts + at % self.n_fft).flatten()).view(len(steps), -1)
            for at in (steps, self.n_fft - steps)
        )
        shape = len(starts), -1, windows.shape[1], self.bins
        real = ((rising + falling).T @ self.basis[0]).view(shape).permute(1, 2, 0, 3)
        imaginary = ((rising - falling).T @ self.basis[1]).view(shape).permute(1, 2, 0, 3)
        return real, imaginary


def band_weights(bins: int, bands: int) -> Tensor:
    """Return (bins, bands) triangular averages: a bin apart at first, then ever wider."""
    steps = np.linspace(0, 1, bands)
    centres = (bands - 1) * steps + (bins - bands) * steps**3
    weights = np.stack([np.interp(np.arange(bins), centres, peak) for peak in np.eye(bands)], 1)
    return torch.tensor(weights / weights.sum(0), dtype=torch.float32)


def gravity_frame(windows: Tensor) -> Tensor:
    """Turn (batch, 3, samples) in g into six channels that are the same in any rotation.

    They are the vertical acceleration, the size of the horizontal one, and its parts along and
    across the two directions in which it moves with the vertical and with the vertical's slope.
    """
    mean = windows.mean(2, keepdim=True)
    up = mean * torch.rsqrt(mean.square().sum(1, keepdim=True) + 1e-6)
    moving = windows - mean
    vertical = (up * moving).sum(1, keepdim=True)
    level = moving - up * vertical
    slope = vertical.roll(-1, 2) - vertical.roll(1, 2)
    along = level @ torch.cat([vertical, slope], 1).mT
    # Where the two hardly move together the direction is noise, so it fades instead of jumping.
    faint = 0.03 * moving.square().sum((1, 2), keepdim=True) + 1e-6
    along = along * torch.rsqrt(along.square().sum(1, keepdim=True) + faint.square())
    across = up.roll(-1, 1) * along.roll(1, 1) - up.roll(1, 1) * along.roll(-1, 1)
    size = (level.square().sum(1, keepdim=True) + 1e-8).sqrt()
    return torch.cat([vertical, size, torch.cat([along, across], 2).mT @ level], 1)
