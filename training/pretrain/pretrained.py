"""A pretrained encoder on disk: `encoder.json` and `encoder.safetensors`."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from physiostream.model.architecture import Architecture
from physiostream.model.bundle import Bundle, load_bundle
from physiostream.model.errors import UserError
from physiostream.model.manifest import is_bundle
from physiostream.model.nn.network import Network
from physiostream.model.task import Task
from physiostream.training.recipe import Recipe

VERSION = 1
DESCRIPTION = "encoder.json"
WEIGHTS = "encoder.safetensors"


@dataclass(frozen=True)
class Pretrained:
    task: Task
    architecture: Architecture
    weights: dict[str, Tensor]
    subjects: tuple[str, ...]
    """Whose recordings it saw."""
    bundle: Bundle | None = None
    """The model that it is part of."""

    @property
    def digest(self) -> str:
        return (
            self.bundle.id
            if self.bundle
            else hashlib.sha256(safetensors.torch.save(self.weights)).hexdigest()
        )

    def save(self, folder: Path) -> None:
        fields = {
            "version": VERSION,
            "task": asdict(self.task),
            "architecture": asdict(self.architecture),
            "subjects": self.subjects,
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / WEIGHTS).write_bytes(safetensors.torch.save(self.weights))
        (folder / DESCRIPTION).write_text(json.dumps(fields, indent=1) + "\n")

    def architecture_for(self, recipe: Recipe) -> Architecture:
        """Return this encoder's sizes with the recipe's context, if it can read that task."""
        if (mine := _input(self.task)) != (wanted := _input(recipe.task)):
            raise UserError(
                f"the encoder reads {mine}, and the task gives {wanted}: pretrain with this recipe"
            )
        sizes = recipe.architecture
        return replace(self.architecture, context=sizes.context, context_width=sizes.context_width)


def load_pretrained(folder: Path) -> Pretrained:
    """Read what `pretrain` wrote, or the encoder of a bundle, which may be a shipped name."""
    if is_bundle(folder):
        bundle = load_bundle(str(folder))
        weights = {n: w.contiguous() for n, w in Network.of(bundle).encoder.state_dict().items()}
        met = (*bundle.training.get("subjects", ()), *bundle.training.get("validation", ()))
        return Pretrained(bundle.task, bundle.architecture, weights, met, bundle)
    try:
        fields: dict[str, Any] = json.loads((folder / DESCRIPTION).read_bytes())
        if fields["version"] != VERSION:
            raise ValueError(f"its format is {fields['version']}, and this release reads {VERSION}")
        return Pretrained(
            Task.from_dict(fields["task"]),
            Architecture.from_dict(fields["architecture"]),
            safetensors.torch.load((folder / WEIGHTS).read_bytes()),
            tuple(fields["subjects"]),
        )
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(
            f"{folder} is not an encoder ({error}): give a model, or the --out folder of `pretrain`"
        ) from None


def _input(task: Task) -> str:
    return f"{' '.join(task.units)} at {task.rate:g} Hz"
