"""Where a model runs."""

import torch

from physiostream.model.errors import UserError


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is the GPU when there is one."""
    if name not in ("auto", "cpu", "cuda"):
        raise UserError(f"unknown device {name!r}: use auto, cpu or cuda")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise UserError("torch finds no CUDA device here: use --device cpu or auto")
    return torch.device("cpu")
