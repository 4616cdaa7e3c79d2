"""Where bundles are, and what their `bundle.json` says. No weights are read here."""

import json
from pathlib import Path
from typing import Any

from physiostream.model.errors import UserError
from physiostream.model.task import STAGES, Task

VERSION = 2
MANIFEST = "bundle.json"
SHIPPED = Path(__file__).parent / "bundles"


def shipped_tasks() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))


def find_bundle(model: str | Path) -> Path:
    """Return the folder of a shipped task or model name, or of the user's own bundle."""
    shipped = shipped_tasks()
    if model in shipped:
        return SHIPPED / model
    for name in shipped:
        if model == read_manifest(SHIPPED / name)["name"]:
            return SHIPPED / name
    if (Path(model) / MANIFEST).is_file():
        return Path(model)
    raise UserError(
        f"no task or model {str(model)!r}: name one of {', '.join(shipped)}, "
        f"or give --model a folder that holds {MANIFEST}"
    )


def is_bundle(model: str | Path) -> bool:
    try:
        return bool(find_bundle(str(model)))
    except UserError:
        return False


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return the manifest as it is stored, in any format that this release reads."""
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder / MANIFEST} is not a bundle's manifest: {error}") from None
    if version not in range(1, VERSION + 1):
        raise UserError(
            f"{folder} has bundle format {version}, and this release reads 1 to {VERSION}: "
            "upgrade physiostream"
        )
    if not isinstance(manifest.get("task"), dict):
        raise UserError(f"{folder / MANIFEST} describes no task: copy or train the bundle again")
    return manifest


def task_of(manifest: dict[str, Any]) -> Task:
    fields = manifest["task"]
    if manifest["version"] == 1:
        # Format 1 left the alarm and the summary to be told from the names of the classes.
        classes = fields.get("classes", ())
        alarm = "seizure" if "seizure" in classes else None
        summary = "sleep" if set(classes) == set(STAGES) else "time"
        fields = fields | {"alarm": alarm, "summary": summary}
    return Task.from_dict(fields)


def load_task(model: str | Path) -> Task:
    """Return the task of a shipped name or a bundle folder."""
    return task_of(read_manifest(find_bundle(model)))
