"""The augmentations by name, and the random draws and axes that they share.

A draw is one for each row of the batch. A row is a window; or, where a whole recording goes through
one imitated device, it holds all the windows, one after another along the channels.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

AUGMENTATIONS: dict[str, Callable[..., Tensor]] = {}


def named(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    AUGMENTATIONS[function.__name__] = function
    return function


def normal(x: Tensor, count: int = 1) -> Tensor:
    return torch.randn(len(x), 1, count, device=x.device)


def uniform(x: Tensor, low: float, high: float, count: int = 1) -> Tensor:
    return low + (high - low) * torch.rand(len(x), 1, count, device=x.device)


def log_uniform(x: Tensor, low: float, high: float) -> Tensor:
    return uniform(x, math.log(low), math.log(high)).exp()


def curve(x: Tensor, knots: int, axis: Tensor) -> Tensor:
    """Join normal values at even places along a rising `axis` with straight lines."""
    places = (axis - axis[0]) / (axis[-1] - axis[0]) * (knots - 1)
    tents = 1 - (places - torch.arange(knots, device=x.device)[:, None]).abs()
    return normal(x, knots) @ tents.relu()


def sample_numbers(x: Tensor) -> Tensor:
    return torch.arange(x.shape[2], device=x.device)


def frequencies(x: Tensor, rate: float) -> Tensor:
    hz: Tensor = torch.fft.rfftfreq(x.shape[2], 1 / rate, device=x.device)
    return hz


def filtered(x: Tensor, response: Tensor) -> Tensor:
    result: Tensor = torch.fft.irfft(torch.fft.rfft(x) * response, x.shape[2])
    return result
