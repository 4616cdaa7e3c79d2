"""The two-view encoder: branches of convolutions over the samples, and a network over the STFT.

Sequences are (batch, width, 1, steps) with the width last in memory, the layout in which
the CPU's convolutions and pools are fastest.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from physiostream.model.architecture import Architecture
from physiostream.model.errors import UserError
from physiostream.model.nn.views import GRAVITY_CHANNELS, Stft, band_weights, gravity_frame
from physiostream.model.task import Task


class TimeView(nn.Module):
    """Branches that differ in their first kernel, and so in the time scale that they see."""

    def __init__(self, channels: int, sizes: Architecture) -> None:
        super().__init__()
        self.standardise, self.floor = sizes.standardise, sizes.floor
        self.branches = nn.ModuleList(_branch(channels, first, sizes) for first in sizes.kernels)

    def forward(self, windows: Tensor) -> list[Tensor]:
        if self.standardise:
            windows = windows * torch.rsqrt((windows * windows).mean((1, 2), True) + self.floor)
        rows = windows[:, :, None].contiguous(memory_format=torch.channels_last)
        return [branch(rows) for branch in self.branches]


class BandView(nn.Module):
    """The compact spectral view: log band powers are the channels of a 1-D network."""

    merge: Tensor | None

    def __init__(self, channels: int, rate: float, sizes: Architecture) -> None:
        super().__init__()
        top = min(sizes.max_hz or rate, rate / 2)
        bins = int(top / rate * sizes.n_fft) + 1
        self.stft, self.floor = Stft(sizes.n_fft, sizes.fft_hop, bins), sizes.floor
        merge = band_weights(bins, sizes.bands) if 0 < sizes.bands < bins else None
        self.register_buffer("merge", merge, persistent=False)
        self.levels = channels * (bins if merge is None else sizes.bands)
        width = sizes.spectral_width
        self.layers = nn.Sequential(
            nn.BatchNorm2d(self.levels), *_layer(self.levels, width, 1), *_layer(width, width, 3)
        )

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sequence, and the whole window's (batch, levels) log band powers."""
        real, imaginary = self.stft(windows)
        power = real * real + imaginary * imaginary
        power = (power if self.merge is None else power @ self.merge) + self.floor
        frames = power.log().transpose(1, 2).flatten(2)
        return self.layers(frames[:, None].permute(0, 3, 1, 2)), power.mean(2).log().flatten(1)


class PlaneView(nn.Module):
    """MBMVCRL's spectral view: residual blocks over the logs of |real| and |imaginary|."""

    levels = 0

    def __init__(self, channels: int, sizes: Architecture) -> None:
        super().__init__()
        self.stft, self.floor = Stft(sizes.n_fft, sizes.fft_hop), sizes.floor**0.5
        width = sizes.spectral_width
        self.layers = nn.Sequential(
            nn.Conv2d(2 * channels, 24, 3, padding=1, bias=False),
            nn.BatchNorm2d(24),
            nn.ELU(),
            _Residual(24, width // 4),
            _Residual(width // 4, width // 2),
            nn.MaxPool2d(3, 2),
            _Residual(width // 2, width),
            nn.MaxPool2d(3, 2),
        )

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        planes = (torch.cat(self.stft(windows), 1).abs() + self.floor).log()
        return self.layers(planes).flatten(2)[:, :, None], windows[:, 0, :0]


class Encoder(nn.Module):
    """Both views of a window, pooled over time and projected to one embedding."""

    def __init__(self, task: Task, sizes: Architecture) -> None:
        super().__init__()
        self.gravity = sizes.frame == "gravity"
        if self.gravity and len(task.channels) != 3:
            raise UserError('frame = "gravity" needs exactly three channels of acceleration')
        if sizes.spectrum != "none" and sizes.n_fft > task.window:
            raise UserError(f"n_fft {sizes.n_fft} is longer than the window, {task.window} samples")
        channels = GRAVITY_CHANNELS if self.gravity else len(task.channels)
        self.time = TimeView(channels, sizes) if sizes.kernels else None
        self.spectral: BandView | PlaneView | None = None
        if sizes.spectrum == "bands":
            self.spectral = BandView(channels, task.rate, sizes)
        elif sizes.spectrum == "planes":
            self.spectral = PlaneView(channels, sizes)
        self.levels = self.spectral.levels if self.spectral else 0
        widths = len(sizes.kernels) * sizes.widths[-1] + bool(self.spectral) * sizes.spectral_width
        self.norm = nn.BatchNorm1d(2 * widths + self.levels)
        self.project = nn.Linear(2 * widths + self.levels, sizes.embedding)
        for weight in self.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.to(memory_format=torch.channels_last)

    def sequences(self, windows: Tensor) -> tuple[dict[str, list[Tensor]], Tensor]:
        """Return each view's (batch, width, 1, steps) sequences, and the log band powers."""
        if self.gravity:
            windows = gravity_frame(windows)
        views, levels = {}, windows[:, 0, :0]
        if self.time:
            views["time"] = self.time(windows)
        if self.spectral:
            sequence, levels = self.spectral(windows)
            views["spectral"] = [sequence]
        return views, levels

    def pool(self, views: dict[str, list[Tensor]], levels: Tensor) -> Tensor:
        """Return the (batch, n) standardised features that `project` reads."""
        sequences = [sequence for view in views.values() for sequence in view]
        means = [sequence.mean((2, 3)) for sequence in sequences]
        peaks = [functional.max_pool2d(each, (1, each.shape[3])).flatten(1) for each in sequences]
        features: Tensor = self.norm(torch.cat([*means, *peaks, levels], 1))
        return features

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, channels, samples) to embeddings of any length, and the log band powers."""
        views, levels = self.sequences(windows)
        return self.project(self.pool(views, levels)), levels


class _Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            nn.Conv2d(before, after, 3, padding=1, bias=False),
            nn.BatchNorm2d(after),
            nn.ELU(),
            nn.Conv2d(after, after, 3, padding=1, bias=False),
            nn.BatchNorm2d(after),
        )
        self.skip = nn.Conv2d(before, after, 3, padding=1)

    def forward(self, planes: Tensor) -> Tensor:
        return functional.elu(self.main(planes) + self.skip(planes))


def _layer(
    before: int, after: int, kernel: int, stride: int = 1, pool: int = 1, pool_padding: int = 0
) -> list[nn.Module]:
    convolution = nn.Conv2d(before, after, (1, kernel), (1, stride), (0, kernel // 2), bias=False)
    # ReLU and max-pool commute, and after the pool there is less to rectify.
    pooling = [nn.MaxPool2d((1, pool), padding=(0, pool_padding))] if pool > 1 else []
    return [convolution, nn.BatchNorm2d(after), *pooling, nn.ReLU()]


def _branch(channels: int, first_kernel: int, sizes: Architecture) -> nn.Sequential:
    widths, pools, padding = sizes.widths, sizes.pools, sizes.pool_padding
    layers = _layer(channels, widths[0], first_kernel, sizes.stride, pools[0], padding)
    layers.append(nn.Dropout(sizes.dropout))
    for before, after, pool in zip(widths, widths[1:], pools[1:], strict=False):
        layers += _layer(before, after, sizes.kernel, 1, pool, padding)
    return nn.Sequential(*layers)
