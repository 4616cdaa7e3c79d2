"""A model, and its folder of JSON, safetensors and ONNX. docs/models.md describes the files."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from physiostream.model.architecture import Architecture
from physiostream.model.device import require_extra
from physiostream.model.errors import UserError
from physiostream.model.manifest import (
    MANIFEST,
    VERSION,
    find_bundle,
    is_fast,
    read_manifest,
    task_of,
)
from physiostream.model.task import Floats, Task

log = logging.getLogger(__name__)

WEIGHTS = "weights.safetensors"
SOURCES = "atom-sources.json"
_SETTINGS = ("task", "architecture", "calibration")


@dataclass(frozen=True)
class Dictionary:
    """ANCR's reference embeddings."""

    atoms: Floats
    """(n, embedding), of unit length."""
    classes: NDArray[np.int64]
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
    alarm_curve: tuple[tuple[float, float], ...] = ()
    """Rising false alarms a day on the calibration data, each with the alarm's bias for it."""

    def with_false_alarms(self, alarm: int, a_day: float) -> "Calibration":
        """Return it with the bias of class `alarm` read off the curve."""
        rates, biases = zip(*self.alarm_curve, strict=True)
        if not rates[0] <= a_day <= rates[-1]:
            raise UserError(f"--false-alarms must be from {rates[0]:g} to {rates[-1]:g} a day")
        bias = float(np.interp(np.log(a_day), np.log(rates), biases))
        return replace(self, bias=(*self.bias[:alarm], bias, *self.bias[alarm + 1 :]))

    def scores(self, residuals: Floats) -> NDArray[np.float64]:
        """Return (windows, classes) log-probabilities, each row up to a constant."""
        return np.asarray(np.array(self.bias) - self.scale * residuals)


@dataclass(frozen=True)
class Bundle:
    name: str
    task: Task
    architecture: Architecture
    weights: dict[str, NDArray[Any]]
    """The network's, for torch: to train further, or to serve on a GPU."""
    graphs: dict[str, bytes]
    """The same network in ONNX, to serve on the CPU: `encoder`, and `context` if it has one."""
    dictionary: Dictionary
    calibration: Calibration
    training: dict[str, Any] = field(default_factory=dict)
    """The subjects and the recipe that made it. Nothing here changes a label."""
    id: str = ""
    """Worked out once, when the model is made, and stored: corrections are tied to it."""

    def __post_init__(self) -> None:
        if not self.id:
            object.__setattr__(self, "id", _new_id(self.name, self._settings(), self._tensors()))

    def changed(self, **fields: Any) -> "Bundle":
        """Return another model, with an id of its own."""
        return replace(self, id="", **fields)

    def save(self, folder: Path) -> None:
        manifest = {"version": VERSION, "name": self.name, "id": self.id, **self._settings()}
        files = {f"{name}.onnx": graph for name, graph in self.graphs.items()}
        files[WEIGHTS] = safetensors.numpy.save(self._tensors())
        files[SOURCES] = json.dumps(self.dictionary.sources, indent=0).encode() + b"\n"
        manifest |= {"sha256": _digests(manifest, files), "training": self.training}
        files[MANIFEST] = json.dumps(manifest, indent=1).encode() + b"\n"
        folder.mkdir(parents=True, exist_ok=True)
        # All files are written before any is renamed, so a full disk leaves the old bundle whole.
        for name, content in files.items():
            (folder / f"{name}.new").write_bytes(content)
        for name in files:
            (folder / f"{name}.new").replace(folder / name)

    def _settings(self) -> dict[str, Any]:
        return {name: asdict(getattr(self, name)) for name in _SETTINGS}

    def _tensors(self) -> dict[str, NDArray[Any]]:
        tensors = {f"network.{name}": value for name, value in self.weights.items()}
        return tensors | {"atoms": self.dictionary.atoms, "atom_classes": self.dictionary.classes}


def load_bundle(model: str | Path) -> Bundle:
    """Read a shipped task or model name, or a folder, and check that it is as it was saved."""
    folder = find_bundle(model)
    manifest = read_manifest(folder)
    try:
        bundle = _read(folder, manifest)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise UserError(
            f"{folder} is not a whole bundle ({cause}): copy or train it again"
        ) from None
    if manifest["version"] == 1:
        require_extra(f"{folder} has bundle format 1, and converting it")
        from physiostream.model.nn.export import export_graphs
        from physiostream.model.nn.network import Network

        log.info("Converting %s from format 1; `physiostream upgrade` saves the result", folder)
        bundle = replace(bundle, graphs=export_graphs(Network.of(bundle)))
    return replace(bundle, task=bundle.task.fast()) if is_fast(model) else bundle


def _read(folder: Path, manifest: dict[str, Any]) -> Bundle:
    architecture = Architecture.from_dict(manifest["architecture"])
    graphs = architecture.graphs if manifest["version"] > 1 else ()
    names = WEIGHTS, SOURCES, *(f"{graph}.onnx" for graph in graphs)
    files = {name: (folder / name).read_bytes() for name in names}
    tensors = safetensors.numpy.load(files[WEIGHTS])
    if manifest["version"] == 1:
        # Format 1 has no digests, but its id ends in a hash of the settings and the weights.
        settings = {name: manifest[name] for name in _SETTINGS}
        if _new_id(manifest["name"], settings, tensors)[-6:] != manifest["id"][-6:]:
            raise ValueError(f"{WEIGHTS} or {MANIFEST} has changed since it was saved")
    else:
        for name, digest in _digests(manifest, files).items():
            if manifest["sha256"][name] != digest:
                raise ValueError(f"{name} has changed since it was saved")
    sources, fitted = tuple(json.loads(files[SOURCES])), manifest["calibration"]
    curve = tuple((rate, bias) for rate, bias in fitted.get("alarm_curve", ()))
    dictionary = Dictionary(tensors.pop("atoms"), tensors.pop("atom_classes"), sources)
    if len(sources) != len(dictionary.atoms):
        raise ValueError(f"{SOURCES} does not fit its atoms")
    return Bundle(
        name=manifest["name"],
        task=task_of(manifest),
        architecture=architecture,
        weights={name.removeprefix("network."): value for name, value in tensors.items()},
        graphs={graph: files[f"{graph}.onnx"] for graph in graphs},
        dictionary=dictionary,
        calibration=Calibration(
            fitted["scale"], tuple(fitted["bias"]), fitted["max_misfit"], curve
        ),
        training=manifest.get("training", {}),
        id=manifest["id"],
    )


def _new_id(name: str, settings: dict[str, Any], tensors: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(_canonical(settings))
    for key in sorted(tensors):
        digest.update(tensors[key].tobytes())
    return f"{name}@{digest.hexdigest()[:6]}"


def _digests(manifest: dict[str, Any], files: Mapping[str, bytes]) -> dict[str, str]:
    """JSON is hashed by what it says, since Git and editors change its line ends."""
    contents = {
        **files,
        SOURCES: _canonical(json.loads(files[SOURCES])),
        MANIFEST: _canonical({name: manifest[name] for name in ("id", *_SETTINGS)}),
    }
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def _canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True).encode()
