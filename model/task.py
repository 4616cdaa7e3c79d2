"""What a model reads and which labels it gives. Importing this does not import torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from physiostream.model.errors import UserError

Floats: TypeAlias = NDArray[np.float32]

BUNDLE_VERSION = 1
MANIFEST = "bundle.json"
SHIPPED = Path(__file__).parent / "bundles"
DEFAULT_TASKS = {"eeg": "sleep", "accel": "activity"}


@dataclass(frozen=True)
class Task:
    """The input that a model needs, its window grid and its classes."""

    name: str
    topic: Literal["eeg", "accel"]
    channels: tuple[str, ...]
    """`("eeg",)` for any one EEG channel; otherwise the names, in the model's order."""
    units: tuple[str, ...]
    rate: float
    min_rate: float
    window: int
    """Samples at `rate`, like `hop`."""
    hop: int
    classes: tuple[str, ...]
    prefer: tuple[str, ...] = ()
    """EEG channels, best first, for when there are several."""
    remove_offset: bool = False
    checks: Literal["eeg", "gravity", "basic"] = "basic"
    """Which signal checks apply besides those for gaps, flat lines and clipping."""
    debounce: int = 3
    """Windows in a row that must agree before a change of state is an event."""

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Task":
        """Build from JSON or TOML, where sequences are lists."""
        frozen: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in fields.items()
        }
        try:
            return cls(**frozen)
        except TypeError as error:
            raise UserError(f"the task is not well defined: {error}") from None

    def __post_init__(self) -> None:
        rules = {
            "topic must be eeg or accel": self.topic in DEFAULT_TASKS,
            "checks must be eeg, gravity or basic": self.checks in ("eeg", "gravity", "basic"),
            "it needs one unit a channel": 0 < len(self.channels) == len(self.units),
            "it needs 0 < min_rate <= rate": 0 < self.min_rate <= self.rate,
            "it needs 0 < hop <= window": 0 < self.hop <= self.window,
            "it needs two or more distinct classes": 1 < len({*self.classes}) == len(self.classes),
            "debounce must be at least 1": self.debounce >= 1,
        }
        for rule, holds in rules.items():
            if not holds:
                raise UserError(f"task {self.name!r}: {rule}")

    @property
    def window_seconds(self) -> float:
        return self.window / self.rate

    @property
    def hop_seconds(self) -> float:
        return self.hop / self.rate


def shipped_tasks() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))


def find_bundle(model: str | Path) -> Path:
    """Return the folder of a shipped task or model name, or of the user's own bundle."""
    for name in shipped_tasks():
        if model in (name, read_manifest(SHIPPED / name).get("name")):
            return SHIPPED / name
    if (Path(model) / MANIFEST).is_file():
        return Path(model)
    raise UserError(
        f"no task or model {str(model)!r}: name one of {', '.join(shipped_tasks())}, "
        f"or give --model a folder that holds {MANIFEST}"
    )


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder / MANIFEST} is not a bundle's manifest: {error}") from None
    if version != BUNDLE_VERSION:
        raise UserError(
            f"{folder} has bundle format {version}, and this release reads {BUNDLE_VERSION}: "
            "upgrade physiostream"
        )
    return manifest


def load_task(model: str | Path) -> Task:
    """Return the task of a shipped name or a bundle folder."""
    return Task.from_dict(read_manifest(find_bundle(model)).get("task", {}))
