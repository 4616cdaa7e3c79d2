"""The one optimisation loop: seeded, with a progress bar, and resumable to the same result."""

import json
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from tqdm import tqdm

from physiostream.model.errors import UserError
from physiostream.training.recipe import Schedule

log = logging.getLogger(__name__)

CHECKPOINT_VERSION = 1
CHECKPOINT_SECONDS = 15.0
_WARM_UP = 0.05


@dataclass(frozen=True)
class Run:
    """Where a run computes, and where it keeps checkpoints."""

    folder: Path
    key: str
    """A hash of the recipe and the data: a changed run starts afresh."""
    device: torch.device

    def checkpoint(self, stage: str) -> Path:
        return self.folder / f"checkpoint-{self.key}-{stage}.safetensors"

    def forget(self) -> None:
        """Delete this run's checkpoints, once its result is on disk."""
        for path in self.folder.glob(self.checkpoint("*").name):
            path.unlink()


def fit(
    run: Run, stage: str, module: nn.Module, loss: Callable[[], Tensor], schedule: Schedule
) -> None:
    """Minimise `loss`, which draws its own batch with torch's generator, over `module`."""
    learnt = [weight for weight in module.parameters() if weight.requires_grad]
    kind = torch.optim.AdamW if schedule.optimiser == "adamw" else torch.optim.Adam
    optimiser = kind(learnt, weight_decay=schedule.weight_decay, fused=True)
    path = run.checkpoint(stage)
    first = _restore(path, module, optimiser, run.device) if path.exists() else 0
    log.info("%s: %s", stage, f"resuming at step {first}" if first else f"{schedule.steps} steps")
    saved = time.monotonic()
    with tqdm(desc=stage, initial=first, total=schedule.steps, unit="step", disable=None) as bar:
        for step in range(first, schedule.steps):
            optimiser.param_groups[0]["lr"] = _learning_rate(schedule, step)
            optimiser.zero_grad()
            value = loss()
            torch.autograd.backward(value)
            if not math.isfinite(number := value.item()):
                raise UserError(f"{stage} diverged at step {step}: lower its learning_rate")
            optimiser.step()
            bar.set_postfix_str(f"loss {number:.3f}", refresh=False)
            bar.update()
            if time.monotonic() - saved >= CHECKPOINT_SECONDS or step + 1 == schedule.steps:
                _save(path, module, optimiser, step + 1, run.device)
                saved = time.monotonic()
                if bar.disable:
                    log.info(
                        "%s: step %d of %d, loss %.3f", stage, step + 1, schedule.steps, number
                    )


def _learning_rate(schedule: Schedule, step: int) -> float:
    if schedule.optimiser == "adam":
        return schedule.learning_rate
    done = (step + 0.5) / schedule.steps
    return schedule.learning_rate * min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)


def _save(
    path: Path, module: nn.Module, optimiser: torch.optim.Optimizer, step: int, device: torch.device
) -> None:
    tensors = module.state_dict(prefix="module.")
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser.{number}.{name}": value for name, value in state.items()}
    tensors["random.cpu"] = torch.get_rng_state()
    if device.type == "cuda":
        tensors["random.cuda"] = torch.cuda.get_rng_state()
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = json.dumps({"version": CHECKPOINT_VERSION, "step": step})
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".new")
    partial.write_bytes(safetensors.torch.save(plain, {"checkpoint": header}))
    partial.replace(path)


def _restore(
    path: Path, module: nn.Module, optimiser: torch.optim.Optimizer, device: torch.device
) -> int:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["checkpoint"])
        if header["version"] != CHECKPOINT_VERSION:
            raise ValueError(f"its format is {header['version']}, not {CHECKPOINT_VERSION}")
        tensors = safetensors.torch.load(path.read_bytes())
        module.load_state_dict({name: tensors[f"module.{name}"] for name in module.state_dict()})
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise UserError(f"cannot resume from {path} ({error}): delete it to start over") from None
    for number, weight in enumerate(optimiser.param_groups[0]["params"]):
        if (step := tensors.get(f"optimiser.{number}.step")) is not None:
            # The fused update needs its averages laid out in memory as the weight is.
            averages = {
                name: torch.empty_like(weight).copy_(tensors[f"optimiser.{number}.{name}"])
                for name in ("exp_avg", "exp_avg_sq")
            }
            optimiser.state[weight] = {"step": step.to(device), **averages}
    torch.set_rng_state(tensors["random.cpu"])
    if device.type == "cuda" and "random.cuda" in tensors:
        torch.cuda.set_rng_state(tensors["random.cuda"])
    return int(header["step"])
