"""A model on disk: a folder of JSON and safetensors. docs/models.md describes the files."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from physiostream.model.architecture import Architecture
from physiostream.model.errors import UserError
from physiostream.model.nn.network import Network
from physiostream.model.task import BUNDLE_VERSION, MANIFEST, Task, find_bundle, read_manifest

WEIGHTS = "weights.safetensors"
SOURCES = "atom-sources.json"


@dataclass(frozen=True)
class Dictionary:
    """ANCR's reference embeddings."""

    atoms: Tensor
    """(n, embedding), of unit length."""
    classes: Tensor
    """(n,) places in the task's classes."""
    sources: tuple[str, ...]
    """Where each atom came from, in a few words."""


@dataclass(frozen=True)
class Calibration:
    """How ANCR's residuals become probabilities, and a verdict on whether to give any."""

    scale: float
    bias: tuple[float, ...]
    max_misfit: float
    """A window is unfamiliar when the dictionary's best mix leaves more of it than this."""

    def probabilities(self, residuals: Tensor) -> Tensor:
        return torch.softmax(residuals.new_tensor(self.bias) - self.scale * residuals, 1)


@dataclass(frozen=True)
class Bundle:
    name: str
    task: Task
    network: Network
    dictionary: Dictionary
    calibration: Calibration
    training: dict[str, Any] = field(default_factory=dict)
    """The subjects and the recipe that made it. Nothing here changes a label."""

    @property
    def id(self) -> str:
        """The name, and a hash of all that decides a label."""
        digest = hashlib.sha256(json.dumps(self._settings(), sort_keys=True).encode())
        for _, tensor in sorted(self._tensors().items()):
            digest.update(tensor.numpy().tobytes())
        return f"{self.name}@{digest.hexdigest()[:6]}"

    def save(self, folder: Path) -> None:
        manifest = {"version": BUNDLE_VERSION, "name": self.name, **self._settings()}
        manifest |= {"id": self.id, "training": self.training}
        files = {
            WEIGHTS: safetensors.torch.save(self._tensors()),
            SOURCES: json.dumps(self.dictionary.sources, indent=0).encode() + b"\n",
            MANIFEST: json.dumps(manifest, indent=1).encode() + b"\n",
        }
        folder.mkdir(parents=True, exist_ok=True)
        # Write all, then rename all: a full disk leaves the old bundle whole.
        for name, content in files.items():
            (folder / f"{name}.new").write_bytes(content)
        for name in files:
            (folder / f"{name}.new").replace(folder / name)

    def _settings(self) -> dict[str, Any]:
        return {
            "task": asdict(self.task),
            "architecture": asdict(self.network.sizes),
            "calibration": asdict(self.calibration),
        }

    def _tensors(self) -> dict[str, Tensor]:
        tensors = self.network.state_dict(prefix="network.")
        tensors |= {"atoms": self.dictionary.atoms, "atom_classes": self.dictionary.classes}
        return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}


def load_bundle(model: str | Path) -> Bundle:
    """Read a shipped task or model name, or a folder."""
    folder = find_bundle(model)
    manifest = read_manifest(folder)
    try:
        task = Task.from_dict(manifest["task"])
        network = Network(task, Architecture.from_dict(manifest["architecture"]))
        tensors = safetensors.torch.load((folder / WEIGHTS).read_bytes())
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("its weights are not all finite")
        sources = tuple(json.loads((folder / SOURCES).read_bytes()))
        dictionary = Dictionary(tensors.pop("atoms"), tensors.pop("atom_classes"), sources)
        network.load_state_dict({name.removeprefix("network."): tensors[name] for name in tensors})
        fitted = manifest["calibration"]
        calibration = Calibration(fitted["scale"], tuple(fitted["bias"]), fitted["max_misfit"])
        if (
            dictionary.atoms.shape != (len(sources), network.sizes.embedding)
            or dictionary.classes.shape != (len(sources),)
            or dictionary.classes.unique().tolist() != list(range(len(task.classes)))
            or len(calibration.bias) != len(task.classes)
        ):
            raise ValueError("its dictionary does not fit its task")
        training = manifest.get("training", {})
        return Bundle(manifest["name"], task, network.eval(), dictionary, calibration, training)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise UserError(
            f"{folder} is not a whole bundle ({cause}): copy or train it again"
        ) from None
